import json
import math
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from support import data
from support.tiny_model import NaiveScorer


def load_weights(directory):
    return torch.cat([tensor.flatten() for _, tensor in sorted(load_file(directory / "model.safetensors").items())])


@pytest.mark.parametrize("how", [("--lora", 4, "--learning-rate", 3e-3), ("--learning-rate", 3e-4, "--no-recompute")])
def test_loss_decreases_from_ln_2_and_score_reads_the_checkpoint(
    run_cli, import_dataset, rows, tiny_model, tmp_path, how
):
    row, output_directory = rows[0], tmp_path / "trained"
    source = data.write_pairs(tmp_path / "one.parquet", [row])
    result = run_cli(
        "train",
        source,
        "--model",
        tiny_model,
        "--out",
        output_directory,
        "--epochs",
        2,
        "--save-every",
        1,
        *how,
        "--json",
    )
    first, second = log = result.json["log"]
    assert [json.loads(line) for line in (output_directory / "log.jsonl").read_text().splitlines()] == log
    assert (first["loss"], first["margin"], first["early_end_shift"]) == (pytest.approx(math.log(2)), 0, 0)
    assert second["loss"] < first["loss"] and second["accuracy"] == 1 and second["early_end_shift"] != 0
    assert not (output_directory / ".screenshots").exists()

    chosen = row["steps"][: row["n_chosen_steps"]]
    ends_halfway = chosen[(len(chosen) - 1) // 2] | {"response_tokens": chosen[-1]["response_tokens"]}
    assert first["early_end_logp"] == pytest.approx(
        NaiveScorer(tiny_model).score_step(row, ends_halfway).item(), rel=1e-4
    )

    import_dataset(source)
    (midway,) = run_cli("score", "--model", output_directory / "update-1", "--reference", tiny_model, "--json").json
    (last,) = run_cli("score", "--model", output_directory, "--reference", tiny_model, "--json").json
    assert midway["reward_margin"] == pytest.approx(second["margin"], rel=1e-3)
    assert last["reward_margin"] > midway["reward_margin"]
    assert "is not empty" in run_cli("train", source, "--model", tiny_model, "--out", output_directory).error_line


def test_adapter_training_continues_on_its_base_model(run_cli, rows, tiny_model, tmp_path):
    train = "train", data.write_pairs(tmp_path / "one.parquet", rows[:1]), "--dtype", "bfloat16", "--json", "--model"
    first, second = tmp_path / "first", tmp_path / "second"
    assert run_cli(*train, tiny_model, "--out", first, "--lora", 2).status == 0
    assert "is an adapter already" in run_cli(*train, first, "--out", second, "--lora", 2).error_line
    (entry,) = run_cli(*train, first, "--out", second).json["log"]
    assert entry["margin"] == 0 and entry["gradient_norm"] > 0
    assert json.loads((second / "adapter_config.json").read_text())["base_model_name_or_path"] == str(tiny_model)
    (second / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(tmp_path / "moved")}))
    assert "set base_model_name_or_path" in run_cli(*train, second, "--out", tmp_path / "third").error_line


def test_validation_schedule_and_tracker(run_cli, import_dataset, rows, tiny_model, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    source, output_directory = tmp_path / "source", tmp_path / "trained"
    source.mkdir()
    data.write_pairs(source / "train.parquet", rows[:1])
    validation = data.write_pairs(source / "validation.parquet", rows[1:2])
    train = "train", source, "--model", tiny_model, "--out", output_directory, "--learning-rate", 1e-3, "--epochs", 4
    assert "tracker abacus is not installed" in run_cli(*train, "--log-with", "abacus").error_line
    assert "requires a validation split" in run_cli("train", validation, *train[2:], "--eval-every", 1).error_line
    options = "--warmup", 0.5, "--decay", "linear", "--eval-every", 3, "--sft-weight", 0.5, "--log-with", "tensorboard"
    log = run_cli(*train, *options, "--json").json["log"]
    assert [entry["learning_rate"] for entry in log] == [5e-4, 1e-3, 1e-3, 5e-4]
    assert [entry["update"] for entry in log if "validation_loss" in entry] == [3, 4]
    assert log[-1]["sft_loss"] < log[0]["sft_loss"]

    import_dataset(validation)
    (record,) = run_cli("score", "--model", output_directory, "--reference", tiny_model, "--json").json
    assert log[-1]["validation_margin"] == pytest.approx(record["reward_margin"], rel=1e-3, abs=1e-3)
    events = EventAccumulator(str(output_directory / "pairsift")).Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx([entry["loss"] for entry in log])


def test_runs_without_tokens_are_rejected_with_the_next_step(run_cli, tiny_model, tmp_path):
    run = {"task_id": "a", "instruction": "Wait.", "return": 1, "steps": [{"text": "Done."}]}
    (tmp_path / "runs.jsonl").write_text(json.dumps(run))
    result = run_cli("train", tmp_path / "runs.jsonl", "--model", tiny_model, "--out", tmp_path / "trained")
    assert "pairsift export --system-prompt" in result.error_line and not (tmp_path / "trained").exists()


def test_the_loop_in_the_docs_runs(rows, tiny_model, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "training.md").read_text()
    names = {"MODEL": tiny_model, "EXPORT": data.write_pairs(tmp_path / "one.parquet", rows[:1])}
    exec(page.partition("```python")[2].partition("```")[0], names)
    assert [scores.dpo_loss for scores in names["scores"]] == [pytest.approx(math.log(2))]
    assert not names["model"].lm_head.weight.cpu().equal(NaiveScorer(tiny_model).model.lm_head.weight)


def test_updates_are_independent_of_process_count(run_cli, source, rows, tiny_model, tmp_path):
    # The first update's pairs differ in length, and the second leaves one process without a pair.
    assert len({len(row["steps"]) for row in rows}) == 3
    train = ["train", source, "--model", tiny_model, "--batch-size", 2, "--learning-rate", 1e-4, "--json", "--out"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    programs = Path(sys.executable).parent
    launch = [programs / "accelerate", "launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", port]
    command = [*launch, "--no_python", programs / "pairsift", *train, tmp_path / "two"]
    on_cpus = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    launched = subprocess.run(list(map(str, command)), env=on_cpus, capture_output=True, text=True, timeout=300)
    assert launched.returncode == 0, launched.stderr
    assert "nanobind: leaked" not in launched.stderr

    log = [json.loads(line) for line in (tmp_path / "two" / "log.jsonl").read_text().splitlines()]
    assert log == [pytest.approx(entry, rel=1e-3, abs=1e-3) for entry in run_cli(*train, tmp_path / "one").json["log"]]
    single_process_delta, multi_process_delta = (
        load_weights(tmp_path / name) - load_weights(tiny_model) for name in ("one", "two")
    )
    assert (single_process_delta - multi_process_delta).norm() < 0.01 * single_process_delta.norm()
