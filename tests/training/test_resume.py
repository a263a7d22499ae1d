import json
import shutil
from pathlib import Path

import pytest

from pairsift.training.run_directory import RunDirectory
from pairsift.training.trainer import Trainer
from support import data


@pytest.mark.parametrize("how", [("--lora", 2), ()])
def test_an_interrupted_run_resumes_to_the_same_weights(
    run_cli, rows, tiny_model, tmp_path, monkeypatch, forward_passes, how
):
    source = data.write_pairs(tmp_path / "two.parquet", rows[:2])
    unbroken, killed = tmp_path / "unbroken", tmp_path / "killed"
    options = "--epochs", 2, "--batch-size", 1, "--learning-rate", 1e-3, "--decay", "cosine", "--save-every", 2, *how
    train = "train", source, "--model", tiny_model, *options, "--json", "--out"
    monkeypatch.setattr("pairsift.training.trainer.STATE_SAVING_TIME_FRACTION", 1e-9)
    apply_gradients, pass_counts = Trainer._apply_gradients, []

    def copy_directory_in_update_4(self, *arguments):
        """The copy is what SIGKILL would leave: the state of update 2, and the log of update 3."""
        pass_counts.append(len(forward_passes))
        if len(pass_counts) == 4:
            shutil.copytree(unbroken, killed)
        return apply_gradients(self, *arguments)

    monkeypatch.setattr(Trainer, "_apply_gradients", copy_directory_in_update_4)
    expected_log = run_cli(*train, unbroken).json["log"]
    for path in (killed / "log.jsonl", *(killed / "reference_scores").iterdir()):
        path.write_text(path.read_text() + '\n{"cut short": ')

    assert "Add --resume" in run_cli(*train, killed).error_line
    assert "has seed=0, not 1" in run_cli(*train, killed, "--resume", "--seed", 1).error_line
    other_source = data.write_pairs(tmp_path / "reversed.parquet", rows[1::-1])
    assert "data_fingerprint" in run_cli("train", other_source, *train[2:], killed, "--resume").error_line
    forward_passes.clear()
    for _ in range(2):  # the second time, the run is complete
        assert run_cli(*train, killed, "--resume", "--recompute").json["log"] == expected_log
    assert len(forward_passes) == pass_counts[3] - pass_counts[1]
    assert [json.loads(line) for line in (killed / "log.jsonl").read_text().splitlines()] == expected_log
    (weights,) = unbroken.glob("*.safetensors")
    assert (killed / weights.name).read_bytes() == weights.read_bytes()
    assert sorted(path.name for path in killed.iterdir()) == sorted(path.name for path in unbroken.iterdir())


def test_a_second_run_in_the_same_directory_is_rejected_and_deletes_nothing(run_cli, source, tiny_model, tmp_path):
    directory = RunDirectory(tmp_path / "trained")
    with directory.acquire_lock():
        (screenshot := directory.screenshots / "first.png").touch()
        result = run_cli("train", source, "--model", tiny_model, "--out", directory.path, "--resume")
        assert "Another process is training" in result.error_line and screenshot.exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires /dev/full")
def test_a_full_disk_is_reported_and_the_run_resumes(run_cli, rows, tiny_model, tmp_path):
    source, output_directory = data.write_pairs(tmp_path / "one.parquet", rows[:1]), tmp_path / "trained"
    output_directory.mkdir()
    (output_directory / ".resume_state.pt.partial").symlink_to("/dev/full")
    train = "train", source, "--model", tiny_model, "--epochs", 2, "--out", output_directory, "--resume", "--json"
    failed = run_cli(*train)
    assert failed.status == 1 and "No space left on device" in failed.err and "--resume" in failed.err
    assert [entry["update"] for entry in run_cli(*train).json["log"]] == [1, 2]
