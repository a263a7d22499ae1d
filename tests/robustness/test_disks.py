import os
import random
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest

from support import data
from support.files import read_tree_state
from support.processes import ForkedCommand, fork_server

DECISIONS_URL = "/api/datasets/set/decisions"
VETO = {"row": 1, "action": "veto", "reason": "x" * 5000}


def make_large_pairs():
    rng = random.Random(0)
    return [
        data.make_pair(data.make_trajectory(data.make_tap(1, index, rng.randbytes(200_000).hex())), task=f"a.T{index}")
        for index in range(4)
    ]


@pytest.fixture
def small_disk(tmp_path):
    directory = tmp_path / "disk"
    directory.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", directory], capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted here; the tests under a file-size limit stand in")
    yield directory
    subprocess.run(["umount", "--lazy", directory], check=True)


@contextmanager
def fill_disk(disk, free_bytes=0):
    with closing(sqlite3.connect(disk / "workspace/pairsift.sqlite")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # otherwise the WAL has free space
    with (disk / "filler").open("wb", buffering=0) as file:
        with suppress(OSError):
            while True:
                file.write(bytes(1 << 16))
        file.truncate(file.tell() - free_bytes)
    yield
    (disk / "filler").unlink()


@pytest.fixture
def run_on_small_disk(small_disk, run_cli, tmp_path):
    """Runs commands on a workspace on the small disk, which holds a dataset and a veto."""

    def run_on_small_disk(*arguments):
        return ForkedCommand(small_disk / "workspace", *arguments).wait()

    assert run_on_small_disk("import", data.write_pairs(tmp_path / "set.parquet", data.make_pairs(3)))[0] == 0
    assert run_on_small_disk("veto", "--row", 0)[0] == 0
    return run_on_small_disk


def list_verdicts(run_cli, root):
    return [pair["verdict"] for pair in run_cli("list", "--dataset", "set", "--workspace", root, "--json").json]


def assert_user_error(result, cause):
    status, output = result
    assert status == 1
    assert "Traceback" not in output
    assert cause in output.splitlines()[-1]


def test_commands_report_full_disk_and_preserve_state(small_disk, run_on_small_disk, run_cli, tmp_path):
    larger = data.write_pairs(tmp_path / "larger.parquet", make_large_pairs())
    with fill_disk(small_disk):
        assert_user_error(run_on_small_disk("veto", "--row", 1), "full")
        assert_user_error(run_on_small_disk("export", small_disk / "out"), "full")
    with fill_disk(small_disk, free_bytes=150_000):
        assert_user_error(run_on_small_disk("import", larger, "--name", "set"), "full")
    assert run_on_small_disk("import", larger)[0] == 0
    with fill_disk(small_disk, free_bytes=150_000):
        assert_user_error(run_on_small_disk("export", small_disk / "out", "--dataset", "larger"), "full")
        assert_user_error(run_on_small_disk("backup", small_disk / "backup"), "full")
    assert not list(small_disk.glob("*out*")) + list(small_disk.glob("backup/*"))
    assert list_verdicts(run_cli, small_disk / "workspace") == ["veto", None, None]
    assert run_on_small_disk("doctor", "--no-mend")[0] == 0


def test_server_on_full_disk_rejects_writes_serves_reads_and_recovers(small_disk, run_on_small_disk):
    with fork_server(small_disk / "workspace") as (_, client):
        with fill_disk(small_disk):
            response = client.post(DECISIONS_URL, json=VETO)
            assert (response.status_code, "disk is full" in response.text) == (507, True)
            assert len(client.get("/api/decisions").json()) == 1
        assert client.post(DECISIONS_URL, json=VETO).is_success


def test_import_and_export_report_file_size_limit_without_data_loss(workspace, import_dataset, run_cli, tmp_path):
    import_dataset(data.make_pairs(3))
    run_cli("veto", "--row", 0)
    import_dataset(make_large_pairs(), "larger")
    workspace.close()
    limits = {"FSIZE": 150_000}
    reimport = ForkedCommand(
        workspace.root, "import", tmp_path / "sources/larger.parquet", "--name", "set", limits=limits
    )
    assert_user_error(reimport.wait(), "full")
    export = ForkedCommand(workspace.root, "export", tmp_path / "out", "--dataset", "larger", limits=limits)
    assert_user_error(export.wait(), "full")
    assert not (tmp_path / "out").exists()
    assert list_verdicts(run_cli, workspace.root) == ["veto", None, None]


def test_read_only_workspace_rejects_writes_and_can_be_restored(small_disk, run_on_small_disk, run_cli, tmp_path):
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert_user_error(run_on_small_disk("veto", "--row", 1), "read-only")
    assert run_cli("restore", small_disk / "workspace", "--workspace", tmp_path / "copy").status == 0
    assert list_verdicts(run_cli, tmp_path / "copy") == ["veto", None, None]


@pytest.mark.skipif(os.geteuid() == 0, reason="permissions do not bind root; the read-only disk stands in")
def test_workspace_without_write_permission_is_rejected_unmodified(workspace, import_dataset, run_cli):
    import_dataset(data.make_pairs(1))
    workspace.close()
    workspace.database_path.chmod(0o400)
    before = read_tree_state(workspace.root)
    assert "read-only" in run_cli("veto", "--row", 0).error_line
    assert read_tree_state(workspace.root) == before


def test_decision_is_acknowledged_only_after_wal_flush(client, import_dataset, monkeypatch):
    import_dataset(data.make_pairs(2))
    flushed = []
    monkeypatch.setattr("pairsift.store.database.flush_wal", lambda path: flushed.append(path.read_bytes()))
    client.post(DECISIONS_URL, json=VETO | {"reason": "a reason to look for"}).raise_for_status()
    assert b"a reason to look for" in flushed[-1]

    def raise_io_error(_):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr("pairsift.store.database.flush_wal", raise_io_error)
    assert client.post(DECISIONS_URL, json=VETO).status_code == 503
