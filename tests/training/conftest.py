import pyarrow.parquet as pq
import pytest

from support import data


@pytest.fixture(scope="session")
def models(tmp_path_factory, demo_directory):
    """Two tiny models with the demo's tokenizer and different weights."""
    import torch

    from support.tiny_model import write_tiny_model

    torch.set_num_threads(1)
    directory = tmp_path_factory.mktemp("models")
    return [
        write_tiny_model(directory / name, demo_directory / "tokenizer", seed)
        for seed, name in enumerate(("start", "other"))
    ]


@pytest.fixture(scope="session")
def tiny_model(models):
    return models[0]


@pytest.fixture(scope="session")
def other_model(models):
    return models[1]


@pytest.fixture(scope="session")
def rows(demo_directory):
    """Demo pairs truncated to 5, 6 and 7 steps, whose sides have an identical first step."""
    demo_rows = pq.read_table(sorted(demo_directory.rglob("*.parquet"))).slice(1, 3).to_pylist()
    return [_truncate_row(row, rejected_steps) for rejected_steps, row in enumerate(demo_rows, 2)]


@pytest.fixture(scope="session")
def source(tmp_path_factory, rows):
    return data.write_pairs(tmp_path_factory.mktemp("pairs") / "pairs.parquet", rows)


@pytest.fixture
def forward_passes(monkeypatch):
    """Records the token count of each segment that a decoder computes."""
    from pairsift.training.shared_pass import SharedPass

    token_counts, forward_segment = [], SharedPass._forward_segment

    def record_segment(self, segment, *arguments):
        token_counts.append(len(segment.tokens))
        return forward_segment(self, segment, *arguments)

    monkeypatch.setattr(SharedPass, "_forward_segment", record_segment)
    return token_counts


def _truncate_row(row, rejected_steps):
    chosen, rejected = row["steps"][: row["n_chosen_steps"]], row["steps"][row["n_chosen_steps"] :]
    images, first_image_indices = list(row["processed_images"]), rejected[0]["image_indices"]
    images[first_image_indices[0]] = images[0]
    steps = [
        *chosen[:2],
        chosen[-1],
        chosen[0] | {"image_indices": first_image_indices},
        *rejected[1 - rejected_steps :],
    ]
    return row | {"steps": steps, "n_chosen_steps": 3, "processed_images": images}
