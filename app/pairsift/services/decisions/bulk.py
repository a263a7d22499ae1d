"""Resolving the subjects of a bulk decision, which applies to the pairs that match a filter."""

import polars as pl
from polars import col

from pairsift.core.decisions.ledger import CLEARING_ACTIONS, get_topic
from pairsift.core.filters.compiler import filter_needs_screenshots
from pairsift.errors import ConflictError, UserError
from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.repairs import plan_bulk_repair
from pairsift.services.decisions.targets import DecisionTargets
from pairsift.services.snapshots import load_snapshot
from pairsift.store.datasets import require_pair_layout, require_ready_dataset
from pairsift.store.decision_history import Subject
from pairsift.store.decision_queries import count_rows_in_other_datasets
from pairsift.store.decisions import lock_ledger
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.text import format_count

_SKIP_REASONS = {
    "keep": "that an export leaves out. Keep those one by one",
    "repair": "that no other run fits",
    "veto": "whose first copy is outside the filter, since a veto would remove that copy too. "
    "An export drops duplicates without a veto",
}


def require_filter_targets(
    workspace: Workspace, dataset: Dataset, curator: str, request: DecisionRequest
) -> DecisionTargets:
    """Like `resolve_filter_targets`, but raises `UserError` if the decision would have no subject."""
    targets = resolve_filter_targets(workspace, dataset, curator, request)
    if targets.subjects:
        return targets
    if request.action == "repair" and targets.skipped_count:
        raise UserError(f"No other run fits the remaining flagged pairs ({targets.skipped_count:,}). Import more runs.")
    if request.action == "repair":
        raise UserError("No pair with a flagged chosen run is waiting for a repair.")
    if targets.skipped_count:
        raise UserError(" ".join(["Nothing was decided.", *targets.notices]))
    if load_snapshot(workspace, dataset).select_bulk_pairs(request.where or "").select("row").collect().is_empty():
        raise UserError(f"No pair matches the filter {request.where!r}, so nothing was decided.")
    # Clearing is idempotent, so that a script can repeat it.
    return targets


def resolve_filter_targets(
    workspace: Workspace, dataset: Dataset, curator: str, request: DecisionRequest
) -> DecisionTargets:
    """Return what a decision on `request.where` would affect and skip, without recording it."""
    where, action = request.where or "", request.action
    if request.is_trajectory_action:
        raise UserError(f"action={action!r} applies to a run. Pass `row` or `run` instead of `where`.")
    require_pair_layout(dataset)
    if filter_needs_screenshots(where) and dataset.scanned < dataset.rows:
        progress = f"{dataset.scanned} of {dataset.rows} pairs"
        raise ConflictError(f"The filter depends on screenshots that are still being read ({progress}). Retry later.")
    snapshot = load_snapshot(workspace, require_ready_dataset(dataset))
    matching = snapshot.select_bulk_pairs(where).select("identity", "task_id", "row", "pair_key", "left_out").collect()
    notices, skipped_count = snapshot.list_notices(where), 0
    if action == "repair":
        subjects, skipped_count = plan_bulk_repair(snapshot, where)
    elif action in CLEARING_ACTIONS:
        with lock_ledger(workspace) as ledger:
            identities = ledger.find_active_subjects(get_topic(action, None), curator)
        subjects = _select_subjects(matching, col("identity").is_in(identities))
        if other_count := len(matching) - len(subjects):
            noun = "verdict" if action == "clear" else "repair"
            notices.append(f"You have no {noun} on {format_count(other_count, 'matching pair')}.")
    else:
        # A keep also applies to the duplicates of an exported pair, so those are not skipped.
        is_subject = col("left_out").is_null().any().over("pair_key")
        if action == "veto":
            rows = _select_vetoable_rows(snapshot.pairs, matching["row"], "duplicate" in where.lower())
            is_subject = col("row").is_in(rows.implode())
        subjects = _select_subjects(matching, is_subject)
        skipped_count = len(matching) - len(subjects)
    # A script takes its count from the list of pairs, which includes those that a veto or a clear skips.
    is_list_count = request.expect == len(matching) and action in ("veto", "clear")
    if request.expect not in (None, len(subjects)) and not is_list_count:
        raise ConflictError(f"The filter now finds {len(subjects)} pairs, not {request.expect}. Review them again.")
    identities = [subject.identity for subject in subjects]
    is_affected = col("identity").is_in(identities).sum()
    affected_row_count = snapshot.pairs.select(is_affected).item()
    if outside_count := affected_row_count - matching.select(is_affected).item():
        outside_rows = format_count(outside_count, "row")
        notices.append(f"The count includes {outside_rows} outside the filter with the same two runs.")
    if other_datasets := count_rows_in_other_datasets(workspace, dataset, identities):
        row_counts = ", ".join(f"{format_count(count, 'row')} of {name}" for name, count in other_datasets.items())
        notices.append(f"It also reaches the same pairs in other datasets: {row_counts}.")
    if skipped_count:
        notices.append(f"Skipped {format_count(skipped_count, 'pair')} {_SKIP_REASONS[action]}.")
    return DecisionTargets(subjects, affected_row_count, skipped_count, notices)


def _select_subjects(pairs: pl.DataFrame, condition: pl.Expr) -> list[Subject]:
    return [Subject(*values) for values in pairs.filter(condition).select("identity", "task_id", "row").iter_rows()]


def _select_vetoable_rows(pairs: pl.DataFrame, rows: pl.Series, protect_first_copy: bool) -> pl.Series:
    """Return `rows` without the duplicates whose original is not in `rows`, since a veto applies to all copies.

    The original is the exported copy, or else the first. With `protect_first_copy`, the first must be in `rows` too.
    """
    original = pl.coalesce(pl.when(col("left_out").is_null()).then("row").min().over("pair_key"), "pair_key")
    required_rows = [col("row"), original, *[col("pair_key")] * protect_first_copy]
    is_vetoable = pl.all_horizontal(row.is_in(rows.implode()) for row in required_rows)
    return pairs.select("row", "pair_key", "left_out").filter(is_vetoable)["row"]
