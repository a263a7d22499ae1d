"""Retokenized exports, scored and trained on with real weights. They download 800 MB and take minutes on a CPU:

PAIRSIFT_REAL_MODELS=1 pytest -s tests/acceptance/test_real_weights.py
"""

import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import data

pytestmark = pytest.mark.skipif(not os.environ.get("PAIRSIFT_REAL_MODELS"), reason="set PAIRSIFT_REAL_MODELS=1")

VISION, TEXT = "HuggingFaceTB/SmolVLM-256M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"
GENERATOR = Path(__file__).parents[3] / "shared" / "tools" / "make_dataset.py"


@pytest.fixture
def retokenize_source(run_cli, import_dataset, tmp_path):
    """Export a source's shortest pairs with a model's tokenizer, and replace the dataset with that export."""

    def retokenize_source(source, model, pair_count):
        import_dataset(source)
        pairs = run_cli("list", "--where", "is:exported", "--json").json
        pairs.sort(key=lambda pair: pair["chosen"]["steps"] + pair["rejected"]["steps"])
        shortest = "row:" + ",".join(str(pair["row"]) for pair in pairs[:pair_count])
        assert run_cli("export", tmp_path / "export", "--where", shortest, "--tokenizer", model, "--json").json
        assert import_dataset(tmp_path / "export").rows == pair_count
        return tmp_path / "export"

    return retokenize_source


@pytest.mark.skipif(not GENERATOR.exists(), reason="needs the generator of stand-in sets")
def test_smollm2_learns_mobileworld_pairs(run_cli, retokenize_source, tmp_path):
    subprocess.run([sys.executable, GENERATOR, "mobileworld", tmp_path / "source"], check=True, capture_output=True)
    export, output_directory = retokenize_source(tmp_path / "source", TEXT, 3), tmp_path / "adapter"
    options = "--lora", 8, "--learning-rate", 1e-4, "--no-recompute", "--json"
    (entry,) = run_cli("train", export, "--model", TEXT, "--out", output_directory, *options).json["log"]
    after = run_cli("score", "--model", output_directory, "--reference", TEXT, "--json").json
    print(entry, [record["dpo_loss"] for record in after])
    assert entry["loss"] == pytest.approx(math.log(2))
    assert entry["chosen_logp"] == pytest.approx(sum(record["chosen_reference_logp"] for record in after) / 3, rel=1e-4)
    assert sum(record["dpo_loss"] for record in after) / 3 < entry["loss"]
    assert json.loads((output_directory / "adapter_config.json").read_text())["base_model_name_or_path"] == TEXT


def test_smolvlm_scores_match_the_naive_implementation(run_cli, retokenize_source, demo_directory, tmp_path):
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    from pairsift.training import open_checkpoint
    from support.tiny_model import NaiveScorer

    export, original_directory = retokenize_source(demo_directory, VISION, 2), open_checkpoint(VISION).directory
    # One tile per screenshot, instead of the default nine or more, limits the runtime to minutes.
    directory = shutil.copytree(original_directory, tmp_path / "untiled")
    settings = directory / "preprocessor_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"do_image_splitting": False}))
    records = run_cli("score", "--model", directory, "--device", "cpu", "--json").json
    print([(record["chosen_logp"], record["rejected_logp"]) for record in records])

    model = AutoModelForImageTextToText.from_pretrained(directory, dtype=torch.float32)
    naive, row = NaiveScorer(directory, model, AutoProcessor.from_pretrained(directory)), data.read_export(export)[0]
    with torch.no_grad():
        expected = naive.score_step(row, row["steps"][row["n_chosen_steps"] + 1]).item()
    assert records[0]["rejected_step_logps"][1] == pytest.approx(expected, rel=1e-4)
    # Far above chance, which is -10.8 a token.
    assert expected > -4 * len(row["steps"][row["n_chosen_steps"] + 1]["response_tokens"])
