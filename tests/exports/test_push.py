"""`push` against a local mock of the Hub API, through huggingface_hub."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from unittest.mock import ANY

import datasets
import pytest
from huggingface_hub import constants

from pairsift.formats.exports import hub_commits
from pairsift.formats.exports.checksums import CHECKSUM_FILE
from pairsift.formats.exports.hub_edits import PUSH_RECORD_FILE
from support import data

TOKEN, REPO = "hf_stand_in", "me/curated"


def get_lfs_metadata(name, content):
    lfs = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest(), "pointerSize": 130}
    return {"lfs": lfs} if name.startswith("data/") else {}


class MockHubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send_json({"error": "Invalid credentials"}, 401)
        if "/resolve/" in self.path:
            return self.send_file(hub.files[self.path.partition("/resolve/")[2].partition("/")[2]])
        if "/commits/" in self.path:
            commit = {"id": "1", "authors": [], "date": "2027-01-01T00:00:00.000Z", "message": ""}
            return self.send_json([commit | {"title": hub.commit_title}])
        siblings = [{"rfilename": name, **get_lfs_metadata(name, content)} for name, content in hub.files.items()]
        return self.send_json({"id": REPO, "private": hub.private, "sha": f"{hub.commits:040x}", "siblings": siblings})

    do_HEAD = do_GET

    def send_file(self, content):
        self.send_response(200)
        self.send_header("X-Repo-Commit", f"{self.server.commits:040x}")
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def do_PUT(self):
        self.server.blobs[self.path.rpartition("/")[2]] = self.read_body()
        self.send_json({})

    def do_POST(self):
        hub, body = self.server, self.read_body()
        if self.path == "/api/validate-yaml":
            is_valid = "license: Custom" not in json.loads(body)["content"]
            return self.send_json({} if is_valid else {"error": '"license" must be one of'}, 200 if is_valid else 400)
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send_json({"error": "Invalid credentials"}, 401)
        if self.path == "/api/repos/create":
            existed = hub.private is not None
            hub.private = hub.private if existed else json.loads(body).get("visibility") == "private"
            return self.send_json({"url": f"{hub.address}/datasets/{REPO}"}, 409 if existed else 200)
        if "/super-squash/" in self.path:
            del hub.history[:-1]
            return self.send_json({})
        if "/preupload/" in self.path:
            modes = {
                file["path"]: "lfs" if "data/" in file["path"] else "regular" for file in json.loads(body)["files"]
            }
            return self.send_json(
                {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]}
            )
        if self.path.endswith("/objects/batch"):
            objects = json.loads(body)["objects"]
            for lfs_object in objects:
                lfs_object["actions"] = {"upload": {"href": f"{hub.address}/blobs/{lfs_object['oid']}"}}
            return self.send_json({"objects": objects})
        return self.apply_commit(hub, map(json.loads, body.splitlines()))

    def apply_commit(self, hub, lines):
        if hub.commits == hub.failing_commit:
            return self.send_json({"error": "Commit failed"}, 400)
        for kind, value in ((line["key"], line["value"]) for line in lines):
            if kind == "deletedFile":
                del hub.files[value["path"]]
            elif kind == "header":
                assert value["parentCommit"] == f"{hub.commits:040x}"
                hub.commit_title = value["summary"]
            else:
                blob = hub.blobs[value["oid"]] if kind == "lfsFile" else base64.b64decode(value["content"])
                hub.files[value["path"]] = blob
        hub.commits += 1
        hub.history.append(dict(hub.files))
        return self.send_json(
            {"commitUrl": f"{hub.address}/datasets/{REPO}/commit/1", "commitOid": f"{hub.commits:040x}"}
        )

    def read_body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def send_json(self, value, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.address = f"http://127.0.0.1:{server.server_port}"
        server.private, server.files, server.blobs, server.commits = None, {".gitattributes": b""}, {}, 0
        server.history, server.failing_commit = [], None
        monkeypatch.setattr(constants, "ENDPOINT", server.address)
        # The client builds this from ENDPOINT at import time.
        url_template = server.address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def export_directory(import_dataset, run_cli, tmp_path, hub):
    import_dataset(data.make_pairs(4))
    run_cli("export", tmp_path / "out", "--validation", 0.5)
    return tmp_path / "out"


def read_expected_files(directory):
    files = {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }
    del files[CHECKSUM_FILE]
    return files | {".gitattributes": b"", PUSH_RECORD_FILE: ANY}


def test_push_is_private_and_replaces_previous_push(run_cli, hub, export_directory):
    assert run_cli("push", export_directory, REPO, "--include-notes", "--json").json["private"]
    assert hub.private and hub.files == read_expected_files(export_directory) and "README.md" in hub.files
    run_cli("export", export_directory)
    assert "which is private" in run_cli("push", export_directory, REPO, "--public", "--include-notes").out
    assert hub.files == read_expected_files(export_directory) and hub.commits == 2


def test_public_repository_requires_public_option_on_each_push(run_cli, hub, export_directory):
    assert "which is public" in run_cli("push", export_directory, REPO, "--public").out
    assert "already public" in run_cli("push", export_directory, REPO).error_line and hub.commits == 1


def test_another_dataset_is_not_overwritten(run_cli, hub, export_directory):
    hub.private, hub.files = True, {"README.md": b"mine", "data/train-00000-of-00001.parquet": b"mine"}
    assert "not a pairsift export" in run_cli("push", export_directory, REPO).error_line and not hub.blobs


def test_licence_added_on_the_hub_is_not_deleted(run_cli, hub, export_directory):
    run_cli("push", export_directory, REPO)
    hub.files["LICENSE"] = b"mine"
    assert "not a pairsift export" in run_cli("push", export_directory, REPO).error_line and hub.commits == 1


def test_push_requires_valid_export_repository_id_and_token(run_cli, hub, export_directory, monkeypatch):
    assert "no write access" in run_cli("push", export_directory, REPO, "--token", "hf_other").error_line
    assert "not a Hub id" in run_cli("push", export_directory, "curated").error_line
    monkeypatch.delenv("HF_TOKEN")
    assert "needs a Hub token" in run_cli("push", export_directory, REPO).error_line
    (export_directory / "private.txt").write_text("mine")
    assert "contains added files" in run_cli("push", export_directory, REPO, "--token", TOKEN).error_line
    assert hub.private is None


def append_citation(directory, text="Citation"):
    with (directory / "README.md").open("a") as card:
        card.write(f"\n## {text}\n")


def test_notes_are_uploaded_only_on_request(import_dataset, run_cli, hub, tmp_path):
    source, output_directory = tmp_path / "source", tmp_path / "curated"
    data.write_pairs(source / "train.parquet", data.make_pairs(3))
    entries = [{"file": f"/home/secret/runs/{index}.json", "task": "app/Open/list"} for index in range(3)]
    (source / "pairs.json").write_text(json.dumps(entries))
    import_dataset(source)
    assert run_cli("keep", "--row", 0, "--reason", "secret 1").status == 0
    run_cli("export", tmp_path / "earlier")
    import_dataset(tmp_path / "earlier")
    assert run_cli("veto", "--row", 1, "--reason", "secret 2").status == 0
    run_cli("export", output_directory, "--where", "margin>0")
    with (output_directory / "recipe.toml").open("a") as recipe:
        recipe.write("# secret 3\n")
    local_files = read_expected_files(output_directory)

    assert "not uploaded" in run_cli("push", output_directory, REPO).out
    for private_text in (b"secret", b"tester", bytes(tmp_path)):
        assert not [name for name, content in hub.files.items() if private_text in content]
    first_entry, (left_out_entry,) = json.loads(hub.files["pairs.json"])[0], json.loads(hub.files["left_out.json"])
    assert first_entry["decisions"] == first_entry["source_entry"]["decisions"] == [{"action": "keep"}]
    assert first_entry["source_entry"]["source_entry"] == {"file": "0.json", "task": "app/Open/list"}
    assert (left_out_entry["source_row"], left_out_entry["cause"]) == (1, "vetoed")
    assert hub.files["recipe.toml"] == b'where = "margin>0"\n'
    assert read_expected_files(output_directory) == local_files

    for name, content in hub.files.items():
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "clone" / name).write_bytes(content)
    loaded = datasets.load_dataset(str(tmp_path / "clone"), split="train", cache_dir=str(tmp_path / "cache"))
    assert loaded.to_list() == data.make_pairs(3)[::2]

    run_cli("push", output_directory, REPO, "--include-notes")
    assert hub.files == local_files and b"secret 2" in hub.files["left_out.json"]


@pytest.mark.parametrize("name", ["README.md", "pairs.json", "data/train-00000-of-00001.parquet"])
def test_file_edited_on_the_hub_is_replaced_only_with_overwrite(run_cli, hub, export_directory, name):
    run_cli("push", export_directory, REPO)
    original_content = hub.files[name]
    hub.files[name] += b"edited"
    assert f"edits in {REPO}: {name}." in run_cli("push", export_directory, REPO).error_line and hub.commits == 1
    assert run_cli("push", export_directory, REPO, "--overwrite").status == 0 and hub.files[name] == original_content


def test_edited_card_is_pushed_and_a_generated_card_does_not_replace_it(run_cli, hub, export_directory, tmp_path):
    for text in ("Citation", "Authors"):
        append_citation(export_directory, text)
        assert run_cli("push", export_directory, REPO).status == 0 and text.encode() in hub.files["README.md"]
    run_cli("export", tmp_path / "fresh")
    assert "README.md" in run_cli("push", tmp_path / "fresh", REPO).error_line
    (export_directory / "README.md").write_text("---\nlicense: mit\n---\nRewritten.\n")
    assert run_cli("push", export_directory, REPO).status == 0 and b"Rewritten" in hub.files["README.md"]


@pytest.mark.parametrize("edit", [None, "later_commit", "card_body", "card_metadata"])
def test_push_without_a_record_is_replaced_only_if_unedited(run_cli, hub, export_directory, edit):
    run_cli("push", export_directory, REPO)
    del hub.files[PUSH_RECORD_FILE]
    if edit == "later_commit":
        hub.commit_title = "Update README.md"
    elif edit == "card_body":
        hub.files["README.md"] += b"\n## Citation\n"
    elif edit == "card_metadata":
        hub.files["README.md"] = hub.files["README.md"].replace(b"tags:", b"license: mit\ntags:", 1)
    run_cli("export", export_directory)
    result = run_cli("push", export_directory, REPO)
    assert "README.md" in result.error_line if edit else result.status == 0
    assert hub.commits == (1 if edit else 2)


@pytest.mark.parametrize("damage", ["missing", "modified"])
def test_export_with_a_damaged_shard_is_not_pushed(run_cli, hub, export_directory, damage):
    shard = export_directory / "data/train-00000-of-00001.parquet"
    shard.unlink() if damage == "missing" else shard.write_bytes(bytes(shard.stat().st_size))
    assert shard.name in run_cli("push", export_directory, REPO).error_line and hub.private is None


@pytest.mark.parametrize(("metadata", "cause"), [("license: Custom", "must be one of"), ("tags: [a", "while parsing")])
def test_invalid_card_is_rejected_before_a_repository_is_created(run_cli, hub, export_directory, metadata, cause):
    (export_directory / "README.md").write_text(f"---\n{metadata}\n---\nText.\n")
    assert cause in run_cli("push", export_directory, REPO).error_line and hub.private is None


def test_second_push_offers_to_squash_the_history(run_cli, hub, export_directory):
    assert "history" not in run_cli("push", export_directory, REPO).err
    run_cli("export", export_directory, "--where", "row:0")
    assert "--squash-history" in run_cli("push", export_directory, REPO).err and len(hub.history) == 2
    result = run_cli("push", export_directory, REPO, "--squash-history", "--json")
    assert not result.json["has_earlier_push"] and hub.history == [hub.files]


@pytest.mark.parametrize("failing_commit", [None, 1, 3, 5, 7])
def test_large_push_is_consistent_at_each_commit(import_dataset, run_cli, hub, tmp_path, monkeypatch, failing_commit):
    monkeypatch.setattr(hub_commits, "MAX_COMMIT_FILE_COUNT", 10)
    monkeypatch.setattr(hub_commits, "IMAGE_BATCH_SIZE", 2)

    def create_pair(index):
        sides = [
            data.make_trajectory(data.make_tap(x, x), score=score, screenshots=[data.make_png(index)])
            for x, score in ((100, 1), (900, 0))
        ]
        return data.make_pair(*sides, task=f"app.Task{index}")

    import_dataset(list(map(create_pair, range(8))))
    hub.failing_commit, statuses = failing_commit, []
    for where in ("row<4", "row>3"):
        run_cli("export", tmp_path / "out", "--format", "sharegpt", "--where", where)
        statuses.append(run_cli("push", tmp_path / "out", REPO, "--include-notes").status)
        hub.failing_commit = None if statuses[-1] else hub.failing_commit
    if statuses[-1]:
        assert run_cli("push", tmp_path / "out", REPO, "--include-notes").status == 0
    assert any(statuses) == bool(failing_commit) and hub.files == read_expected_files(tmp_path / "out")
    for previous_files, files in pairwise([{}, *hub.history]):
        assert len(files.keys() ^ previous_files.keys()) <= 10
        records = map(json.loads, files.get("data/train.jsonl", b"").splitlines())
        assert all(path in files for record in records for path in record["images"])
