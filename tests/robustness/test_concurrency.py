from concurrent.futures import ThreadPoolExecutor

import pytest

from pairsift.errors import ConflictError
from pairsift.services.exports.request import ExportRequest
from pairsift.services.exports.service import ExportJob
from pairsift.services.imports.service import ImportOptions, import_source
from pairsift.services.imports.sources import open_local_source
from pairsift.store import datasets
from pairsift.store.cleanup import delete_orphaned_data
from pairsift.store.exports import list_exports
from support import data
from support.processes import ForkedCommand


def test_cli_and_server_see_concurrent_writes(workspace, client, import_dataset, run_cli, tmp_path):
    import_dataset(data.make_pairs(8))
    client.get("/api/datasets/set/pairs")
    commands = [ForkedCommand(workspace.root, "veto", "--row", row, "--dataset", "set") for row in range(3)]
    commands.append(
        ForkedCommand(workspace.root, "import", data.write_pairs(tmp_path / "other.parquet", data.make_pairs(20)))
    )
    with ThreadPoolExecutor() as executor:
        futures, sent_count = [executor.submit(command.wait) for command in commands], 0
        while sent_count < 5 or not all(future.done() for future in futures):
            client.post(
                "/api/datasets/set/decisions", json={"row": 3 + sent_count % 5, "action": "keep"}
            ).raise_for_status()
            sent_count += 1
    assert [future.result()[0] for future in futures] == [0] * 4
    api_pairs = client.get("/api/datasets/set/pairs").json()["pairs"]
    for pairs in (api_pairs, run_cli("list", "--dataset", "set", "--json").json):
        assert [pair["verdict"] for pair in pairs] == ["veto"] * 3 + ["keep"] * 5
    assert workspace.fetch_rows("SELECT count(*) FROM decision") == [(sent_count + 3,)]
    run_cli("rename", "renamed", "--dataset", "set")
    assert client.get("/api/datasets/set").status_code == 404
    assert client.get("/api/datasets/other").json()["rows"] == 20


def test_concurrent_imports_into_new_workspace_both_complete(run_cli, tmp_path):
    sources = {name: data.make_pairs(40)[start:] for name, start in (("first", 0), ("second", 10))}
    paths = [data.write_pairs(tmp_path / f"{name}.parquet", rows) for name, rows in sources.items()]
    for command in [ForkedCommand(tmp_path / "workspace", "import", path) for path in paths]:
        status, output = command.wait()
        assert status == 0, output
    for name, rows in sources.items():
        run_cli("export", tmp_path / name, "--all", "--dataset", name)
        assert data.read_export(tmp_path / name) == data.make_table(rows).to_pylist()


def test_running_import_blocks_duplicate_name_and_screenshot_deletion(workspace, import_dataset, run_cli, tmp_path):
    import_dataset(data.make_pairs(2), "other")
    source, error_lines = data.write_pairs(tmp_path / "set.parquet", data.make_pairs(3)), []

    def on_progress(_, done, __):
        if not done:
            error_lines.append(run_cli("import", source).error_line)
            assert run_cli("remove", "--dataset", "other").status == 0

    import_source(workspace, open_local_source(source), ImportOptions(), on_progress)
    assert "being imported right now" in error_lines[0]
    assert run_cli("doctor", "--no-mend", "--json").json["checked"] == 3


def test_dataset_removal_fails_running_export_and_leaves_no_files(workspace, import_dataset, tmp_path):
    dataset = import_dataset(data.make_pairs(3))
    job = ExportJob(workspace, dataset, ExportRequest(), tmp_path / "outs/out")
    datasets.mark_dataset_removed(workspace, dataset)
    delete_orphaned_data(workspace)
    with pytest.raises(ConflictError, match="removed"):
        job.run()
    assert [(export.state, "removed" in export.error) for export in list_exports(workspace)] == [("failed", True)]
    assert not list(tmp_path.glob("outs/*"))


def test_screenshots_deleted_during_export_report_dataset_removal(workspace, import_dataset, tmp_path, monkeypatch):
    dataset = import_dataset(data.make_pairs(3))
    get_path = workspace.screenshots.get_path

    def remove_dataset_and_get_path(key):
        datasets.mark_dataset_removed(workspace, dataset)
        delete_orphaned_data(workspace)
        return get_path(key)

    job = ExportJob(workspace, dataset, ExportRequest(), tmp_path / "outs/out")
    monkeypatch.setattr(workspace.screenshots, "get_path", remove_dataset_and_get_path)
    with pytest.raises(ConflictError, match="removed"):
        job.run()
    assert not list(tmp_path.glob("outs/*"))
