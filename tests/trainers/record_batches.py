"""Runs exports' cards with a trainer, in the trainer's environment, and records the sequences that it trains on.

Usage: python record_batches.py MODEL_DIRECTORY EXPORT... Each result goes to batches.json beside its export.
"""

import json
import re
import sys
from contextlib import chdir, suppress
from pathlib import Path

import transformers
import yaml

model_directory, *export_directories = sys.argv[1:]
OUTPUT_PATH = Path("../batches.json")
# Longer sequences are only collated: their logits take gigabytes.
MAX_TRAINED_LENGTH = 500
original_train = transformers.Trainer.train
# The only settings that differ from the export's: one optimizer step, on a CPU.
CPU_SETTINGS = {"max_steps": 1, "gradient_accumulation_steps": 1, "use_cpu": True, "bf16": False, "report_to": "none"}


class RecordingFinished(BaseException):
    pass


def list_sequences(batch):
    """Return each sequence's tokens, and those with a loss, without padding."""
    prefix = "" if "input_ids" in batch else "completion_"
    ids, is_attended = batch[f"{prefix}input_ids"], batch[f"{prefix}attention_mask"].bool()
    has_loss = batch["labels"] != -100 if "labels" in batch else batch["completion_mask"].bool()
    return [
        {"tokens": tokens[attended].tolist(), "response": tokens[attended & loss].tolist()}
        for tokens, attended, loss in zip(ids, is_attended, has_loss, strict=True)
    ]


def record_batches(trainer, *arguments, **options):
    loaders = [trainer.get_train_dataloader(), *([trainer.get_eval_dataloader()] if trainer.eval_dataset else [])]
    result = {"sequences": [], "grids": [], "labels": []}
    for batch in (batch for loader in loaders for batch in loader):
        result["sequences"] += list_sequences(batch)
        result["grids"] += batch["image_grid_thw"].tolist() if "image_grid_thw" in batch else []
        result["labels"] += map(bool, batch.get("label", []))
    if max(len(sequence["tokens"]) for sequence in result["sequences"]) <= MAX_TRAINED_LENGTH:
        result["loss"] = original_train(trainer, *arguments, **options).training_loss
    OUTPUT_PATH.write_text(json.dumps(result))
    raise RecordingFinished


def run_card():
    language, code = re.search(r"```(\w+)\n(.*?)```", Path("README.md").read_text(), re.DOTALL).groups()
    if language == "python":
        code = code.replace("path/or/id/of/this/dataset", str(Path.cwd())).replace(
            "Qwen/Qwen3-VL-4B-Instruct", model_directory
        )
        exec(code.replace("max_length=None", f"max_length=None, **{CPU_SETTINGS}"), {"__name__": "__main__"})
        return
    program, _, config_name = code.splitlines()[-1].split()
    config = yaml.safe_load(Path(config_name).read_text()) | CPU_SETTINGS
    config_path = OUTPUT_PATH.with_suffix(".yaml")
    if program == "swift":
        from swift.cli.main import parse_yaml_args
        from swift.pipelines import rlhf_main

        config_path.write_text(yaml.safe_dump(config | {"model": model_directory, "torch_dtype": "float32"}))
        parse_yaml_args(arguments := [str(config_path)])
        rlhf_main(arguments)
    else:
        from llamafactory.train.tuner import run_exp

        config_path.write_text(yaml.safe_dump(config | {"model_name_or_path": model_directory}))
        sys.argv[1:] = [str(config_path)]
        run_exp()


transformers.Trainer.train = record_batches
for directory in export_directories:
    with chdir(directory), suppress(RecordingFinished):
        run_card()
