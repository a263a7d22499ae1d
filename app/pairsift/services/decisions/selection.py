"""One decision on a list of rows, a list of runs, or the runs that a filter selects."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import polars as pl
from polars import col

from pairsift.core.decisions.ledger import CLEARING_ACTIONS, get_topic
from pairsift.core.trajectories.models import SIDES
from pairsift.core.trajectories.step_numbering import get_original_steps
from pairsift.errors import NotFoundError, UserError
from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.bulk import resolve_filter_targets
from pairsift.services.decisions.service import DecisionResult, build_decision_record, record_decision, validate_request
from pairsift.services.decisions.targets import DecisionTargets, resolve_single_target
from pairsift.services.trajectories import load_table
from pairsift.store.decision_history import HistoryEntry, Subject
from pairsift.store.decisions import lock_ledger, save_decision
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.text import format_count


class Selection(NamedTuple):
    """At most one is set. With neither, `DecisionRequest.where` selects the rows."""

    rows: Sequence[int] | None = None
    run_ids: Sequence[str] | None = None


def record_selection(
    workspace: Workspace, dataset: Dataset, curator: str, request: DecisionRequest, selection: Selection
) -> DecisionResult:
    """The decision is on disk when this returns. If any row or run is invalid, nothing is recorded."""
    if plain_request := _build_plain_request(request, selection):
        return record_decision(workspace, dataset, curator, plain_request)
    targets = _resolve_many_targets(workspace, dataset, curator, request, selection)
    if not targets.subjects and not targets.skipped_count:
        cause = "The list is empty" if request.where is None else f"No run matches the filter {request.where!r}"
        raise UserError(f"{cause}, so nothing was decided.")
    decision = build_decision_record(dataset, curator, request)
    decision.skipped = targets.skipped_count
    save_decision(workspace, decision, targets.subjects)
    entry = HistoryEntry(decision, next(iter(targets.subjects), None))
    return DecisionResult(entry, targets.affected_row_count, targets.notices)


def resolve_selection(
    workspace: Workspace, dataset: Dataset, curator: str, request: DecisionRequest, selection: Selection
) -> DecisionTargets:
    """Return what `record_selection` would affect, without recording it."""
    if plain_request := _build_plain_request(request, selection):
        validate_request(plain_request, dataset)
        resolve_targets = resolve_single_target if plain_request.where is None else resolve_filter_targets
        return resolve_targets(workspace, dataset, curator, plain_request)
    return _resolve_many_targets(workspace, dataset, curator, request, selection)


def _build_plain_request(request: DecisionRequest, selection: Selection) -> DecisionRequest | None:
    """Return the equivalent request for `record_decision`, if there is one."""
    match selection:
        case [row], None:
            return request.model_copy(update={"row": row})
        case None, [run_id]:
            return request.model_copy(update={"run": run_id})
        case [_, *_] as rows, None if request.action == "repair":  # replacements are planned together
            return request.model_copy(update={"where": f"row:{','.join(map(str, rows))}"})
        case None, None if not request.is_trajectory_action:
            return request
    return None


def _resolve_many_targets(
    workspace: Workspace, dataset: Dataset, curator: str, request: DecisionRequest, selection: Selection
) -> DecisionTargets:
    source = load_table(workspace, dataset)
    table = source.frame
    is_about_side = dataset.has_pairs and request.is_trajectory_action
    prefix = f"{request.side}_" if is_about_side else ""
    all_prefixes = [f"{side}_" for side in SIDES] if is_about_side else [""]
    notices = []
    if selection.run_ids is not None:
        runs = pl.concat(_select_subject_columns(table, side_prefix) for side_prefix in all_prefixes)
        selected = runs.filter(col("identity").is_in(selection.run_ids)).with_columns(row=None)
        _require_all(dataset, "run", selection.run_ids, set(selected["identity"]))
    elif selection.rows is not None:
        _require_all(dataset, "row", selection.rows, range(len(table)))
        selected = _select_subject_columns(table, prefix).filter(col("row").is_in(selection.rows))
    else:
        where = request.where or ""
        selected = _select_subject_columns(table.filter(source.compile_filter(where, strict_exclusions=True)), prefix)
        notices = source.list_notices(where)
    if (step := request.step) is not None and (
        short_count := sum(not 0 <= step < count for count in selected["steps"])
    ):
        raise UserError(f"Step {step} is missing in {format_count(short_count, 'selected run')}. Nothing was decided.")
    subjects = selected
    if request.action in CLEARING_ACTIONS:
        topic = get_topic(request.action, request.side if request.is_trajectory_action else None)
        with lock_ledger(workspace) as ledger:
            subjects = selected.filter(col("identity").is_in(ledger.find_active_subjects(topic, curator)))
    # A correction applies to a trajectory on both sides.
    affected_prefixes = all_prefixes if request.action == "correct" else [prefix]
    identities = subjects["identity"].implode()
    is_affected = pl.any_horizontal(col(f"{name}identity").is_in(identities) for name in affected_prefixes)
    affected_row_count = table.select(is_affected.sum()).item()
    if selection.run_ids is None and (other_count := affected_row_count - len(subjects)):
        noun = "run" if request.is_trajectory_action else "two runs"
        notices.append(f"It also reaches {format_count(other_count, 'other row')} with the same {noun}.")
    # The history reads a subject's row as the row of a pair.
    rows = subjects.select("identity", "task_id", "row" if dataset.has_pairs else pl.lit(None)).iter_rows()
    records = [Subject(*row) for row in rows]
    if step is not None:
        numberings = subjects.select("steps", "original_steps").iter_rows()
        records = [
            record._replace(steps=str(get_original_steps(*numbering)[step]))
            for record, numbering in zip(records, numberings, strict=True)
        ]
    return DecisionTargets(records, affected_row_count, len(selected) - len(subjects), notices)


def _select_subject_columns(table: pl.DataFrame, prefix: str) -> pl.DataFrame:
    names = [name for name in ("identity", "steps", "original_steps") if prefix + name in table]  # a pair has no steps
    return table.select("task_id", "row", *(col(prefix + name).alias(name) for name in names))


def _require_all[Key](dataset: Dataset, noun: str, requested: Sequence[Key], existing: Container[Key]) -> None:
    if missing := [key for key in requested if key not in existing]:
        others = f" or {len(missing) - 1:,} more of the list" if len(missing) > 1 else ""
        raise NotFoundError(f"{dataset.name} has no {noun} {missing[0]}{others}, so nothing was decided.")
