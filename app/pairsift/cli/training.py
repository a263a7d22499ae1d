"""The commands `score` and `train`."""

import math
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal

import typer

from pairsift.cli.options import DatasetOption, JsonOption, WhereOption, WorkspaceOption, app, open_dataset
from pairsift.cli.output import print_json, print_line, print_table, print_warning, show_progress
from pairsift.core.dpo import DEFAULT_BETA
from pairsift.errors import UserError
from pairsift.utils.text import format_count
lazy from pairsift.formats.score_file import require_writable_score_path
lazy from pairsift.schemas.scores import TrainingResult
lazy from pairsift.services.imports.sources import open_source
lazy from pairsift.services.scores.service import (
    ScoreRequest,
    ScoringResult,
    import_scores,
    require_training_extra,
    score_rows,
)
lazy from pairsift.services.screenshots.scan import ensure_scanned_for_filter
lazy from pairsift.services.snapshots import load_snapshot
lazy from pairsift.training.checkpoints import open_checkpoint
lazy from pairsift.training.dataset import find_training_split
lazy from pairsift.training.options import TrainOptions
lazy from pairsift.training.trainer import Trainer
lazy from pairsift.utils.progress import ignore_progress

MAX_LISTED_PAIR_COUNT = 20
PRINTED_LOG_KEYS = (
    "loss",
    "accuracy",
    "margin",
    "early_end_logp",
    "early_end_shift",
    "validation_loss",
    "validation_accuracy",
)


def _require_positive(number: float | None) -> float | None:
    if number is not None and not (math.isfinite(number) and number > 0):
        raise typer.BadParameter(f"It must be above 0 and finite, got {number}.")
    return number


def _require_finite(number: float) -> float:
    if not math.isfinite(number):
        raise typer.BadParameter(f"It must be finite, got {number}.")
    return number


@app.command("score")
def score_pairs(
    model: Annotated[str | None, typer.Option(metavar="ID_OR_DIR", help="A model, or a PEFT adapter.")] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="ID_OR_DIR", help="The reference model. Adds margin, loss and accuracy.")
    ] = None,
    where: WhereOption = "",
    beta: Annotated[
        float | None, typer.Option(callback=_require_positive, help=f"DPO's beta. Default: {DEFAULT_BETA}.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the scores to a file.")] = None,
    read: Annotated[Path | None, typer.Option(metavar="FILE", help="Import a score file. Needs no torch.")] = None,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. By default a GPU, if there is one.")] = None,
    dtype: Annotated[
        Literal["float32", "float16", "bfloat16"] | None,
        typer.Option(help="By default float16 on a GPU and float32 on a CPU."),
    ] = None,
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Compute each step's and side's log-probability under a model."""
    if read and any((model, reference, where, beta, out, device, dtype)):
        raise UserError("--read takes everything from its file. Combine it only with --workspace, --dataset or --json.")
    if not read and not model:
        raise UserError("Pass --model ID_OR_DIR to compute scores, or --read FILE to import a score file.")

    opened_workspace, source_dataset = open_dataset(workspace, dataset)
    if out:
        require_writable_score_path(out)
    if read:
        result = import_scores(opened_workspace, source_dataset, read)
    else:
        with show_progress() as on_progress:
            source_dataset = ensure_scanned_for_filter(opened_workspace, source_dataset, where, on_progress)
            snapshot = load_snapshot(opened_workspace, source_dataset)
            rows = snapshot.find_rows(where).to_list()
            for notice in snapshot.list_notices(where):
                print_warning(notice)
            request = ScoreRequest(str(model), reference, beta or DEFAULT_BETA, device, dtype)
            result = score_rows(opened_workspace, source_dataset, rows, request, on_progress)
        if malformed_count := len(rows) - len(result.pairs):
            print_warning(f"{format_count(malformed_count, 'malformed row')} left unscored.")
    if out:
        result.write_file(out)
    if json:
        print_json(result.list_scored_pairs())
    else:
        _print_score_summary(result, source_dataset.rows)


def _print_score_summary(result: ScoringResult, row_count: int) -> None:
    scoring, records = result.step_scores.scoring, [pair.model_dump() for pair in result.list_scored_pairs()]
    columns = ["chosen_logp", "rejected_logp", *(["reward_margin", "dpo_loss"] if scoring.reference else [])]
    table = [
        (record["row"], record["task_id"], *(f"{record[name]:.3f}" for name in columns))
        for record in records[:MAX_LISTED_PAIR_COUNT]
    ]
    print_table(("row", "task", *columns), table)
    if len(records) > MAX_LISTED_PAIR_COUNT:
        print_line(f"… and {len(records) - MAX_LISTED_PAIR_COUNT:,} more; --json lists them all.")
    suffix = f"; {format_count(result.computed_count, 'step')} computed now" if result.computed_count else ""
    print_line(f"Scored {len(records):,} of {format_count(row_count, 'pair')} under {scoring.model_name}{suffix}.")
    if scoring.reference:
        means = {name: fmean(record[name] for record in records) for name in ("dpo_loss", "correct", "reward_margin")}
        metrics = "loss {dpo_loss:.4f}, accuracy {correct:.1%}, reward margin {reward_margin:+.4f}".format_map(means)
        print_line(f"Against {scoring.reference_name}: {metrics}.")


@app.command("train")
def train_model(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="An export, or any source of valid pairs.")],
    model: Annotated[str, typer.Option(metavar="ID_OR_DIR", help="The initial model, which is also the reference.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new directory for the checkpoint and its log.")],
    lora: Annotated[int | None, typer.Option(metavar="RANK", min=1, help="Train an adapter, not all weights.")] = None,
    beta: Annotated[float, typer.Option(callback=_require_positive, help="DPO's beta.")] = DEFAULT_BETA,
    sft_weight: Annotated[
        float, typer.Option(min=0, callback=_require_finite, help="Weight of the chosen side's mean loss per token.")
    ] = 0.0,
    normalize_length: Annotated[
        bool, typer.Option("--normalize-length", help="Divide each side's score by its token count.")
    ] = False,
    learning_rate: Annotated[
        float | None, typer.Option(callback=_require_positive, help="By default 1e-6, or 1e-5 for an adapter.")
    ] = None,
    warmup: Annotated[
        float,
        typer.Option(
            metavar="FRACTION", min=0, max=1, callback=_require_finite, help="Fraction of updates that warm up."
        ),
    ] = 0.0,
    decay: Annotated[Literal["none", "linear", "cosine"], typer.Option(help="Decay of the learning rate.")] = "none",
    epochs: Annotated[int, typer.Option(min=1, help="Passes over the pairs.")] = 1,
    batch_size: Annotated[int, typer.Option(min=1, help="Pairs per update, over all processes.")] = 8,
    dtype: Annotated[
        Literal["float32", "bfloat16"] | None, typer.Option(help="By default bfloat16 on a GPU and float32 on a CPU.")
    ] = None,
    recompute: Annotated[
        bool | None, typer.Option(help="Recompute activations always or never. By default, where memory requires it.")
    ] = None,
    save_every: Annotated[int | None, typer.Option(metavar="N", min=1, help="Also save every N updates.")] = None,
    eval_every: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Validate every N updates. By default 4 times an epoch.")
    ] = None,
    log_with: Annotated[
        list[str] | None, typer.Option(metavar="TRACKER", help="Also log to tensorboard, wandb or another tracker.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out, if there is one.")] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the pair order and a new adapter.")] = 0,
    workspace: Annotated[str | None, typer.Option(hidden=True)] = None,
    json: JsonOption = False,
) -> None:
    """Train a model on an export with trajectory-level DPO. Needs no workspace."""
    require_training_extra()
    splits = open_source(source).splits
    pair_count = find_training_split(splits).row_count
    if eval_every and not any(split.name == "validation" for split in splits):
        raise UserError("--eval-every requires a validation split. Export one with `pairsift export --validation 0.1`.")
    options = TrainOptions(
        beta=beta,
        sft_weight=sft_weight,
        normalize_length=normalize_length,
        learning_rate=learning_rate,
        warmup_fraction=warmup,
        decay=decay,
        epochs=epochs,
        batch_size=batch_size,
        lora_rank=lora,
        dtype=dtype,
        seed=seed,
        recompute=recompute,
        save_every=save_every,
        eval_every=eval_every,
        trackers=tuple(log_with or ()),
    )
    trainer = Trainer(open_checkpoint(model), options, out)
    if not trainer.is_main:
        list(trainer.train_model(splits, resume, ignore_progress))
        return
    with show_progress() as on_progress:
        for entry in trainer.train_model(splits, resume, on_progress):
            metrics = (f"{name} {entry[name]:.4f}" for name in PRINTED_LOG_KEYS if entry.get(name) is not None)
            print_warning("  ".join((f"update {entry['update']}", *metrics)))
    if json:
        print_json(TrainingResult(checkpoint=str(out), log=trainer.log))
    else:
        counts = f"{format_count(pair_count, 'pair')} in {format_count(len(trainer.log), 'update')}"
        print_line(f"Trained on {counts}. The checkpoint is {out}.")
