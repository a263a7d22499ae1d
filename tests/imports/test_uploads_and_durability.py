"""An upload replaces a dataset only when complete and confirmed. A dataset is ready only when it is on disk."""

import shutil
import time

from pairsift.store import datasets
from pairsift.utils import files
from pairsift.web.security import request_limits
from support import data
from support.jobs import wait_for_job


def test_uploaded_zip_is_imported_and_deleted(client, workspace, tmp_path):
    data.write_pairs(tmp_path / "set/data/a.parquet", data.make_pairs(2))
    shutil.make_archive(tmp_path / "download", "zip", tmp_path / "set")
    client.put("/api/uploads/upload-1/download.zip", content=(tmp_path / "download.zip").read_bytes())
    assert wait_for_job(client, client.post("/api/imports", json={"upload": "upload-1"}))["datasets"] == ["download"]
    assert datasets.find_dataset(workspace, "download").rows == 2
    assert not list(workspace.uploads_directory.iterdir())


def test_partial_upload_is_rejected(client, tmp_path, monkeypatch):
    content = data.write_pairs(tmp_path / "a.parquet", data.make_pairs(1)).read_bytes()
    monkeypatch.setattr(request_limits, "MAX_UPLOAD_BYTES", 1 << 20)
    assert client.put("/api/uploads/upload-1/a.parquet", content=iter([bytes(2 << 20)])).status_code == 413
    client.put("/api/uploads/upload-1/b.parquet", content=content)
    assert "a.parquet.incomplete" in client.post("/api/imports", json={"upload": "upload-1"}).json()["detail"]
    client.put("/api/uploads/upload-2/p-0-of-2.parquet", content=content)
    assert "p-1-of-2.parquet" in client.post("/api/imports", json={"upload": "upload-2"}).json()["detail"]


def test_hub_import_without_replace_names_the_datasets_at_risk(client, import_dataset):
    import_dataset(data.make_pairs(2), "set-train")
    response = client.post("/api/imports", json={"hub": "lab/pairs", "name": "set", "replace": False})
    assert (response.status_code, "set-train (2 pairs" in response.text) == (409, True)


def test_page_asks_before_replacing_a_dataset(page, import_dataset, workspace, tmp_path):
    import_dataset(data.make_pairs(3))
    page.goto("/")
    page.set_input_files("#import [name=files]", data.write_pairs(tmp_path / "other.parquet", data.make_pairs(1)))
    page.fill("#import [name=name]", "set")
    messages = []
    page.once("dialog", lambda dialog: (messages.append(dialog.message), dialog.dismiss()))
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.click("#import .primary")
    assert "replaces set (3 pairs from set)" in messages[0]
    assert (datasets.find_dataset(workspace, "set").rows, list(workspace.uploads_directory.iterdir())) == (3, [])
    page.once("dialog", lambda dialog: dialog.accept())
    with page.expect_response(lambda response: response.status == 202):
        page.click("#import .primary")
    deadline = time.monotonic() + 60
    while datasets.find_dataset(workspace, "set").rows != 1:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_screenshots_are_flushed_once_before_the_dataset_is_ready(import_dataset, workspace, monkeypatch):
    flushes = []
    monkeypatch.setattr(
        files,
        "flush_path",
        lambda path: flushes.append((path, workspace.fetch_rows("SELECT state, rows FROM dataset"))),
    )
    import_dataset(data.make_pairs(3))
    paths = list(workspace.screenshots.list_files())
    expected_paths = {*paths, *(path.parent for path in paths), workspace.screenshots.root, workspace.root}
    assert sorted(flushes) == [(path, [("importing", 3)]) for path in sorted(expected_paths)]


def test_reimport_restores_a_damaged_screenshot(import_dataset, workspace):
    import_dataset(data.make_pairs(1))
    path = next(workspace.screenshots.list_files())
    content = path.read_bytes()
    path.write_bytes(bytes(len(content)))
    import_dataset(data.make_pairs(1))
    assert path.read_bytes() == content
