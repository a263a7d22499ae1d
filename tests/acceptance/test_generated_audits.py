"""The audit against the expected values that the dataset generator writes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

GENERATOR = Path(__file__).parents[3] / "shared" / "tools" / "make_dataset.py"
# Full-size datasets add a minute to the suite.
SIZE_OPTIONS = [] if os.environ.get("PAIRSIFT_TEST_WHOLE_SETS") else ["--tasks", "12"]

pytestmark = pytest.mark.skipif(not GENERATOR.exists(), reason="needs the dataset generator")


@pytest.mark.parametrize(("kind", "seed"), [("mobilegym", 1), ("liteos", 2), ("mobileworld", 0)])
def test_audit_and_signals_match_generator_output(kind, seed, import_dataset, run_cli, tmp_path):
    command = [sys.executable, GENERATOR, kind, tmp_path / kind, "--tiny-screens", "--seed", str(seed), *SIZE_OPTIONS]
    subprocess.run(command, check=True, capture_output=True)
    expected = json.loads((tmp_path / f"{kind}.expected.json").read_text())
    import_dataset(tmp_path / kind)

    audit = run_cli("audit", "--json").json

    assert {key: audit[key] for key in expected["audit"]} == expected["audit"]
    for name, rows in expected["rows"].items():
        assert [pair["row"] for pair in run_cli("list", "--where", f"signal:{name}", "--json").json] == rows
