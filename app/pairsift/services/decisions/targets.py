"""Resolving the subject of a decision on one pair or trajectory, and the rows that the decision affects."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from pairsift.core.decisions.ledger import CLEARING_ACTIONS, SIDELESS_ACTIONS, STEP_ACTIONS, SubjectKey, get_topic
from pairsift.core.trajectories.models import SIDES
from pairsift.core.trajectories.step_numbering import get_original_steps
from pairsift.errors import ConflictError
from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.repairs import plan_row_repair
from pairsift.services.decisions.steps import check_mask, check_step, load_run, require_description, resolve_correction
from pairsift.services.snapshots import load_snapshot
from pairsift.store.decision_history import Subject
from pairsift.store.decisions import lock_ledger
from pairsift.store.lookups import find_trajectory, load_unpaired_record
from pairsift.store.models.datasets import Dataset
from pairsift.store.pair_table import get_pair_table
from pairsift.store.pairs import require_row
from pairsift.store.workspace import Workspace


class DecisionTargets(NamedTuple):
    subjects: list[Subject]
    affected_row_count: int
    skipped_count: int = 0
    notices: Sequence[str] = ()
    # The corrected response of an error mark.
    response: str = ""


def resolve_single_target(
    workspace: Workspace, dataset: Dataset, curator: str, request: DecisionRequest
) -> DecisionTargets:
    """Resolve `request.row` or `request.run`. The notices name the vetoes and flags that remain in effect."""
    if request.row is None or not dataset.has_pairs:
        targets = _resolve_trajectory(workspace, dataset, request)
    else:
        targets = _resolve_pair_row(workspace, dataset, request, request.row)
    if request.is_trajectory_action and request.step is not None and request.action != "unmark_error":
        targets = _resolve_step(workspace, dataset, curator, request, request.step, targets)
    if request.action not in ("keep", "approve", *CLEARING_ACTIONS) or request.action == "unmask":
        return targets
    topic = get_topic(request.action, request.side if request.is_trajectory_action else None)
    keys: list[SubjectKey] = [(topic, targets.subjects[0].identity)]
    if request.action == "keep" and request.row is not None:
        features = _load_features(workspace, dataset)
        keys += [(side, features[f"{side}_identity"][request.row]) for side in SIDES]
    elif request.action == "approve" and not dataset.has_pairs:
        keys.append(("rejected", targets.subjects[0].identity))
    with lock_ledger(workspace) as ledger:
        if request.action in CLEARING_ACTIONS and not ledger.has_active_decision(*keys[0], curator):
            # No notices: they would reveal other curators' decisions in a blind review.
            return DecisionTargets(targets.subjects, affected_row_count=0, skipped_count=1)
        exclusions = {
            f"{other.curator}'s {'veto' if other.action == 'veto' else f'flag on the {other.side} run'}"
            for key in keys
            for other in ledger.get_active_decisions(*key)
            if other.is_exclusion and (key, other.curator) != (keys[0], curator)
        }
    return targets._replace(notices=[f"Still in effect: {', '.join(sorted(exclusions))}."] if exclusions else [])


def _resolve_step(
    workspace: Workspace, dataset: Dataset, curator: str, request: DecisionRequest, step: int, targets: DecisionTargets
) -> DecisionTargets:
    stored = load_run(workspace, dataset, request.row, request.side, request.run)
    original_step = get_original_steps(stored.record.steps, stored.record.original_steps)[step]
    targets = targets._replace(subjects=[targets.subjects[0]._replace(steps=str(original_step))])
    if request.action not in STEP_ACTIONS:
        return targets
    if request.action == "mark_error":
        response = resolve_correction(stored.parse_trajectory(dataset), dataset, step, request)
        require_description(request, response)
        return targets._replace(response=response)
    with lock_ledger(workspace) as ledger:
        if request.action == "mask":
            check_mask(ledger, stored.record, step)
            return targets
        masks = ledger.get_active_decisions("mask", stored.record.identity)
    curators = {mask.curator for mask in masks if mask.step == original_step}
    if curator not in curators:
        return targets._replace(affected_row_count=0, skipped_count=1)
    others = ", ".join(sorted(curators - {curator}))
    return targets._replace(notices=[f"Still in effect: the mask of {others}."] if others else [])


def _resolve_pair_row(workspace: Workspace, dataset: Dataset, request: DecisionRequest, row: int) -> DecisionTargets:
    require_row(dataset, row)
    features, side = _load_features(workspace, dataset), request.side
    subject, first_row = Subject(features["identity"][row], features["task_id"][row], row), features["pair_key"][row]
    _check_identity(request, subject.identity)
    if request.is_trajectory_action:
        check_step(request.step, features[f"{side}_steps"][row], side)
        identity = features[f"{side}_identity"][row]
        is_sideless = request.action in SIDELESS_ACTIONS
        row_count = _count_rows(features, identity, request) if is_sideless else features[f"{side}_uses"][row]
        return DecisionTargets([subject._replace(identity=identity)], row_count)
    notices = []
    if request.action == "repair":
        subject = plan_row_repair(load_snapshot(workspace, dataset), row, request.replacement)
    elif request.action == "veto" and first_row != row:
        notices.append(
            f"Row {row} duplicates row {first_row}, which is vetoed with it. "
            "To remove only the duplicate, undo this: an export drops duplicates without a veto."
        )
    return DecisionTargets([subject], features["copies"][row], notices=notices)


def _resolve_trajectory(workspace: Workspace, dataset: Dataset, request: DecisionRequest) -> DecisionTargets:
    if request.row is None:
        trajectory = find_trajectory(workspace, dataset, (request.run or "").strip().lower())
    else:
        trajectory = load_unpaired_record(workspace, dataset, request.row)
        _check_identity(request, trajectory.identity)
    check_step(request.step, trajectory.steps, request.side)
    row_count = _count_rows(_load_features(workspace, dataset), trajectory.identity, request) if dataset.rows else 0
    return DecisionTargets([Subject(trajectory.identity, trajectory.task_id)], row_count)


def _load_features(workspace: Workspace, dataset: Dataset) -> pl.DataFrame:
    return get_pair_table(workspace, dataset).load_imported_columns(dataset)


def _count_rows(features: pl.DataFrame, identity: str, request: DecisionRequest) -> int:
    sides = SIDES if request.action in SIDELESS_ACTIONS else [request.side]
    is_affected = pl.any_horizontal(pl.col(f"{side}_identity") == identity for side in sides)
    return int(features.select(is_affected.sum()).item())


def _check_identity(request: DecisionRequest, identity: str) -> None:
    if request.identity not in (None, identity):
        raise ConflictError(f"Row {request.row} holds another pair now: the dataset was reimported. Reload the page.")
