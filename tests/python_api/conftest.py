import pytest

import pairsift
from support import data
from support.unpaired import make_scored_pool_row, write_pool


@pytest.fixture
def sources(tmp_path):
    """A directory with 8 pairs in pairs/, and 4 unpaired runs of two tasks in results/."""
    data.write_pairs(tmp_path / "pairs" / "train.parquet", data.make_pairs(8))
    rows = [
        make_scored_pool_row(x, score, model, task)
        for task in ("clock.Open", "mail.Send")
        for x, score, model in [(100, 1.0, "teacher"), (800, 0.0, "student")]
    ]
    write_pool(tmp_path / "results" / "train.parquet", rows)
    return tmp_path


@pytest.fixture
def api(tmp_path):
    """The public `Workspace`, on the directory of the `workspace` fixture."""
    with pairsift.open_workspace(tmp_path / "workspace") as opened_workspace:
        yield opened_workspace


@pytest.fixture
def pairs(api, sources):
    dataset = api.import_dataset(sources / "pairs", name="mine")
    dataset.scan_screenshots()
    return dataset


@pytest.fixture
def runs(api, sources):
    return api.import_dataset(sources / "results", name="results")
