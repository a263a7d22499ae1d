"""A DPO trainer whose updates depend neither on the number of processes nor on interruptions."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from datetime import timedelta
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate import Accelerator, DistributedType, InitProcessGroupKwargs  # type: ignore[import-untyped]
from accelerate.tracking import get_available_trackers  # type: ignore[import-untyped]
from accelerate.utils import gather_object, set_seed  # type: ignore[import-untyped]
lazy from peft import LoraConfig, get_peft_model

from pairsift.core.dpo import Logps
from pairsift.errors import UserError
from pairsift.formats.sources.split import Split
from pairsift.training.checkpoints import Checkpoint, resolve_dtype, translate_out_of_memory
from pairsift.training.dataset import PairDataset, TrainingPair, find_training_split
from pairsift.training.encoding import ModelStep
from pairsift.training.objective import Objective, drop_repeated_steps, score_step_groups
from pairsift.training.optimizer import create_optimizer
from pairsift.training.options import TrainOptions
from pairsift.training.run_directory import LogEntry, RunDirectory
from pairsift.training.shared_pass import create_autocast, supports_shared_pass
from pairsift.utils.progress import ProgressCallback

MAX_GRADIENT_NORM = 1.0
# The resume state is saved as often as this fraction of the run's time allows.
STATE_SAVING_TIME_FRACTION = 0.03
# Processes wait for each other during reference scoring and saving, which can exceed NCCL's default of 10 minutes.
PROCESS_GROUP_TIMEOUT = timedelta(days=1)


class Trainer:
    """Each process holds the full model and trains on its own pairs. Gradients are summed once per update.

    DDP and FSDP synchronize every backward pass, which fails when processes have different step counts.
    """

    def __init__(self, checkpoint: Checkpoint, options: TrainOptions, output_directory: Path) -> None:
        available = sorted(map(str, get_available_trackers()))
        if missing := [name for name in options.trackers if name not in available]:
            installed = ", ".join(available) or "none"
            raise UserError(f"The tracker {missing[0]} is not installed (found: {installed}). Install it with pip.")
        self._accelerator = Accelerator(
            cpu=not torch.cuda.is_available(),
            log_with=list(options.trackers) or None,
            project_dir=output_directory,
            kwargs_handlers=[InitProcessGroupKwargs(timeout=PROCESS_GROUP_TIMEOUT)],
        )
        if self._accelerator.distributed_type in (DistributedType.FSDP, DistributedType.DEEPSPEED):
            raise UserError("FSDP and DeepSpeed require equal step counts in all processes. Use only --multi_gpu.")
        if checkpoint.base and options.lora_rank:
            raise UserError(f"{checkpoint.name} is an adapter already. Omit --lora to train it further.")
        self.is_main: bool = self._accelerator.is_main_process
        # Includes the entries of the run that is resumed.
        self.log: list[LogEntry] = []
        self._checkpoint, self._options, self._directory = checkpoint, options, RunDirectory(output_directory)
        self._objective = Objective(options.beta, options.sft_weight, options.normalize_length)
        self._dtype = resolve_dtype(self._accelerator.device, options.dtype, torch.bfloat16)
        self._trains_adapter = bool(checkpoint.base or options.lora_rank)
        self._learning_rate = options.learning_rate or (1e-5 if self._trains_adapter else 1e-6)
        self._next_save_time = 0.0

    def train_model(self, splits: list[Split], resume: bool, on_progress: ProgressCallback) -> Iterator[LogEntry]:
        """Yield each new update's log entry. The checkpoint is complete once the iterator is exhausted."""
        self._directory.require_available(resume)
        with self._directory.acquire_lock() if self.is_main else nullcontext():
            self._accelerator.wait_for_everyone()
            encoder, scratch = self._checkpoint.encoder, self._directory.screenshots
            pairs = PairDataset(find_training_split(splits), encoder, scratch)
            validation = [PairDataset(split, encoder, scratch) for split in splits if split.name == "validation"]
            with translate_out_of_memory("pass --recompute (with --resume) or --lora"):
                yield from self.run_updates(pairs, validation[0] if validation else (), on_progress)
            self._accelerator.wait_for_everyone()
        self._accelerator.end_training()

    def run_updates(
        self, pairs: PairDataset, validation: PairDataset | tuple[()], on_progress: ProgressCallback
    ) -> Iterator[LogEntry]:
        options, batches = self._options, self._options.plan_batches(len(pairs))
        fingerprint = self._checkpoint.compute_fingerprint(self._dtype)
        settings = {"model": self._checkpoint.address, **asdict(options), "learning_rate": self._learning_rate}
        settings |= {"dtype": str(self._dtype).removeprefix("torch."), "model_fingerprint": fingerprint}
        settings |= {"pairs": len(pairs), "data_fingerprint": pairs.fingerprint}
        self._directory.require_same_settings(settings)
        self.log = self._directory.read_log()
        if len(self.log) == len(batches):
            return

        model = self._load_model()
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        optimizer = create_optimizer(weights)  # before reference scoring, so that a too small GPU fails at once
        # Full training computes with float32 weights, and so rounds differently from an adapter's base model.
        reference_id = f"{fingerprint}-{'adapter' if self._trains_adapter else 'full'}"
        reference = self._score_reference(model, reference_id, (pairs, validation), on_progress)
        self.log = self._directory.restore_state(weights, optimizer)
        first_update = len(self.log) + 1
        for update, (epoch, rows) in enumerate(batches[len(self.log) :], first_update):
            # In update 1 the model is its own reference, so the margin is 0 whatever the rounding.
            metrics = [
                self._accumulate_gradient(model, pairs[row], reference if update > 1 else None, 1 / len(rows))
                for row in self._select_process_rows(rows)
            ]
            rate = self._learning_rate * options.compute_rate_factor(update, len(batches))
            norm = self._apply_gradients(weights, optimizer, rate, update)
            entry: LogEntry = {"update": update, "epoch": epoch, **_average_entries(gather_object(metrics))}
            entry |= {"gradient_norm": norm, "learning_rate": rate}
            if validation and options.is_evaluation_due(update, len(batches)):
                entry |= self._evaluate_model(model, validation, reference)
            if self.is_main and update == first_update:
                self._start_logging(settings)
            self.log.append(entry)
            if self.is_main:
                self._accelerator.log({name: value for name, value in entry.items() if value is not None}, update)
                with self._directory.translate_write_errors():
                    self._save_update(model, weights, optimizer, is_last=update == len(batches))
            on_progress("Training (updates)", update, len(batches))
            yield entry

    def _load_model(self) -> Any:
        set_seed(self._options.seed)  # so that every process starts with the same adapter
        # bfloat16 would round such small updates to 0, so trainable weights stay in float32.
        model = self._checkpoint.load(self._accelerator.device, self._dtype if self._trains_adapter else torch.float32)
        if self._options.recompute is not False and not supports_shared_pass(model, self._checkpoint.encoder):
            model.activation_checkpointing_enable()
            # Only reentrant checkpointing needs this, and it would send gradients through a frozen vision tower.
            model.disable_input_require_grads()
        if rank := self._options.lora_rank:
            layers = {module for module in model.get_decoder().modules() if type(module) is torch.nn.Linear}
            layers.discard(model.get_output_embeddings())
            targets = [name for name, module in model.named_modules() if module in layers]
            model = get_peft_model(model, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets or None))
        return model.train()

    def _score_reference(
        self, model: Any, reference_id: str, datasets: Sequence[PairDataset | tuple[()]], on_progress: ProgressCallback
    ) -> Logps:
        """The reference is the initial model. Scoring it in advance avoids a second copy in memory."""
        saved = self._directory.read_reference_scores(reference_id)
        logps: dict[str, float] = {}
        pair_count, accelerator = sum(map(len, datasets)), self._accelerator
        pairs = (dataset[row] for dataset in datasets for row in range(len(dataset)))
        groups = drop_repeated_steps([*pair.steps, *_build_early_end_probe(pair)] for pair in pairs)
        process_groups = islice(groups, accelerator.process_index, None, accelerator.num_processes)
        missing_groups = ([step for step in group if step.key not in saved] for group in process_groups)
        with self._create_autocast():
            for done_count, results in enumerate(score_step_groups(model, missing_groups), 1):
                if pair_logps := {step.key: logp for step, logp in results}:
                    self._directory.append_reference_scores(reference_id, accelerator.process_index, pair_logps)
                    logps |= pair_logps
                on_progress(
                    "Scoring the reference (pairs)", min(done_count * accelerator.num_processes, pair_count), pair_count
                )
        return saved | dict(gather_object(list(logps.items())))

    def _accumulate_gradient(self, model: Any, pair: TrainingPair, reference: Logps | None, scale: float) -> LogEntry:
        probe = _build_early_end_probe(pair)
        with self._create_autocast():
            logps = self._objective.accumulate_gradient(model, pair, reference, scale, probe, self._options.recompute)
        reference = reference or logps
        log_ratios = [logps[step.key] - reference[step.key] for step in probe]
        return self._compute_metrics(pair, logps, reference) | {
            "early_end_logp": logps[probe[0].key] if probe else None,
            "early_end_shift": log_ratios[0] - log_ratios[1] if probe else None,
        }

    def _apply_gradients(self, weights: list[Any], optimizer: torch.optim.Optimizer, rate: float, update: int) -> float:
        """Return the gradient's norm before clipping."""
        for weight in weights:
            if weight.grad is None:  # a process without screenshots or pairs must still contribute
                weight.grad = torch.zeros_like(weight)
            if self._accelerator.num_processes > 1:
                weight.grad = self._accelerator.reduce(weight.grad, "sum")
        norm = torch.nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM).item()
        if not math.isfinite(norm):
            advice = "Start in a new directory with a lower --learning-rate, or with --dtype float32."
            raise UserError(f"The gradient of update {update} is {norm}. {advice}")
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()
        return norm

    def _evaluate_model(self, model: Any, pairs: PairDataset, reference: Logps) -> LogEntry:
        rows = self._select_process_rows(range(len(pairs)))
        with self._create_autocast():
            groups = score_step_groups(model, drop_repeated_steps(pairs[row].steps for row in rows))
            logps = {step.key: logp for results in groups for step, logp in results}
        means = _average_entries(gather_object([self._compute_metrics(pairs[row], logps, reference) for row in rows]))
        return {f"validation_{name}": mean for name, mean in means.items()}

    def _compute_metrics(self, pair: TrainingPair, policy: Logps, reference: Logps) -> LogEntry:
        scores = self._objective.score_pair(pair, policy, reference)
        return {
            "loss": scores.dpo_loss,
            "accuracy": float((scores.reward_margin or 0) > 0),
            "margin": scores.reward_margin,
            "chosen_logp": scores.chosen_logp,
            "rejected_logp": scores.rejected_logp,
            **({"sft_loss": self._objective.compute_sft_loss(pair, scores)} if self._options.sft_weight else {}),
        }

    def _start_logging(self, settings: dict[str, Any]) -> None:
        """Not before the first update, so that a run that fails to start can be repeated with other options."""
        self._directory.write_settings(settings)
        self._directory.write_log(self.log)
        scalars = {name: value for name, value in settings.items() if isinstance(value, str | int | float)}
        # purge_step hides the events that a killed run wrote after its last saved state.
        self._accelerator.init_trackers("pairsift", scalars, {"tensorboard": {"purge_step": len(self.log) + 1}})

    def _save_update(self, model: Any, weights: list[Any], optimizer: torch.optim.Optimizer, is_last: bool) -> None:
        """The last log entry marks the run as complete, so it is written only once the checkpoint is on disk."""
        directory, update, save_every = self._directory, len(self.log), self._options.save_every
        is_checkpoint_due = bool(save_every and update % save_every == 0)
        if is_last or is_checkpoint_due:
            self._checkpoint.save(model, directory.path if is_last else directory.path / f"update-{update}")
            directory.flush_files()
        if is_last:
            directory.write_log(self.log)
            directory.delete_state()
            return
        directory.append_log_entry(self.log[-1])
        if is_checkpoint_due or time.monotonic() >= self._next_save_time:
            start_time = time.monotonic()
            directory.save_state(weights, optimizer, self.log)
            self._next_save_time = start_time + (time.monotonic() - start_time) / STATE_SAVING_TIME_FRACTION

    def _select_process_rows(self, rows: Sequence[int]) -> Sequence[int]:
        return rows[self._accelerator.process_index :: self._accelerator.num_processes]

    def _create_autocast(self) -> torch.autocast:
        return create_autocast(self._accelerator.device, self._dtype)


def _build_early_end_probe(pair: TrainingPair) -> list[ModelStep]:
    """Return the middle chosen step twice: with the trajectory's final response, and with its own."""
    middle_index = (len(pair.chosen) - 1) // 2
    if not pair.chosen_ends[-1] or pair.chosen_ends[middle_index]:
        return []
    halfway, last = pair.chosen[middle_index], pair.chosen[-1].content
    early = replace(halfway.content, response=last.response, response_tokens=last.response_tokens)
    return [replace(halfway, content=early), halfway]


def _average_entries(entries: list[LogEntry]) -> LogEntry:
    values_by_name = {name: [value for entry in entries if (value := entry[name]) is not None] for name in entries[0]}
    return {name: fmean(values) if values else None for name, values in values_by_name.items()}
