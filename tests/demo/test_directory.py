import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import yaml

from pairsift.core.rollouts.context_window import PastStep, build_step_context
from pairsift.demo.scenarios.rows import build_demo_pairs
from pairsift.demo.simulator import simulate_trajectory
from pairsift.formats.arrow.schema import PAIR_SCHEMA

Row = dict[str, Any]


def read_files(directory: Path) -> dict[Path, bytes]:
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_demo_is_a_pair_dataset_tagged_as_synthetic(demo_output_directory: Path, demo_records: list[Row]) -> None:
    _, front_matter, text = (demo_output_directory / "README.md").read_text().split("---\n")
    card = yaml.safe_load(front_matter)
    manifest = json.loads((demo_output_directory / "pairs.json").read_text())

    assert pq.read_schema(demo_output_directory / "train-00000-of-00001.parquet") == PAIR_SCHEMA
    assert len(demo_records) == 24
    assert [entry["task_id"] for entry in manifest] == [row["task_id"] for row in demo_records]
    assert card["license"] == "cc0-1.0"
    assert "synthetic" in card["tags"]
    assert "This dataset is synthetic." in text


def test_rows_are_valid_and_some_have_a_final_screenshot(demo_records: list[Row]) -> None:
    unused_images = set()
    for row in demo_records:
        assert row["margin"] == row["pos_return"] - row["neg_return"] > 0.5
        for step in row["steps"]:
            assert step["prompt"].count("<|image_pad|>") == len(step["image_indices"]) <= 4
            assert step["prompt"].endswith("<|im_start|>assistant\n")
            assert step["response"].endswith("<|im_end|>\n")
        image_indices = [step["image_indices"][-1] for step in row["steps"]]
        chosen, rejected = image_indices[: row["n_chosen_steps"]], image_indices[row["n_chosen_steps"] :]
        assert chosen == list(range(len(chosen)))
        assert rejected == list(range(rejected[0], rejected[0] + len(rejected)))
        unused_images |= {rejected[0] - len(chosen), len(row["processed_images"]) - 1 - rejected[-1]}

    assert unused_images == {0, 1}


def test_prompt_format_depends_on_the_device(demo_records: list[Row]) -> None:
    for row in demo_records:
        on_desktop = row["task_id"].startswith("perturb_osworld_")
        assert ("<tool_response>" in row["steps"][1]["prompt"]) == on_desktop
        assert ("dims" if on_desktop else "platform") in json.loads(row["chosen_metadata"])


def test_output_is_deterministic_and_does_not_import_transformers(demo_output_directory: Path, tmp_path: Path) -> None:
    script = (
        "import pathlib, sys; from pairsift.demo import write_demo; write_demo(pathlib.Path(sys.argv[1]));"
        "assert 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, env={**os.environ, "PYTHONHASHSEED": "7"})

    assert read_files(tmp_path) == read_files(demo_output_directory)


def test_transformers_reproduces_the_tokens_and_the_prompts(
    demo_output_directory: Path, demo_records: list[Row]
) -> None:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(demo_output_directory / "tokenizer")

    assert len(tokenizer.encode("<|im_start|><|vision_start|><|image_pad|><|vision_end|><|im_end|>")) == 5
    for pair, row in zip(build_demo_pairs(), demo_records, strict=True):
        for step in row["steps"]:
            assert tokenizer.encode(step["response"], add_special_tokens=False) == step["response_tokens"]
            assert tokenizer.decode(step["response_tokens"]) == step["response"]
        task = pair.rejected.task
        turns = [PastStep(step.response, step.action_text) for step in simulate_trajectory(pair.rejected).steps[:-1]]
        context = build_step_context(
            task.device.system_prompt, task.instruction, turns, prompt_format=task.device.prompt_format
        )
        prompt = tokenizer.apply_chat_template(context.messages, tokenize=False, add_generation_prompt=True)
        assert prompt == row["steps"][-1]["prompt"]
