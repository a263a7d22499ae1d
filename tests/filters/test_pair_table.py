from contextlib import closing

import pytest
from polars.testing import assert_frame_equal

from pairsift.services.snapshots import load_snapshot
from pairsift.store import pair_table
from pairsift.store.workspace import Workspace
from support.data import make_pairs


@pytest.mark.parametrize("damage", [lambda data: data, lambda data: data[: len(data) // 2], lambda data: b""])
def test_restart_loads_same_table_from_intact_or_corrupt_disk_cache(workspace, varied_dataset, monkeypatch, damage):
    monkeypatch.setattr(pair_table, "MIN_CACHED_ROW_COUNT", 1)
    original = load_snapshot(workspace, varied_dataset)
    assert original.find_rows("李娜").to_list() == [0, 4]
    cache_paths = list(workspace.root.glob("index/*/*"))
    assert len(cache_paths) >= 3
    for cache_path in cache_paths:
        cache_path.write_bytes(damage(cache_path.read_bytes()))
    with closing(Workspace(workspace.root)) as restarted:
        reloaded = load_snapshot(restarted, varied_dataset)
        assert_frame_equal(reloaded.pairs, original.pairs)
        assert reloaded.find_rows("李娜").to_list() == [0, 4]


def test_reimport_discards_stale_disk_cache(workspace, varied_dataset, import_dataset, monkeypatch):
    monkeypatch.setattr(pair_table, "MIN_CACHED_ROW_COUNT", 1)
    load_snapshot(workspace, varied_dataset)
    assert load_snapshot(workspace, import_dataset(make_pairs(2))).pairs["task_id"].to_list() == [
        "app0.Task0",
        "app1.Task1",
    ]
    assert not (workspace.root / "index" / str(varied_dataset.id)).exists()


def test_import_fills_the_disk_cache_of_a_large_dataset(workspace, import_dataset, monkeypatch):
    monkeypatch.setattr(pair_table, "MIN_CACHED_ROW_COUNT", 3)
    import_dataset(make_pairs(2), "small")
    large = import_dataset(make_pairs(3), "large")
    assert [path.parent.name for path in workspace.root.glob("index/*/*")] == [str(large.id)] * 2
