"""Masking or unmasking the steps that match a filter, as one decision."""

import polars as pl
from polars import col

from pairsift.core.trajectories.step_numbering import format_step_list
from pairsift.errors import ConflictError, UserError
from pairsift.schemas.decisions import DecisionRequest
from pairsift.schemas.steps import MaskPreview
from pairsift.services.decisions.targets import DecisionTargets
from pairsift.services.step_filter import StepTable
from pairsift.store.decision_history import Subject
from pairsift.store.decisions import lock_ledger
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback, ignore_progress
from pairsift.utils.text import format_count

_STEP_KEY = "run_id", "original_step"


def preview_step_masks(
    workspace: Workspace,
    dataset: Dataset,
    curator: str,
    where: str,
    clear: bool = False,
    on_progress: ProgressCallback = ignore_progress,
) -> MaskPreview:
    """Return what masking, or with `clear` unmasking, the steps that match `where` would change."""
    return _plan_masks(workspace, dataset, curator, where, clear, on_progress)[1]


def require_step_filter_targets(
    workspace: Workspace, dataset: Dataset, curator: str, request: DecisionRequest
) -> DecisionTargets:
    """Raises `UserError` if no step would change, and `ConflictError` unless `request.expect` steps would."""
    where, clear = request.where or "", request.action == "unmask"
    steps, preview = _plan_masks(workspace, dataset, curator, where, clear, ignore_progress)
    if request.expect not in (None, preview.step_count):
        raise ConflictError(f"The filter now finds {preview.step_count} steps, not {request.expect}. Count them again.")
    if not preview.step_count:
        notices = preview.notices or [f"No step matches the filter {where!r}."]
        raise UserError(" ".join(["Nothing was decided.", *notices]))
    runs = steps.group_by("run_id", maintain_order=True).agg(col("task_id").first(), col("original_step").sort())
    subjects = [Subject(id, task_id, steps=format_step_list(indices)) for id, task_id, indices in runs.iter_rows()]
    summary = f"{request.action.capitalize()}ed {format_count(preview.step_count, 'step')}."
    return DecisionTargets(subjects, preview.affected_row_count, notices=[summary, *preview.notices])


def _plan_masks(
    workspace: Workspace, dataset: Dataset, curator: str, where: str, clear: bool, on_progress: ProgressCallback
) -> tuple[pl.DataFrame, MaskPreview]:
    table = StepTable(workspace, dataset, on_progress)
    matches = table.find_steps(where, strict_exclusions=True).unique(_STEP_KEY, keep="first", maintain_order=True)
    notices = []
    if clear:
        with lock_ledger(workspace) as ledger:
            own_masks = [
                (identity, mask.step)
                for identity in matches.filter("masked")["run_id"].unique()
                for mask in ledger.get_active_decisions("mask", identity)
                if mask.curator == curator
            ]
        own_steps = pl.DataFrame(own_masks, matches.select(_STEP_KEY).schema, orient="row")
        steps = matches.join(own_steps, on=_STEP_KEY, how="semi", maintain_order="left")
        if other_count := len(matches) - len(steps):
            notices.append(f"You have no mask on {format_count(other_count, 'matching step')}.")
    else:
        unmasked = matches.filter(~col("masked"))
        remaining = table.find_steps("-is:masked").select("id", *_STEP_KEY)
        kept_ids = remaining.join(unmasked, on=_STEP_KEY, how="anti")["id"]
        emptied_runs = remaining.filter(~col("id").is_in(kept_ids.implode()))["run_id"].unique()
        steps = unmasked.filter(~col("run_id").is_in(emptied_runs.implode()))
        if masked_count := len(matches) - len(unmasked):
            notices.append(f"Skipped {format_count(masked_count, 'step')} with a mask already.")
        if len(emptied_runs):
            counts = format_count(len(unmasked) - len(steps), "step"), format_count(len(emptied_runs), "run")
            notices.append("Skipped {} of {} that would keep no step. Flag such a run instead.".format(*counts))
    preview = MaskPreview(
        step_count=len(steps),
        run_count=steps["run_id"].n_unique(),
        affected_row_count=table.count_rows(steps["run_id"]),
        skipped_count=len(matches) - len(steps),
        notices=notices,
    )
    return steps, preview
