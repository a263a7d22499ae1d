"""Backups and restores report damage, and still give the user their decisions."""

import json
import shutil

import pytest

from pairsift.store.workspace import BACKUP_MANIFEST, DATABASE_FILE
from pairsift.web.security.config import resolve_security_config
from support import data

REASON = "a reason to look for"


@pytest.fixture(autouse=True)
def vetoed_dataset(import_dataset, run_cli):
    import_dataset(data.make_pairs(2))
    run_cli("veto", "--row", 1, "--reason", REASON)


@pytest.fixture
def backup_directory(run_cli, tmp_path):
    assert run_cli("backup", tmp_path / "backup").status == 0
    return tmp_path / "backup"


@pytest.fixture
def run_restore(run_cli, tmp_path):
    return lambda *arguments: run_cli("restore", *arguments, "--workspace", tmp_path / "restored")


def damage_screenshots(root):
    """Delete one screenshot and zero-fill another. Returns their keys."""
    missing, damaged, _ = sorted(root.glob("screenshots/*/*"))
    missing.unlink()
    damaged.write_bytes(bytes(damaged.stat().st_size))
    return [missing.name], [damaged.name]


def list_verdicts(run_cli, root):
    return [pair["verdict"] for pair in run_cli("list", "--workspace", root, "--json").json]


def test_backup_reports_invalid_screenshots_and_copies_valid_data(workspace, run_cli, tmp_path):
    missing, damaged = damage_screenshots(workspace.root)
    result = run_cli("backup", tmp_path / "backup", "--json")
    assert "1 screenshot damaged and 1 missing" in result.error_line
    report = json.loads(result.out)
    assert (report["missing"], report["damaged"], report["screenshots"]) == (missing, damaged, 1)
    assert list_verdicts(run_cli, tmp_path / "backup") == [None, "veto"]
    assert run_cli("doctor").status == 0
    assert run_cli("backup", tmp_path / "second", "--json").json["screenshots"] == 3


def test_restore_reports_invalid_screenshots_and_doctor_repairs_them(backup_directory, run_restore, run_cli, tmp_path):
    missing, damaged = damage_screenshots(backup_directory)
    assert "1 screenshot damaged and 1 missing" in run_restore(backup_directory).error_line
    assert list_verdicts(run_cli, tmp_path / "restored") == [None, "veto"]
    assert run_cli("doctor", "--workspace", tmp_path / "restored", "--json").json["mended"] == missing + damaged


def test_lost_screenshot_directory_is_an_error(backup_directory, run_restore):
    shutil.rmtree(backup_directory / "screenshots")
    assert "3 missing" in run_restore(backup_directory).error_line


@pytest.mark.parametrize("has_manifest", [True, False])
def test_database_only_backup_restores_with_advice(run_cli, run_restore, tmp_path, has_manifest):
    run_cli("backup", tmp_path / "backup", "--no-screenshots")
    if not has_manifest:
        (tmp_path / "backup" / BACKUP_MANIFEST).unlink()
    result = run_restore(tmp_path / "backup")
    assert (result.status, "pairsift doctor" in result.err) == (0, True)


def test_restore_detects_a_changed_value_that_sqlite_accepts(backup_directory, run_restore, run_cli, tmp_path):
    path = backup_directory / DATABASE_FILE
    path.write_bytes(path.read_bytes().replace(REASON.encode(), REASON.upper().encode()))
    assert "database is damaged" in run_restore(backup_directory).error_line
    assert list_verdicts(run_cli, tmp_path / "restored") == [None, "veto"]


def test_backup_used_as_workspace_passes_verification(backup_directory, run_restore, run_cli):
    assert run_cli("veto", "--row", 0, "--workspace", backup_directory).status == 0
    assert run_restore(backup_directory, "--json").json["decisions"] == 2


@pytest.mark.parametrize("size", [0, 50, 8192])
def test_truncated_database_is_not_restored(backup_directory, run_restore, tmp_path, size):
    with (backup_directory / DATABASE_FILE).open("r+b") as file:
        file.truncate(size)
    assert "database is damaged" in run_restore(backup_directory).error_line
    assert list((tmp_path / "restored").iterdir()) == []


def test_decisions_are_recovered_from_a_damaged_database(workspace, backup_directory, run_restore, run_cli, tmp_path):
    run_cli("veto", "--row", 0)
    ((page,),) = workspace.fetch_rows("SELECT rootpage FROM sqlite_schema WHERE name = 'pair_content'")
    workspace.vacuum_database()  # checkpoints the log
    workspace.close()
    with workspace.database_path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    assert "2 decisions could be read" in run_cli("backup", tmp_path / "out").error_line
    (recovered,) = (tmp_path / "out").iterdir()
    assert run_restore(backup_directory).status == 0
    assert run_cli("decisions", "import", recovered, "--workspace", tmp_path / "restored").status == 0
    assert list_verdicts(run_cli, tmp_path / "restored") == ["veto", "veto"]


def test_restored_workspace_keeps_its_login(workspace, run_cli, run_restore, tmp_path):
    resolve_security_config(workspace.root, True, None, "https://lab.example/sift", [])
    run_cli("backup", tmp_path / "backup")
    run_restore(tmp_path / "backup")
    access = resolve_security_config(tmp_path / "restored", True, None, None, [])
    assert (access.requires_login, access.public_url) == (True, "https://lab.example/sift")
