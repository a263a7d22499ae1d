"""An importer that one file defines is listed and used by the command line, the API and the page."""

import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from pairsift.formats import importers
from pairsift.formats.importers.base import IMPORTERS, register_importer
from support import data
from support.jobs import wait_for_job

DESCRIPTION = "answers.jsonl with one question about a screenshot per line"


@pytest.fixture
def importer_module():
    yield importlib.import_module("support.jsonl_importer")
    del IMPORTERS["answers"], sys.modules["support.jsonl_importer"]


@pytest.fixture
def source_path(importer_module, tmp_path):
    """Two valid records and one invalid line."""
    records = [
        {"task_id": "clock.Read", "question": "Time?", "answer": answer, "return": index}
        | {"screenshot": data.make_png(index).hex()}
        for index, answer in enumerate(("Nine.", "Ten."))
    ]
    (tmp_path / "results").mkdir()
    (tmp_path / "results/answers.jsonl").write_text("\n".join([*map(json.dumps, records), "{"]))
    return tmp_path / "results/answers.jsonl"


def test_command_line_lists_and_uses_the_importer(run_cli, source_path, workspace):
    for command in ("import", "verify"):
        assert DESCRIPTION in " ".join(run_cli(command, "--help").out.split())
    assert json.loads(run_cli("verify", source_path, "--json").out)["checks"] == {
        "image": 0,
        "rollout": 1,
        "pairable": 0,
    }
    (dataset,) = run_cli("import", source_path.parent, "--json").json
    assert (dataset["name"], dataset["layout"], dataset["runs"], dataset["malformed"]) == ("results", "answers", 2, 0)
    assert dataset["skipped"] == [{"file": "answers.jsonl#2", "reason": "it is not JSON"}]
    assert run_cli("compare", "results", source_path).status == 0
    next(workspace.screenshots.list_files()).unlink()
    assert len(run_cli("doctor", "--json").json["mended"]) == 1
    assert [row["task_id"] for row in run_cli("runs", "--json").json] == ["clock.Read"] * 2


def test_api_lists_and_uses_the_importer(source_path, client):
    assert DESCRIPTION in client.get("/openapi.json").json()["components"]["schemas"]["ImportRequest"]["description"]
    client.put("/api/uploads/upload-1/answers.jsonl", content=source_path.read_bytes())
    assert wait_for_job(client, client.post("/api/imports", json={"upload": "upload-1"}))["datasets"] == ["answers"]
    assert client.get("/api/datasets/answers").json()["runs"] == 2


def test_page_lists_and_uses_the_importer(source_path, page):
    page.goto("/")
    page.click("#import .layouts summary")
    expect(page.get_by_text(DESCRIPTION)).to_be_visible()
    page.set_input_files("#import [name=files]", source_path)
    page.click("#import .primary")
    expect(page.get_by_role("link", name="answers", exact=True)).to_be_visible(timeout=60_000)


def test_unknown_source_error_lists_the_importers(run_cli, importer_module, tmp_path):
    pq.write_table(pa.table({"question": ["Time?"]}), tmp_path / "other.parquet")
    (tmp_path / "notes.txt").write_text("text")
    (tmp_path / "empty").mkdir()
    for name, cause in {"other.parquet": "(question)", "notes.txt": "not a parquet", "empty": "no parquet"}.items():
        message = run_cli("import", tmp_path / name).error_line
        assert cause in message and f"answers: {DESCRIPTION}" in message and "pairs: " in message


def test_module_in_the_package_is_discovered(tmp_path, monkeypatch):
    (tmp_path / "answers.py").write_text((Path(data.__file__).parent / "jsonl_importer.py").read_text())
    monkeypatch.setattr(importers, "__path__", [*importers.__path__, str(tmp_path)])
    try:
        assert "answers" in [importer.name for importer in importers.list_importers()]
    finally:
        del IMPORTERS["answers"], sys.modules["pairsift.formats.importers.answers"]


def test_duplicate_name_is_rejected(importer_module):
    with pytest.raises(ValueError, match="already registered"):
        register_importer(importer_module.AnswersImporter)


def test_docs_list_every_importer():
    text = (Path(__file__).parents[2] / "docs/import.md").read_text()
    table = text.partition("## Layouts")[2].partition("\n## ")[0]
    documented_names = re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE)
    assert sorted(documented_names) == [importer.name for importer in importers.list_importers()]


def test_listing_importers_loads_no_heavy_library():
    script = "import sys, pairsift.formats.importers as registry; registry.list_importers(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert not {"pyarrow", "polars", "sqlalchemy", "numpy", "pydantic"} & set(modules)
