"""An exporter in one file is available on the command line, in the API and on the export page."""

import importlib
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import datasets
import pytest

from pairsift.services.exports import exporters
from pairsift.services.exports.exporters import EXPORTERS, register_exporter
from support.data import make_pairs

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
EXPORTER_SOURCE = """
import json

from pairsift.services.exports.exporters.base import Exporter, RecordSelector, register_exporter


@register_exporter
class TaskIdExporter(Exporter):
    name = "task-ids"
    description = "The task id of each even row"
    card_text = "A row is one task id."
    causes = {"odd_row": "its row index is odd"}

    def select_records(self, row):
        return "odd_row" if row.index % 2 else [RecordSelector()]

    def build_record(self, row, selector):
        return {"task_id": row.pair.task_id}

    def write_split(self, records, target):
        path = target.output_directory / "data" / f"{target.split}.jsonl"
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\\n" for record in records))
"""


@pytest.fixture
def exporter_path(tmp_path):
    path = tmp_path / "plugins" / "task_id_exporter.py"
    path.parent.mkdir()
    path.write_text(EXPORTER_SOURCE)
    return path


@pytest.fixture
def custom_exporter(exporter_path, import_dataset, monkeypatch):
    import_dataset(make_pairs(3))
    monkeypatch.syspath_prepend(exporter_path.parent)
    yield importlib.import_module(exporter_path.stem).TaskIdExporter
    del EXPORTERS["task-ids"], sys.modules[exporter_path.stem]


def run_python(script):
    return subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout


def wait_for_export(client, export_id, timeout=60):
    deadline = time.monotonic() + timeout
    while (export := client.get(f"/api/exports/{export_id}").json())["state"] == "running":
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return export


def test_command_line_lists_and_uses_custom_exporter(custom_exporter, run_cli, tmp_path):
    assert re.search(rf"task-ids +{custom_exporter.description}", run_cli("export", "--help").out)
    assert "swift, task-ids" in run_cli("export", tmp_path / "out", "--format", "unknown").err
    assert "1 left out: its row index is odd" in run_cli("export", tmp_path / "out", "--format", "task-ids").out
    records = datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=str(tmp_path / "cache"))
    assert list(records["task_id"]) == [pair["task_id"] for pair in make_pairs(3)[::2]]
    assert custom_exporter.card_text in (tmp_path / "out" / "README.md").read_text()
    assert json.loads((tmp_path / "out" / "left_out.json").read_text())[0]["cause"] == "odd_row"


def test_api_lists_and_uses_custom_exporter(custom_exporter, client):
    schema = client.get("/openapi.json").json()["components"]["schemas"]["ExportRequest"]
    assert schema["properties"]["format"]["enum"][-1] == "task-ids"
    response = client.post("/api/datasets/set/exports", json={"format": "unknown"})
    assert response.is_client_error and "task-ids" in response.text
    assert client.post("/api/datasets/set/exports/preview", json={"format": "task-ids"}).json()["rows"] == 2
    export = wait_for_export(client, client.post("/api/datasets/set/exports", json={"format": "task-ids"}).json()["id"])
    assert (export["state"], export["records"]) == ("done", {"train": 2})


def test_page_lists_and_uses_custom_exporter(custom_exporter, client):
    assert f"task-ids: {custom_exporter.description}</option>" in client.get("/datasets/set/export").text
    assert "its row index is odd" in client.post("/datasets/set/export/preview", data={"format": "task-ids"}).text
    assert client.post("/datasets/set/export", data={"format": "task-ids"}).is_success
    wait_for_export(client, 1)
    assert "Records in task-ids: 2 in train." in client.get("/exports").text


def test_module_in_exporters_package_is_discovered(exporter_path):
    script = f"""
import {exporters.__name__} as package
package.__path__.append({str(exporter_path.parent)!r})
exec(open(package.__file__).read(), vars(package))
print(*package.EXPORTERS)
"""
    assert "task-ids" in run_python(script).split()


def test_duplicate_exporter_name_is_rejected():
    with pytest.raises(ValueError, match="name='pairs' is already registered"):
        register_exporter(type("Duplicate", (EXPORTERS["pairs"],), {}))


def test_export_help_imports_no_data_library():
    call = "pairsift.cli.app(['export', '--help'], standalone_mode=False)"
    output = run_python(f"import sys, pairsift.cli; {call}; print(*sys.modules)").split()
    assert "trl-kto" in output and not {"pyarrow", "polars", "sqlalchemy", "numpy"} & set(output)


@pytest.mark.parametrize("name", list(EXPORTERS))
def test_exporter_and_its_causes_are_documented(name):
    text = (DOCS_DIRECTORY / "trainers.md").read_text(encoding="utf-8")
    assert {name, *EXPORTERS[name].causes} <= set(re.findall(r"^\| `([\w-]+)`", text, re.MULTILINE))
