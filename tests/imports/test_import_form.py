"""A failed or cancelled import leaves nothing behind, and the form keeps its values."""

import socket
from contextlib import suppress

import httpx2
import pytest
from playwright.sync_api import expect

from pairsift.store.datasets import list_datasets
from support import data
from support.jobs import wait_for_job
from support.processes import start_server_process


def write_damaged_pairs(path):
    content = data.write_pairs(path, data.make_pairs(2)).read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 400 + content[404:])
    return path


def test_failed_upload_leaves_no_dataset_and_keeps_the_form(page, workspace, tmp_path):
    def submit_form():
        page.get_by_role("button", name="Import", exact=True).click()

    upload_urls = []
    page.on("request", lambda request: request.method == "PUT" and upload_urls.append(request.url))
    page.goto("/")
    page.set_input_files("[name=files]", write_damaged_pairs(tmp_path / "set.parquet"))
    page.fill("[name=name]", "a/b")
    submit_form()
    expect(page.locator("#notices")).to_contain_text("cannot be a name")
    assert not upload_urls
    page.fill("[name=name]", "")
    expect(page.locator("#notices")).to_be_empty()

    page.route("**/set.parquet", lambda route: route.abort())
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        submit_form()
    expect(page.locator("#notices")).to_contain_text("Check the connection")
    page.unroute("**/set.parquet")

    page.select_option("[name=coordinates]", "pixels")
    submit_form()
    expect(page.locator(".banner.bad")).to_contain_text("not imported. set.parquet is damaged", timeout=30_000)
    expect(page.locator("[name=coordinates]")).to_have_value("pixels")
    assert (list_datasets(workspace), list(workspace.uploads_directory.iterdir())) == ([], [])

    page.set_input_files("[name=files]", data.write_pairs(tmp_path / "set.parquet", data.make_pairs(2)))
    submit_form()
    expect(page.locator("[name=coordinates]")).to_have_value("", timeout=30_000)
    assert [(dataset.name, dataset.state) for dataset in list_datasets(workspace)] == [("set", "ready")]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"name": "a/b"}, "cannot be a name"), ({"tasks_directory": "tasks"}, "“OSWorld task files” applies only")],
)
def test_rejected_request_deletes_its_upload(client, workspace, tmp_path, options, expected):
    content = data.write_pairs(tmp_path / "a.parquet", data.make_pairs(1)).read_bytes()
    client.put("/api/uploads/upload-1/a.parquet", content=content)
    message = client.post("/api/imports", json={"upload": "upload-1", **options}).json()["detail"]
    assert expected in message and str(tmp_path) not in message
    assert not list(workspace.uploads_directory.iterdir())


def test_default_name_replaces_an_incomplete_dataset(run_cli, tmp_path):
    assert run_cli("import", write_damaged_pairs(tmp_path / "a/set.parquet")).status == 1
    run_cli("import", data.write_pairs(tmp_path / "b/set.parquet", data.make_pairs(2)))
    assert [(dataset["name"], dataset["state"]) for dataset in run_cli("datasets", "--json").json] == [("set", "ready")]


def test_cancel_closes_the_connection_to_a_silent_hub(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        hub.settimeout(60)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.getsockname()[1]}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        with (
            start_server_process(tmp_path / "workspace") as server,
            httpx2.Client(base_url=server.address, timeout=60, trust_env=False) as client,
        ):
            response = client.post("/api/imports", json={"hub": "lab/pairs"})
            with hub.accept()[0] as connection:
                connection.settimeout(5)
                client.delete(f"/api/jobs/{response.json()['id']}")
                with suppress(ConnectionResetError):
                    while connection.recv(4096):
                        pass
            assert wait_for_job(client, response)["state"] == "cancelled"
