"""Input over a documented limit is rejected or marked as malformed, within bounded memory and CPU time."""

import json
import struct
import zlib

import pytest

from pairsift.core.filters.parser import MAX_FILTER_LENGTH
from pairsift.core.trajectories.models import MAX_STEP_COUNT, MAX_TEXT_LENGTH
from pairsift.web.security import request_limits
from support import data
from support.processes import ForkedCommand, fork_server

# CPU is in seconds of CPU time, which is independent of machine load. Thread stacks count towards DATA.
RESOURCE_LIMITS = {"CPU": 20, "DATA": 4 << 30}
NESTED_JSON = "[" * 100_000 + "]" * 100_000


def make_png_with_declared_size(width, height):
    """A small PNG whose header declares `width` x `height` pixels."""
    header = b"IHDR" + struct.pack(">II", width, height) + data.make_png(0)[24:29]
    return data.make_png(0)[:12] + header + struct.pack(">I", zlib.crc32(header)) + data.make_png(0)[33:]


def test_row_over_limit_is_imported_as_malformed(workspace, run_cli, tmp_path):
    def make_long_trajectory(x):
        return data.make_trajectory(
            *(data.make_tap(x, index % 1000) for index in range(MAX_STEP_COUNT + 1)), size=None, score=x
        )

    rows = [
        data.make_pair(data.make_trajectory(data.DONE, screenshots=[make_png_with_declared_size(100_000, 100_000)])),
        data.make_pair(make_long_trajectory(1), make_long_trajectory(0)),
        data.make_pair(data.make_trajectory("<tool_call>" * (MAX_TEXT_LENGTH // 10))),
        data.make_pair(data.make_trajectory(data.DONE, instruction="x " * MAX_TEXT_LENGTH)),
        data.make_pair() | {"chosen_metadata": f'{{"others": {NESTED_JSON}}}'},
        data.make_pair(
            data.make_trajectory(f'<tool_call>\n{{"name": "mobile_use", "arguments": {NESTED_JSON}}}\n</tool_call>')
        ),
        data.make_pair(),
    ]
    source = data.write_pairs(tmp_path / "set.parquet", rows)
    status, output = ForkedCommand(workspace.root, "import", source, limits=RESOURCE_LIMITS).wait()
    assert status == 0, output
    with fork_server(workspace.root, limits=RESOURCE_LIMITS) as (_, client):
        pairs = client.get("/api/datasets/set/pairs").json()["pairs"]
        assert [pair["left_out"] for pair in pairs] == ["malformed"] * 5 + [None] * 2
        for row in range(len(rows)):
            assert client.get(f"/datasets/set/pairs/{row}").is_success
    assert ForkedCommand(workspace.root, "export", tmp_path / "out", "--all", limits=RESOURCE_LIMITS).wait()[0] == 0
    assert data.read_export(tmp_path / "out") == data.make_table(rows).to_pylist()


def test_request_over_limit_is_rejected_with_short_message(workspace, import_dataset):
    import_dataset(data.make_pairs(1))
    decisions, json_headers = "/api/datasets/set/decisions", {"Content-Type": "application/json"}
    oversized_body = (bytes(1 << 20) for _ in range(request_limits.MAX_BODY_BYTES // (1 << 20) + 1))
    deep_filter = "-(x " * (MAX_FILTER_LENGTH // 6) + ")" * (MAX_FILTER_LENGTH // 6)
    with fork_server(workspace.root, limits=RESOURCE_LIMITS) as (_, client):
        responses = {
            "nested deeper": client.post(decisions, content=NESTED_JSON, headers=json_headers),
            "levels": client.post(decisions, json={"action": "veto", "reason": json.loads("[" * 50 + "]" * 50)}),
            "larger than 16 MB": client.post(decisions, content=oversized_body, headers=json_headers),
            "10000": client.post(decisions, json={"row": 0, "action": "veto", "reason": "x" * 1_000_000}),
            "4000": client.post(decisions, json={"action": "veto", "where": "x " * 1_000_000}),
            "deep": client.get("/api/datasets/set/pairs", params={"q": deep_filter}),
            "recipe": client.post("/api/datasets/set/exports/preview", json={"recipe": f"where = {NESTED_JSON}"}),
        }
        for cause, response in responses.items():
            assert response.is_client_error, cause
            assert cause in response.json()["detail"].replace(",", "")
            assert len(response.json()["detail"]) < 400
        assert client.get("/api/decisions").json() == []


@pytest.mark.parametrize("has_content_length", [True, False])
def test_upload_over_limit_is_rejected_and_leaves_no_data(client, workspace, monkeypatch, has_content_length):
    monkeypatch.setattr(request_limits, "MAX_UPLOAD_BYTES", 1 << 20)
    body = bytes((1 << 20) + 1)
    response = client.put("/api/uploads/upload-1/set.parquet", content=body if has_content_length else iter([body]))
    assert (response.status_code, "larger than 1 MB" in response.text) == (413, True)
    assert not any(path.stat().st_size for path in workspace.uploads_directory.glob("*/*"))
