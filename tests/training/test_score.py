import copy
import json
import math
import shutil
import subprocess
import sys
from itertools import islice

import pytest
from sqlmodel import select

from pairsift.store.cleanup import delete_orphaned_data
from pairsift.store.datasets import mark_dataset_removed
from pairsift.store.models.scores import PairScore, Scoring, StepScore
from pairsift.training import scorer
from support import data
from support.tiny_model import NaiveScorer

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from pairsift.cli import main; main()"


def run_without_torch(*arguments):
    return subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments)], capture_output=True, text=True)


def list_scored_rows(run_cli, where="is:scored"):
    return [record["row"] for record in run_cli("list", "--where", where, "--json").json]


def test_scores_margin_and_loss_agree_with_the_naive_version(run_cli, import_dataset, rows, tiny_model, other_model):
    import_dataset(rows)
    (record,) = run_cli(
        "score", "--model", other_model, "--reference", tiny_model, "--beta", 0.05, "--where", "row:1", "--json"
    ).json
    policy, reference = NaiveScorer(other_model), NaiveScorer(tiny_model)
    assert record["row"] == 1
    assert [record["chosen_logp"], record["rejected_logp"]] == pytest.approx(policy.score_sides(rows[1]), rel=1e-4)
    assert record["rejected_step_logps"] == pytest.approx(policy.score_steps(rows[1])[1].tolist(), rel=1e-4)
    loss = policy.compute_loss(rows[1], reference, 0.05).item()
    assert record["dpo_loss"] == pytest.approx(loss, rel=1e-3)
    assert record["correct"] == (loss < math.log(2))
    assert list_scored_rows(run_cli) == [1]


def test_duplicate_steps_are_scored_once(run_cli, import_dataset, rows, tiny_model, other_model, forward_passes):
    import_dataset([rows[0], rows[0], rows[0] | {"margin": None}])
    result = run_cli("score", "--model", tiny_model, "--reference", tiny_model, "--json")
    assert "1 malformed row left unscored" in result.err
    assert [record["dpo_loss"] for record in result.json] == [math.log(2)] * 2
    steps = result.json[0]["chosen_step_logps"] + result.json[0]["rejected_step_logps"]
    assert len(set(steps)) < len(steps) == len(rows[0]["steps"])
    token_count = sum(forward_passes)
    run_cli("score", "--model", other_model, "--where", "row:0")
    assert sum(forward_passes) == 2 * token_count
    assert "loss 0.6931, accuracy 0.0%" in run_cli("score", "--model", tiny_model, "--reference", tiny_model).out


def test_interrupted_scoring_resumes(run_cli, import_dataset, rows, tiny_model, monkeypatch):
    import_dataset(rows[:1])
    score_steps = scorer.Scorer.score_steps

    def interrupt_after_two_steps(*arguments):
        yield from islice(score_steps(*arguments), 2)
        raise KeyboardInterrupt

    monkeypatch.setattr(scorer.Scorer, "score_steps", interrupt_after_two_steps)
    assert run_cli("score", "--model", tiny_model).status != 0
    assert list_scored_rows(run_cli) == []
    monkeypatch.setattr(scorer.Scorer, "score_steps", score_steps)
    # Of the 5 steps, one is on both sides.
    assert "2 steps computed now" in run_cli("score", "--model", tiny_model).out


def test_changed_weights_change_the_model_fingerprint(run_cli, import_dataset, rows, tiny_model, other_model, tmp_path):
    import_dataset(rows[:2])
    directory = shutil.copytree(tiny_model, tmp_path / "latest")
    before = run_cli("score", "--model", directory, "--json").json
    shutil.copy(other_model / "model.safetensors", directory)
    (after,) = run_cli("score", "--model", directory, "--where", "row:0", "--json").json
    assert after["chosen_logp"] != before[0]["chosen_logp"]
    assert list_scored_rows(run_cli) == [0]


def test_scores_survive_a_reimport_and_are_deleted_with_the_dataset(
    run_cli, import_dataset, workspace, rows, tiny_model
):
    import_dataset(rows)
    before = run_cli("score", "--model", tiny_model, "--json").json
    repainted = copy.deepcopy(rows[1])
    repainted["processed_images"][0] = data.make_png(1)
    dataset = import_dataset([rows[2], repainted, rows[0]])
    chosen_logps = [record["scores"] and record["scores"]["chosen_logp"] for record in run_cli("list", "--json").json]
    assert chosen_logps == [before[2]["chosen_logp"], None, before[0]["chosen_logp"]]
    mark_dataset_removed(workspace, dataset)
    delete_orphaned_data(workspace)
    with workspace.open_read_session() as session:
        assert [session.exec(select(table)).all() for table in (Scoring, StepScore, PairScore)] == [[], [], []]


def test_a_score_file_is_read_into_another_workspace_without_torch(
    run_cli, import_dataset, rows, tiny_model, other_model, tmp_path
):
    file, workspace_options = tmp_path / "scores.parquet", ("--workspace", tmp_path / "elsewhere")
    import_dataset(rows[:1])
    (written,) = run_cli("score", "--model", other_model, "--reference", tiny_model, "--out", file, "--json").json
    assert str(tiny_model.parent).encode() not in file.read_bytes()
    run_cli("import", data.write_pairs(tmp_path / "all.parquet", [data.make_pair(), rows[0]]), *workspace_options)
    assert json.loads(run_without_torch("score", "--read", file, *workspace_options, "--json").stdout) == [
        written | {"row": 1}
    ]
    (error_line,) = run_without_torch("score", "--model", tiny_model, *workspace_options).stderr.splitlines()
    assert "pip install 'pairsift[train]'" in error_line

    import_dataset([data.make_pair()])
    assert "scores no pair of set" in run_cli("score", "--read", file).error_line
    file.write_bytes(file.read_bytes()[:-20])
    assert "not a score file, or is damaged" in run_cli("score", "--read", file).error_line


def test_score_validates_stored_prompt_tokens(run_cli, import_dataset, tiny_model):
    row, naive = (
        data.make_pair(data.make_trajectory(data.DONE, size=None), data.make_trajectory("No.", size=None, score=0.0)),
        NaiveScorer(tiny_model),
    )
    encode = naive.processor.tokenizer.encode
    for step in row["steps"]:
        step["response_tokens"] = encode(step["response"])
    import_dataset([row])
    assert "does not give the stored prompt tokens" in run_cli("score", "--model", tiny_model).error_line
    for step in row["steps"]:
        step["prompt_tokens"] = encode(step["prompt"])
    import_dataset([row])
    (record,) = run_cli("score", "--model", tiny_model, "--json").json
    assert [record["chosen_logp"], record["rejected_logp"]] == pytest.approx(naive.score_sides(row), rel=1e-4)


def test_invalid_options_are_rejected_before_scoring(
    run_cli, import_dataset, rows, tiny_model, source, tmp_path, forward_passes
):
    import_dataset([rows[0], data.make_pair()])
    damaged, deeper, short = (shutil.copytree(tiny_model, tmp_path / name) for name in ("damaged", "deeper", "short"))
    (damaged / "model.safetensors").write_bytes(b"truncated")
    for directory, change in ((deeper, {"num_hidden_layers": 3}), (short, {"max_position_embeddings": 50})):
        config = json.loads((directory / "config.json").read_text())
        config["text_config"] |= change
        (directory / "config.json").write_text(json.dumps(config))
    for arguments, expected in {
        (): "Pass --model",
        ("--model", tiny_model): "start does not fit row 1, chosen step 1: its tokenizer",
        ("--model", tmp_path / "absent"): "is not a directory",
        ("--model", tmp_path): "holds no safetensors weights",
        ("--model", damaged, "--where", "row:0"): "could not be loaded",
        ("--model", deeper, "--where", "row:0"): "it has no weights for",
        ("--model", short, "--where", "row:0"): "the context of short is 50",
        ("--model", tiny_model, "--where", "margin>9"): "No pair matches",
        ("--model", tiny_model, "--beta", "nan"): "must be above 0",
        ("--model", tiny_model, "--device", "abacus"): "device abacus cannot be used",
        ("--model", tiny_model, "--out", source): "exists and is not a score file",
        ("--model", tiny_model, "--read", source): "--read takes everything from its file",
    }.items():
        assert expected in run_cli("score", *arguments).error_line
    assert not forward_passes
