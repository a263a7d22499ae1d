"""The implementations that `run.py` compares. They import pairsift late, because `install_importer` must run first."""

import tempfile
import time
from pathlib import Path
from unittest.mock import Mock

import torch
from fixtures import create_model

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
DTYPE = torch.bfloat16 if DEVICE.type == "cuda" else torch.float32
LORA_RANK = 16


def read_clock():
    """On a CPU, return the CPU time of all threads, which other programs do not affect."""
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
        return time.perf_counter()
    return time.process_time()


class Current:
    """The code that `pairsift score` and `pairsift train` run, without reading or writing weights."""

    def __init__(self, directory):
        self.directory = directory

    def run_task(self, task, warmup_pair, pairs):
        if task == "score":
            return self.time_scoring(warmup_pair, pairs)
        times = []

        def load_model(device, dtype):
            model = create_model(self.directory, device, dtype)
            times.append(read_clock())
            return model

        checkpoint = Mock(base=None, address="", load=load_model, encoder=pairs[0].steps[0].encoder)
        checkpoint.compute_fingerprint.return_value = "random"
        batches = [(1, [0]), (1, list(range(1, len(pairs) + 1)))]
        with tempfile.TemporaryDirectory() as output:
            dataset = type("Pairs", (list,), {"fingerprint": ""})([warmup_pair, *pairs])
            rank = LORA_RANK if task == "lora" else None
            list(
                self.train_model(
                    checkpoint, rank, dataset, batches, Path(output), lambda *_: times.append(read_clock())
                )
            )
        # Progress is reported after each pair of the reference's pass, and after each of the two updates.
        return [(times[0], times[1], times[-3]), tuple(times[-3:])]

    def time_scoring(self, warmup_pair, pairs):
        model, times = self.load_scoring_model(), [read_clock()]
        for group in ([warmup_pair], pairs):
            self.score_pairs(model, group)
            times.append(read_clock())
        return [times]

    def load_scoring_model(self):
        return create_model(self.directory, DEVICE, torch.float16 if DEVICE.type == "cuda" else DTYPE)

    def score_pairs(self, model, pairs):
        from pairsift.training.objective import score_step_groups

        groups = score_step_groups(model, (pair.steps for pair in pairs))
        return {step.key: logp for results in groups for step, logp in results}

    def train_model(self, checkpoint, rank, dataset, batches, output, on_progress):
        from pairsift.training.trainer import RunDirectory, Trainer, TrainOptions

        TrainOptions.plan_batches = Mock(return_value=batches)
        RunDirectory.save_state = RunDirectory.flush_files = Mock()
        return Trainer(checkpoint, TrainOptions(lora_rank=rank), output).run_updates(dataset, (), on_progress)


class Released(Current):
    """Commit 74c0240, whose app/ directory `--app` must name."""

    def load_scoring_model(self):
        return create_model(self.directory, DEVICE, DTYPE)

    def score_pairs(self, model, pairs):
        from pairsift.workflows.jobs.progress import ahead

        from pairsift.training.objective import step_logp

        steps = {step.key: step for pair in pairs for step in pair.steps}
        with torch.inference_mode():
            return [step_logp(model, inputs).item() for inputs in ahead(step.inputs() for step in steps.values())]

    def train_model(self, checkpoint, rank, dataset, batches, output, on_progress):
        from pairsift.training.trainer import Trainer, TrainOptions

        Trainer._batches = Mock(return_value=batches)
        return Trainer(checkpoint, TrainOptions(lora_rank=rank))._train(dataset, output, on_progress)


class PlainLoop(Released):
    """The model's own `forward` for each step, with activation checkpointing and one `backward` for each pair."""

    def score_pairs(self, model, pairs):
        from pairsift.training.objective import trajectory_logp

        with torch.no_grad():
            return [[trajectory_logp(model, side).item() for side in (pair.chosen, pair.rejected)] for pair in pairs]

    def train_model(self, checkpoint, rank, dataset, batches, output, on_progress):
        from peft import LoraConfig, get_peft_model

        from pairsift.training.objective import dpo_loss, trajectory_logp

        model = checkpoint.load(DEVICE, DTYPE if rank else torch.float32)
        model.activation_checkpointing_enable()
        model.disable_input_require_grads()
        if rank:
            model = get_peft_model(model, LoraConfig(r=rank, target_modules=r".*language_model.*_proj"))
        optimizer = torch.optim.AdamW(model.train().parameters(), 1e-6, fused=True)
        autocast = torch.autocast(DEVICE.type, torch.bfloat16, enabled=DEVICE.type == "cuda", cache_enabled=False)
        references = []
        for pair in dataset:
            with autocast:
                references += self.score_pairs(model, [pair])
            on_progress()
        for _, rows in batches:
            for row in rows:
                with autocast:
                    logps = [trajectory_logp(model, side) for side in (dataset[row].chosen, dataset[row].rejected)]
                dpo_loss(*logps, *references[row]).backward()
            optimizer.step()
            optimizer.zero_grad()
            yield on_progress()


IMPLEMENTATIONS = {"current": Current, "74c0240": Released, "plain": PlainLoop}


def measure_precision(directory, pairs):
    """Return, for each half precision, the errors of the steps' and the sides' scores against float32."""
    from pairsift.training.objective import score_steps, step_logp

    steps = [step for pair in pairs for step in pair.steps]
    sides = [side for pair in pairs for side in (pair.chosen, pair.rejected)]
    scores = {
        name: score_steps(create_model(directory, DEVICE, getattr(torch, name)), steps)
        for name in ("float32", "float16", "bfloat16")
    }
    with torch.no_grad():
        model = create_model(directory, DEVICE, torch.bfloat16)
        scores["plain bfloat16"] = {step.key: step_logp(model, step.inputs()).item() for step in steps}
    exact = scores.pop("float32")
    return {
        name: {
            "step_error_rms": torch.tensor([logps[key] - exact[key] for key in exact]).square().mean().sqrt().item(),
            "side_errors": [sum(logps[step.key] - exact[step.key] for step in side) for side in sides],
        }
        for name, logps in scores.items()
    }
