"""A workspace is closed to other OS users, and to a second machine."""

import os
import stat
from contextlib import closing

import pytest

from pairsift.errors import UserError
from pairsift.store import machine_lock
from pairsift.store.workspace import DATABASE_FILE, Workspace
from support import data


@pytest.fixture(autouse=True)
def permissive_umask():
    previous_umask = os.umask(0o002)
    yield
    os.umask(previous_umask)


def list_readable_files(path):
    """Return the files under `path` that its group or other users can reach and read."""
    mode = path.stat().st_mode
    if path.is_file():
        return [path.name] if mode & 0o044 else []
    return [name for child in path.iterdir() for name in list_readable_files(child)] if mode & 0o011 else []


@pytest.mark.parametrize("unrelated_files", [[], ["notes.txt"]])
def test_a_workspace_in_an_existing_directory_is_private(run_cli, tmp_path, unrelated_files):
    root = tmp_path / "workspace"
    root.mkdir()
    for name in unrelated_files:
        (root / name).write_text("for everyone")
    assert run_cli("import", data.write_pairs(tmp_path / "set.parquet", data.make_pairs(1))).status == 0
    assert run_cli("veto", "--row", 0).status == 0
    assert len(list(root.glob("screenshots/*/*"))) == 3
    assert list_readable_files(root) == unrelated_files


def test_backups_and_restores_into_existing_directories_are_private(import_dataset, run_cli, tmp_path):
    import_dataset(data.make_pairs(1))
    backup, restored = tmp_path / "backup", tmp_path / "restored"
    backup.mkdir()
    restored.mkdir()
    assert run_cli("backup", backup).status == run_cli("restore", backup, "--workspace", restored).status == 0
    assert list_readable_files(backup) == list_readable_files(restored) == []


@pytest.mark.parametrize(("database_mode", "expected_mode"), [(0o644, 0o700), (0o664, 0o770)])
def test_opening_restricts_permissions_but_preserves_group_write_access(workspace, database_mode, expected_mode):
    workspace.root.chmod(0o775)
    (workspace.root / DATABASE_FILE).chmod(database_mode)
    Workspace(workspace.root).close()
    assert stat.S_IMODE(workspace.root.stat().st_mode) == expected_mode


def test_second_machine_is_rejected_until_the_first_closes_the_workspace(tmp_path, monkeypatch):
    with closing(Workspace(tmp_path)):
        Workspace(tmp_path).close()
        monkeypatch.setattr(machine_lock, "get_kernel_id", lambda: "second-machine")
        with pytest.raises(UserError, match="is open on the machine"):
            Workspace(tmp_path)
    with closing(Workspace(tmp_path)) as workspace:
        assert workspace.fetch_rows("SELECT count(*) FROM decision") == [(0,)]
