"""Importing a Hub id, against a mock of the Hub on a loopback port."""

import hashlib
import json
import shutil
import signal
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants, hf_api

from pairsift.formats.sources.hub import HubDataset, download_dataset
from pairsift.utils.progress import ignore_progress
from support import data, unpaired

TOKEN = "hf_mock"


class MockHubHandler(BaseHTTPRequestHandler):
    """Serves `server.root / OWNER / NAME / REVISION`. An owner called `gated` or `private` requires the token."""

    def do_GET(self):
        path = unquote(urlsplit(self.path).path).removeprefix("/api").removeprefix("/datasets/")
        owner, name, verb, revision, *file = [*path.split("/"), "revision", "main"][: max(4, path.count("/") + 1)]
        repository = self.server.root / owner / name
        is_authorized = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if not repository.is_dir() or (owner == "private" and not is_authorized):
            return self.send_body(401, b"{}", {"X-Error-Code": "RepoNotFound"})
        directory = next(
            (entry for entry in repository.iterdir() if revision in (entry.name, compute_commit_hash(entry))), None
        )
        if directory is None:
            return self.send_body(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
        files = {
            entry.relative_to(directory).as_posix(): entry.read_bytes()
            for entry in directory.rglob("*")
            if entry.is_file()
        }
        if verb == "revision":
            siblings = [{"rfilename": name} for name in files]
            return self.send_json(
                {"id": f"{owner}/{name}", "sha": compute_commit_hash(directory), "siblings": siblings}
            )
        if verb == "tree":
            return self.send_json(
                [
                    {"type": "file", "path": name, "size": len(body), "oid": compute_sha1(body)}
                    for name, body in files.items()
                ]
            )
        if owner == "gated" and not is_authorized:
            return self.send_body(401, b"{}", {"X-Error-Code": "GatedRepo"})
        content = files["/".join(file)]
        return self.send_body(
            200, content, {"ETag": f'"{compute_sha1(content)}"', "X-Repo-Commit": compute_commit_hash(directory)}
        )

    do_HEAD = do_GET

    def send_json(self, value):
        self.send_body(200, json.dumps(value).encode(), {})

    def send_body(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def compute_sha1(content):
    return hashlib.sha1(content).hexdigest()


def compute_commit_hash(directory):
    return compute_sha1(str(directory).encode())


def set_hub_endpoint(monkeypatch, port):
    address = f"http://127.0.0.1:{port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(hf_api.api, "endpoint", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")


@pytest.fixture
def hub_root(tmp_path, monkeypatch):
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.root = tmp_path / "hub"
        set_hub_endpoint(monkeypatch, server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.root
        server.shutdown()


def publish_dataset(hub_root, repository_path, row_count=2):
    data.write_pairs(hub_root / repository_path / "data/train-00000-of-00001.parquet", data.make_pairs(row_count))
    (hub_root / repository_path / "README.md").write_text("---\nlicense: mit\n---\n")


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs POSIX signals")
def test_keyboard_interrupt_stops_the_transfer(hub_root, monkeypatch, request):
    publish_dataset(hub_root, "lab/pairs/main")
    send_body, sent_chunks, chunk_count = MockHubHandler.send_body, [], 300

    def send_shard_slowly(self, status, body, headers):
        if self.command != "GET" or not self.path.endswith(".parquet"):
            send_body(self, status, body, headers)
            return
        self.send_response(status)
        self.end_headers()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        for index in range(chunk_count):
            time.sleep(0.05)
            try:
                self.wfile.write(b"0")
            except OSError:
                break
            sent_chunks.append(index)

    monkeypatch.setattr(MockHubHandler, "send_body", send_shard_slowly)
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1)
    # SIGUSR1 stands in for SIGINT, with SA_RESTART as Polars sets it.
    previous_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, previous_handler))
    signal.siginterrupt(signal.SIGUSR1, False)
    with pytest.raises(KeyboardInterrupt):
        download_dataset(HubDataset("lab/pairs"), None, ignore_progress)
    assert len(sent_chunks) < chunk_count


def test_import_accepts_hub_id_url_and_revision(run_cli, hub_root, tmp_path):
    publish_dataset(hub_root, "lab/pairs/main", 3)
    publish_dataset(hub_root, "lab/pairs/v1", 2)
    (imported,) = run_cli("import", "lab/pairs", "--json").json
    assert (imported["name"], imported["rows"], imported["source"]) == ("pairs", 3, "hf://datasets/lab/pairs")
    assert not run_cli("import", "https://huggingface.co/datasets/lab/pairs", "--json").json[0]["changed"]
    assert run_cli("verify", "lab/pairs@v1", "--json").json["rows"] == 2
    assert run_cli("import", "lab/pairs", "--revision", "v1", "--json").json[0]["rows"] == 2
    assert "has no revision v9" in run_cli("import", "lab/pairs@v9").error_line
    assert run_cli("export", tmp_path / "out").status == 0
    assert "license: mit" in (tmp_path / "out/README.md").read_text()


def test_import_rejects_a_missing_tokenizer(run_cli, hub_root, tmp_path):
    source = data.write_pairs(tmp_path / "set.parquet", data.make_pairs(1))
    for tokenizer in (tmp_path / "absent", "absent/tokenizer", "models/absent/tokenizer"):
        assert "is not a directory" in run_cli("import", source, "--tokenizer", tokenizer).error_line
    assert run_cli("datasets", "--json").json == []


def test_gated_and_private_datasets_need_a_token(run_cli, hub_root, monkeypatch):
    publish_dataset(hub_root, "gated/one/main")
    publish_dataset(hub_root, "private/two/main")
    assert "is gated" in run_cli("import", "gated/one").error_line
    for repo_id in ("private/two", "lab/unknown"):
        assert "not found on the Hub" in run_cli("import", repo_id).error_line
    assert run_cli("import", "gated/one", "--token", TOKEN).status == 0
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert run_cli("import", "private/two").status == 0
    assert TOKEN not in run_cli("datasets", "--json").out


def test_offline_import_uses_only_a_complete_download(run_cli, hub_root, monkeypatch, tmp_path):
    publish_dataset(hub_root, "lab/pairs/main")
    (hub_root / "lab/pairs/main/data/train-00000-of-00001.parquet").rename(
        hub_root / "lab/pairs/main/data/train-00000.parquet"
    )
    data.write_pairs(hub_root / "lab/pairs/main/data/train-00001-b.parquet", data.make_pairs(1))
    assert run_cli("verify", "lab/pairs").status == 0
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        set_hub_endpoint(monkeypatch, closed.getsockname()[1])
        assert "cannot be reached" in run_cli("import", "lab/other").error_line
        assert run_cli("verify", "lab/pairs", "--json").json["rows"] == 3
        next((tmp_path / "cache").rglob("train-00001-*")).unlink()
        assert "cannot be reached" in run_cli("import", "lab/pairs").error_line


def test_rollout_download_includes_screenshots(run_cli, hub_root):
    unpaired.write_rollout(hub_root / "lab/raw/main", unpaired.make_messages())
    assert run_cli("verify", "lab/raw", "--json").json["ok"]


def test_doctor_restores_screenshots_from_the_imported_commit(run_cli, hub_root, workspace, tmp_path):
    publish_dataset(hub_root, "private/pairs/v1")
    data.write_pairs(
        hub_root / "private/pairs/main/train.parquet",
        [data.make_pair(*[data.make_trajectory(data.DONE, size=(50, 50))] * 2)],
    )
    assert run_cli("import", "private/pairs@v1", "--token", TOKEN).status == 0
    shutil.rmtree(tmp_path / "cache")
    shutil.rmtree(workspace.screenshots.root)
    assert "not found on the Hub" in run_cli("doctor").out
    result = run_cli("doctor", "--token", TOKEN, "--json").json
    assert (len(result["mended"]), result["unmended"], result["notes"]) == (3, [], [])
