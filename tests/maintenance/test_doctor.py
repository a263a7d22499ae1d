"""Screenshot repair from each source layout, and its effect on the screenshot scan."""

import errno
import io
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from pairsift.errors import ConflictError
from pairsift.services.screenshots.scan import ensure_scanned
from pairsift.services.snapshots import load_snapshot
from pairsift.store import pair_table
from pairsift.store.datasets import find_dataset
from pairsift.store.maintenance import invalidate_screenshot_analysis
from pairsift.store.workspace import Workspace
from support import data, unpaired


def list_blank_screenshot_rows(workspace):
    return load_snapshot(workspace, find_dataset(workspace, "set")).find_rows("signal:blank_screen").to_list()


def test_repair_clears_signals_of_damaged_screenshots(import_dataset, workspace, run_cli, monkeypatch):
    monkeypatch.setattr(pair_table, "MIN_CACHED_ROW_COUNT", 1)
    import_dataset(data.make_pairs(2))
    Image.new("RGB", (90, 200), "white").save(blank := io.BytesIO(), "PNG")
    for path in workspace.screenshots.list_files():
        path.write_bytes(blank.getvalue())
    run_cli("scan")
    assert list_blank_screenshot_rows(workspace) == [0, 1]
    assert run_cli("doctor").status == 0
    import_dataset(data.make_pairs(2))
    run_cli("scan")
    with closing(Workspace(workspace.root)) as restarted:
        assert list_blank_screenshot_rows(workspace) == list_blank_screenshot_rows(restarted) == []


def test_repair_cancels_running_scan_and_rescan_covers_all_rows(import_dataset, workspace):
    dataset = import_dataset(data.make_pairs(4))
    with pytest.raises(ConflictError, match="during the scan"):
        ensure_scanned(workspace, dataset, lambda *_: invalidate_screenshot_analysis(workspace, [], [dataset.id]))
    assert ensure_scanned(workspace, find_dataset(workspace, "set")).scanned == 4
    assert workspace.fetch_rows("SELECT count(*) FROM pair_screens") == [(4,)]


def test_screenshots_are_repaired_from_rollouts(workspace, run_cli, demo_directory, tmp_path):
    for split in ("train", "test"):
        unpaired.write_rollout(
            tmp_path / "raw", unpaired.make_messages(), relative_path=f"{split}/files.Open/sample_00"
        )
    (tmp_path / "system.txt").write_text("Be brief.")
    options = "--system-prompt", tmp_path / "system.txt", "--tokenizer", demo_directory / "tokenizer"
    assert len(run_cli("import", tmp_path / "raw", *options, "--json").json) == 2
    original_contents = {path: path.read_bytes() for path in workspace.screenshots.list_files()}
    for path in original_contents:
        path.unlink()
    assert len(run_cli("doctor", "--json").json["mended"]) == 2
    assert {path: path.read_bytes() for path in original_contents} == original_contents


def test_unreadable_screenshot_is_repaired(import_dataset, workspace, run_cli, monkeypatch):
    import_dataset(data.make_pairs(1))
    unreadable_path = next(workspace.screenshots.list_files())
    inode, read_bytes = unreadable_path.stat().st_ino, Path.read_bytes

    def read_bytes_or_fail(path):
        if path.stat().st_ino == inode:
            raise OSError(errno.EIO, "Input/output error")
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", read_bytes_or_fail)
    output = run_cli("doctor", "--json").json

    assert output["damaged"] == output["mended"] == [unreadable_path.name]
    assert run_cli("doctor", "--no-mend").status == 0
