"""docs/python.md, and the API's agreement with the command line."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pairsift
from pairsift.core.pairing.rules import Rules
from pairsift.python_api.imports import ImportArguments
from pairsift.python_api.workspace import PairingArguments
from pairsift.services.exports.request import ExportRequest
from support import data

MANUAL = (Path(__file__).parents[2] / "docs" / "python.md").read_text()


def test_the_examples_run_once_as_a_script_without_a_main_guard(sources):
    header = "import sys, pairsift\nprint('started', 'polars' in sys.modules, flush=True)\n"
    (sources / "script.py").write_text(header + "\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)))
    result = subprocess.run([sys.executable, "script.py"], cwd=sources, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert re.findall("started .*", result.stdout) == ["started False"]
    exported_tasks = [pair["task_id"] for pair in data.read_export(sources / "curated")]
    assert exported_tasks == [pair["task_id"] for pair in data.make_pairs(7)]


def test_every_public_name_is_documented():
    classes = pairsift.Workspace, pairsift.Dataset, pairsift.Decision, pairsift.Pair, pairsift.Run, pairsift.Step
    names = {*pairsift.__all__, *ImportArguments.__annotations__, *PairingArguments.__annotations__}
    names |= {name for cls in classes for name in (*dir(cls), *cls.__annotations__) if not name.startswith("_")}
    assert [name for name in names if not re.search(rf"\b{name}\b", MANUAL)] == []


def test_pairing_and_export_take_every_option():
    assert set(PairingArguments.__annotations__) == set(Rules.model_fields)
    assert set(ExportRequest.model_fields) <= set(inspect.signature(pairsift.Dataset.export_to).parameters)
