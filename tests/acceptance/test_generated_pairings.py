"""Pairing the generated stand-in pools and rollouts, against the generator's expected counts."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[3] / "shared"
GENERATOR = SHARED / "tools" / "make_dataset.py"
# The full-size sets add a minute, so they are opt-in.
USE_FULL_SETS = bool(os.environ.get("PAIRSIFT_TEST_WHOLE_SETS"))
STUDENT = "Qwen/Qwen3-VL-4B-Instruct"

pytestmark = pytest.mark.skipif(not GENERATOR.exists(), reason="needs the generator of stand-in sets")


def generate_dataset(kind, layout, directory):
    size = [] if USE_FULL_SETS else ["--tasks", "8"]
    command = [sys.executable, GENERATOR, kind, directory, "--layout", layout, "--tiny-screens", *size]
    subprocess.run(command, check=True, capture_output=True)
    return json.loads(directory.with_suffix(".expected.json").read_text())


def test_pool_and_rollouts_yield_the_published_pairs(run_cli, tmp_path):
    expected = generate_dataset("liteos", "pool", tmp_path / "pool")
    generate_dataset("liteos", "rollouts", tmp_path / "raw")
    card = generate_dataset("liteos", "pairs", tmp_path / "card")["audit"]
    assert run_cli("import", tmp_path / "pool").status == 0
    options = "--system-prompt", tmp_path / "raw.system.txt", "--tokenizer", SHARED / "data" / "qwen3-vl-tokenizer"
    assert run_cli("import", tmp_path / "raw", *options, "--json").json[0]["skipped"] == []
    # Unchanged means equal prompts, responses, tokens, statuses, screenshots and metadata.
    assert run_cli("compare", "pool", "raw", "--json").json["unchanged"] == expected["runs"]

    for name in ("pool", "raw"):
        summary = run_cli("pair", f"{name}-pairs", "--dataset", name, "--rejected-model", STUDENT, "--json").json
        assert (summary["pairs"], summary["tasks"]) == ((382, 109) if USE_FULL_SETS else (card["pairs"], card["tasks"]))
        assert {gate["tag"]: gate["runs"] for gate in summary["gates"]} == expected["planted_tags"]
        pairs = run_cli("list", "--dataset", f"{name}-pairs", "--json").json
        assert len({pair["identity"] for pair in pairs}) == summary["pairs"]
        rejected = {pair["rejected"]["identity"]: pair["rejected"]["tags"] for pair in pairs}
        assert Counter(tag for tags in rejected.values() for tag in tags) == expected["planted_tags"]
    assert run_cli("compare", "pool-pairs", "raw-pairs", "--json").json["unchanged"] == summary["pairs"]


@pytest.mark.parametrize("kind", ["mobilegym", "mobileworld"])
def test_pairing_a_pool_yields_no_duplicates_or_instruction_mismatches(kind, run_cli, tmp_path):
    expected = generate_dataset(kind, "pool", tmp_path / kind)
    assert run_cli("import", tmp_path / kind, "--json").json[0]["malformed"] == 0
    summary = run_cli("pair", "new", "--json").json
    assert summary["distinct_runs"] == expected["distinct_runs"]
    audit = run_cli("audit", "--dataset", "new", "--json").json
    assert (audit["pairs"], audit["duplicate_pairs"], audit["instruction_mismatch"]) == (summary["pairs"], 0, 0)
    assert run_cli("export", tmp_path / "out", "--dataset", "new").status == 0
    assert run_cli("verify", tmp_path / "out", "--json").json["rows"] == summary["pairs"] > 0
