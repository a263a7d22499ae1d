import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pairsift.services.maintenance import backups
from support import data


def test_online_backup_contains_all_acknowledged_decisions(client, import_dataset, run_cli, tmp_path):
    rows = data.make_pairs(6)
    import_dataset(rows)
    client.post("/api/datasets/set/exports")
    acknowledged, started, finished = [], threading.Event(), threading.Event()

    def send_decisions():
        while not finished.is_set():
            decision = {"row": len(acknowledged) % 6, "action": "veto"}
            acknowledged.append(client.post("/api/datasets/set/decisions", json=decision).json()["id"])
            started.set()

    with ThreadPoolExecutor() as executor:
        future = executor.submit(send_decisions)
        started.wait(30)
        acknowledged_count = len(acknowledged)
        backed_up = run_cli("backup", tmp_path / "backup", "--json")
        finished.set()
        future.result()
    assert backed_up.json["decisions"] >= acknowledged_count > 0

    (tmp_path / "sources/set.parquet").unlink()
    workspace_option = "--workspace", tmp_path / "restored"
    assert (
        run_cli("restore", tmp_path / "backup", *workspace_option, "--json").json["decisions"]
        == backed_up.json["decisions"]
    )
    shutil.rmtree(tmp_path / "backup")
    assert run_cli("list", *workspace_option, "--json").json[0]["verdict"] == "veto"
    assert run_cli("export", tmp_path / "out", "--all", *workspace_option).status == 0
    assert data.read_export(tmp_path / "out") == data.make_table(rows).to_pylist()


def test_neither_a_backup_nor_a_restore_overwrites_anything(import_dataset, workspace, run_cli, tmp_path):
    import_dataset(data.make_pairs(1))
    run_cli("backup", tmp_path / "backup")
    assert "never overwritten" in run_cli("backup", tmp_path / "backup").error_line
    assert "never overwritten" in run_cli("restore", tmp_path / "backup").error_line
    assert "inside the workspace" in run_cli("backup", workspace.root / "backup").error_line
    assert "no workspace" in run_cli("backup", tmp_path / "other", "--workspace", tmp_path / "typo").error_line


def test_killed_backup_is_not_restorable_and_can_be_retried(import_dataset, workspace, run_cli, tmp_path):
    import_dataset(data.make_pairs(1))
    directories = tmp_path / "out", tmp_path / "killed"
    backups.create_backup(
        workspace, tmp_path / "out", on_progress=lambda *_: shutil.copytree(*directories, dirs_exist_ok=True)
    )
    assert (
        "not a complete backup" in run_cli("restore", directories[1], "--workspace", tmp_path / "restored").error_line
    )
    assert run_cli("backup", directories[1], "--json").json["screenshots"] == 3


def test_doctor_completes_backup_without_screenshots(import_dataset, run_cli, tmp_path):
    import_dataset(data.make_pairs(2))
    assert run_cli("backup", tmp_path / "backup", "--no-screenshots", "--json").json["screenshots"] == 0
    assert len(run_cli("doctor", "--workspace", tmp_path / "backup", "--json").json["mended"]) == 3


def test_doctor_repairs_missing_and_damaged_screenshots(import_dataset, workspace, run_cli):
    import_dataset(data.make_pairs(2))
    missing, damaged, _ = files = sorted(workspace.screenshots.list_files())
    original_contents = [path.read_bytes() for path in files]
    missing.unlink()
    damaged.write_bytes(original_contents[1][:-20] + bytes(20))
    run_cli("scan")
    assert "2 screenshots of set still missing" in run_cli("doctor", "--no-mend").error_line
    output = run_cli("doctor", "--json").json
    assert (output["missing"], output["damaged"], output["unmended"]) == ([missing.name], [damaged.name], [])
    assert [path.read_bytes() for path in files] == original_contents
    run_cli("scan")
    assert workspace.fetch_rows("SELECT count(fingerprint) FROM derived_screenshot") == [(3,)]


def test_doctor_repairs_from_moved_source(import_dataset, workspace, run_cli, tmp_path):
    import_dataset(data.make_pairs(1))
    next(workspace.screenshots.list_files()).unlink()
    moved = (tmp_path / "sources/set.parquet").rename(tmp_path / "moved #2.parquet")
    result = run_cli("doctor")
    assert "--source" in result.error_line
    assert "does not exist" in result.out
    assert len(run_cli("doctor", "--source", moved, "--json").json["mended"]) == 1


@pytest.mark.parametrize("command", [["doctor"], ["backup", "out"]])
def test_damaged_database_is_reported_and_not_backed_up(
    import_dataset, workspace, run_cli, tmp_path, monkeypatch, command
):
    import_dataset(data.make_pairs(2))
    ((page,),) = workspace.fetch_rows("SELECT rootpage FROM sqlite_schema WHERE name = 'pair_content'")
    workspace.close()
    with workspace.database_path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))
    monkeypatch.chdir(tmp_path)
    assert "database is damaged" in run_cli(*command).error_line
    assert {path.name for path in tmp_path.glob("out/*")} <= {"recovered-decisions.jsonl"}


def test_dataset_removal_frees_space_and_preserves_decisions(import_dataset, workspace, run_cli):
    def get_workspace_size():
        return sum(path.stat().st_size for path in workspace.root.rglob("*") if path.is_file())

    rng = random.Random(0)
    rows = [
        data.make_pair(
            data.make_trajectory(
                data.make_tap(1, index, rng.randbytes(60_000).hex()), screenshots=[data.make_png(index + 9)]
            ),
            task=f"a.T{index}",
        )
        for index in range(20)
    ]
    import_dataset(data.make_pairs(1), "other")
    shared_files = set(workspace.screenshots.list_files())
    import_dataset(rows)
    run_cli("veto", "--row", 3, "--dataset", "set")
    initial_size = get_workspace_size()
    assert run_cli("remove", "--dataset", "set").status == 0
    assert get_workspace_size() < initial_size / 4
    assert set(workspace.screenshots.list_files()) == shared_files
    import_dataset(rows)
    assert run_cli("list", "--dataset", "set", "--json").json[3]["verdict"] == "veto"
