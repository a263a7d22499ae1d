"""Each export's card, run with the trainer's own loader and collator. `make test-trainers` sets the environment."""

import json
import math
import os
import runpy
import subprocess
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

from support import data

# One virtual environment per trainer, named as in `TRAINERS`.
ENVIRONMENTS = os.environ.get("PAIRSIFT_TRAINERS")
TOKENIZER = os.environ.get("PAIRSIFT_QWEN_TOKENIZER", "Qwen/Qwen3-VL-4B-Instruct")
TRAINERS = {"sharegpt": "llamafactory", "swift": "ms-swift", "trl-dpo": "trl", "trl-kto": "trl", "pool": "trl"}
FULL_SIZE_KINDS = ("phone", "desktop")
KINDS = ("small", "text", *FULL_SIZE_KINDS)
IMAGE_PAD, PATCH_SIZE = "<|image_pad|>", 16

pytestmark = [pytest.mark.skipif(not ENVIRONMENTS, reason="run make test-trainers"), pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    from support.tiny_model import write_tiny_model

    # ms-swift detects the model type from the directory name. The image limit is the real model's.
    return write_tiny_model(tmp_path_factory.mktemp("model") / "Qwen3-VL-4B-Instruct", TOKENIZER, image_tokens=16384)


def create_source(kind, directory):
    if kind in FULL_SIZE_KINDS:
        runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/generator.py"))["generate_dataset"](
            directory, kind, 6
        )
        return directory
    size = (90, 200) if kind == "small" else None
    history = [data.make_tool_call("type", "Type it.", text="闹钟 🙂\n"), "<think>\nWait.\n</think>\n\nAction: None."]
    chosen = data.make_trajectory(*history, data.make_tap(1, 1), size=size)
    rejected = data.make_trajectory(*history, data.make_tap(900, 900), size=size, score=0.0)
    return [
        data.make_pair(chosen, rejected),
        *(
            data.make_pair(
                data.make_trajectory(data.make_tap(index, 1), size=size),
                data.make_trajectory(data.make_tap(index, 900), size=size, score=0.0),
                task=f"app.Task{index}",
            )
            for index in range(3)
        ),
    ]


def list_expected_steps(records):
    """Return the prompt, response and PNG files of each step in `records` of trl-dpo, trl-kto or pool."""
    steps = []
    for record in records:
        for step in record.get("steps", ()):
            images = [record["processed_images"][index] for index in step["image_indices"]]
            steps.append((step["prompt"], step["response"], images))
        images = [image["bytes"] for image in record.get("images", ())]
        steps += [
            (record["prompt"], record[key], images) for key in ("chosen", "rejected", "completion") if key in record
        ]
    return steps


def compute_grid(png):
    """Return the patch grid of the model's own processor: each side is rounded to a multiple of two patches."""
    width, height = Image.open(BytesIO(png)).size
    return [1, *(2 * round(side / (2 * PATCH_SIZE)) for side in (height, width))]


@pytest.mark.parametrize("format_name", TRAINERS)
def test_trainer_receives_the_exported_tokens(import_dataset, run_cli, tmp_path, model_directory, format_name):
    """One process takes all of `KINDS`, because importing a trainer takes most of the time."""
    from transformers import AutoTokenizer

    is_chat = format_name in ("sharegpt", "swift")
    for kind in KINDS:
        import_dataset(create_source(kind, tmp_path / kind / "source"), kind)
        options = ["--dataset", kind, "--context", "chosen"] + ["--validation", 0.3] * is_chat
        options += ["--where", "row:0"] * (format_name in ("trl-kto", "pool") and kind in FULL_SIZE_KINDS)
        for name, directory in ((format_name, "export"), ("trl-dpo" if is_chat else format_name, "expected")):
            assert run_cli("export", tmp_path / kind / directory, "--format", name, *options).status == 0
    python = Path(ENVIRONMENTS).absolute() / TRAINERS[format_name] / "bin/python"
    command = [python, Path(__file__).with_name("record_batches.py"), model_directory]
    environment = os.environ | {"HF_HOME": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    subprocess.run(command + [tmp_path / kind / "export" for kind in KINDS], env=environment, check=True)
    tokenizer = AutoTokenizer.from_pretrained(model_directory)
    for kind in KINDS:
        result = json.loads((tmp_path / kind / "batches.json").read_text())
        # TRL's text path takes a response without its last newline.
        ending = "\n" if is_chat or kind != "text" else ""
        check_batches(result, data.read_export(tmp_path / kind / "expected"), tokenizer, ending)
        assert kind in FULL_SIZE_KINDS or result["loss"] > 0


def check_batches(result, records, tokenizer, ending):
    expected_sequences, expected_grids = [], []
    for prompt, response, images in list_expected_steps(records):
        grids = list(map(compute_grid, images))
        pads = [IMAGE_PAD * (math.prod(grid) // 4) for grid in grids]
        prompt = "".join(text + pad for text, pad in zip(prompt.split(IMAGE_PAD), [*pads, ""], strict=True))
        response_tokens = tokenizer.encode(response.removesuffix("\n") + ending)
        expected_sequences.append((tokenizer.encode(prompt) + response_tokens, response_tokens))
        expected_grids += grids
    sequences = [(sequence["tokens"], sequence["response"]) for sequence in result["sequences"]]
    assert len(sequences) == len(expected_sequences) > 2
    for actual, expected in zip(sorted(sequences), sorted(expected_sequences), strict=True):
        assert list(map(tokenizer.decode, actual)) == list(map(tokenizer.decode, expected)) and actual == expected
    # LLaMA-Factory adds a dummy image to a batch without one, outside the attention mask.
    assert not expected_grids or sorted(result["grids"]) == sorted(expected_grids)
    assert sorted(result["labels"]) == sorted(record["label"] for record in records if "label" in record)
