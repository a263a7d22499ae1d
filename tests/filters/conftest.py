from contextlib import closing

import pytest
from playwright.sync_api import expect

from pairsift.services.imports.service import ImportOptions, import_source
from pairsift.services.imports.sources import open_local_source
from pairsift.services.snapshots import load_snapshot
from pairsift.store.workspace import Workspace
from support import data
from support.pages import make_varied_pairs

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def snapshot(tmp_path_factory):
    """Shared by tests that do not modify the workspace."""
    directory = tmp_path_factory.mktemp("varied")
    with closing(Workspace(directory / "workspace")) as workspace:
        source = open_local_source(data.write_pairs(directory / "set.parquet", make_varied_pairs()))
        yield load_snapshot(workspace, import_source(workspace, source, ImportOptions("set"))[0].dataset)


@pytest.fixture
def varied_dataset(import_dataset):
    return import_dataset(make_varied_pairs())
