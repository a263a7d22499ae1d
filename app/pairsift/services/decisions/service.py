"""Recording and undoing decisions, with request validation and idempotent retries."""

from collections.abc import Sequence
from typing import NamedTuple

from pairsift.core.decisions.ledger import REQUIRED_STEP_ACTIONS, normalize_reason
from pairsift.errors import ConflictError, UserError
from pairsift.schemas.decisions import DecisionRequest, DecisionResultResponse
from pairsift.services.decisions.bulk import require_filter_targets
from pairsift.services.decisions.step_masks import require_step_filter_targets
from pairsift.services.decisions.targets import DecisionTargets, resolve_single_target
from pairsift.store.decision_history import HistoryEntry, find_history_entry
from pairsift.store.decisions import save_decision, save_undo
from pairsift.store.models.datasets import Dataset
from pairsift.store.models.decisions import DecisionRecord
from pairsift.store.workspace import Workspace

# A retry must repeat these fields of the first request.
_REQUEST_FIELDS = "curator", "dataset", "action", "side", "step", "value", "reason", "filter", "undoes"


class DecisionResult(NamedTuple):
    entry: HistoryEntry
    affected_row_count: int = 0
    notices: Sequence[str] = ()

    def to_response(self) -> DecisionResultResponse:
        return DecisionResultResponse.from_entry(self.entry, reaches=self.affected_row_count, notices=self.notices)


class _BulkResultsByRequestId(dict[str | None, DecisionResult]):
    """A bulk decision changes what its filter matches, so a retry cannot recompute the first result."""


def record_decision(workspace: Workspace, dataset: Dataset, curator: str, request: DecisionRequest) -> DecisionResult:
    """The decision is on disk when this returns. A retry with the same `request_id` returns the first decision."""
    validate_request(request, dataset)
    if request.action == "undo":
        return undo_decision(workspace, curator, request.undoes, request.request_id, dataset)
    decision = build_decision_record(dataset, curator, request)
    require_matches = require_step_filter_targets if request.has_step_filter else require_filter_targets
    resolve_targets = resolve_single_target if request.where is None else require_matches
    try:
        targets = resolve_targets(workspace, dataset, curator, request)
    except UserError:
        # A retry can fail because of what its first request changed.
        if find_history_entry(workspace, decision) is None:
            raise
        return _build_retry_result(workspace, decision, request)
    decision.skipped, decision.response = targets.skipped_count, targets.response
    if not save_decision(workspace, decision, targets.subjects):
        return _build_retry_result(workspace, decision, request, targets if request.where is None else None)
    entry = HistoryEntry(decision, next(iter(targets.subjects), None))
    result = DecisionResult(entry, targets.affected_row_count, targets.notices)
    if request.where is not None and request.request_id:
        workspace.get_singleton(_BulkResultsByRequestId)[request.request_id] = result
    return result


def build_decision_record(dataset: Dataset, curator: str, request: DecisionRequest) -> DecisionRecord:
    return DecisionRecord(
        request_id=request.request_id,
        curator=curator,
        action=request.action,
        side=request.side if request.is_trajectory_action else None,
        step=request.step if request.is_trajectory_action and request.action != "unmark_error" else None,
        value=request.value,
        reason=normalize_reason(request.reason or ""),
        dataset=dataset.name or "",
        filter=request.where,
        undoes=request.undoes,
    )


def undo_decision(
    workspace: Workspace,
    curator: str,
    decision_id: int | None = None,
    request_id: str | None = None,
    dataset: Dataset | None = None,
    any_origin: bool = False,
) -> DecisionResult:
    """Undo `decision_id`, by default the curator's latest decision. See `save_undo` for `dataset` and `any_origin`."""
    undo = DecisionRecord(request_id=request_id, curator=curator, action="undo", undoes=decision_id)
    save_undo(workspace, undo, dataset, any_origin)
    entry = find_history_entry(workspace, undo)
    if not (entry and entry.target and entry.decision.curator == curator and decision_id in (None, entry.target.id)):
        raise _build_request_id_error(request_id)
    return DecisionResult(entry)


def validate_request(request: DecisionRequest, dataset: Dataset) -> None:
    action, target_count = request.action, 3 - (request.row, request.where, request.run).count(None)
    if action == "undo":
        if target_count:
            raise UserError("action='undo' accepts no `row`, `run` or `where`. Pass `undoes`, or use action='clear'.")
        return
    if target_count != 1:
        raise UserError(
            f"action={action!r} requires either `row` or `{'run' if request.is_trajectory_action else 'where'}`."
        )
    if request.run is not None and not request.is_trajectory_action:
        raise UserError(f"action={action!r} applies to pairs. Pass `row` or `where` instead of `run`.")
    if action == "approve" and request.side != "chosen":
        raise UserError("action='approve' requires side='chosen'. If the rejected run was correct, flag it.")
    if request.has_step_filter and request.step is not None:
        raise UserError(f"action={action!r} accepts `step` or `where`, not both. A filter can have step:N.")
    if action in REQUIRED_STEP_ACTIONS and request.step is None and not request.has_step_filter:
        raise UserError(f"action={action!r} requires `step`.")
    if request.has_correction and action != "mark_error":
        raise UserError(f"`response` and `correction` require action='mark_error', not {action!r}.")
    if request.value is not None and action != "correct":
        raise UserError(f"`value` requires action='correct', not {action!r}.")
    if request.replacement is not None and (action != "repair" or request.row is None):
        raise UserError("`replacement` requires action='repair' and `row`.")
    if not (dataset.has_pairs or request.is_trajectory_action):
        raise UserError(f"Dataset {dataset.name!r} holds unpaired runs, so it has no pair to {action}. Flag the run.")


def _build_retry_result(
    workspace: Workspace, retry: DecisionRecord, request: DecisionRequest, targets: DecisionTargets | None = None
) -> DecisionResult:
    """Raises `ConflictError` if `request.request_id` belongs to a different decision."""
    first = find_history_entry(workspace, retry)
    if first is None or any(getattr(first.decision, name) != getattr(retry, name) for name in _REQUEST_FIELDS):
        raise _build_request_id_error(request.request_id)
    identity = request.run if request.is_trajectory_action else request.identity
    if (subject := first.single_subject) and (
        identity not in (None, subject.identity)
        or subject.row not in (None, request.row)
        or request.replacement not in (None, subject.replacement)
    ):
        raise _build_request_id_error(request.request_id)
    if effect := targets or workspace.get_singleton(_BulkResultsByRequestId).get(request.request_id):
        return DecisionResult(first, effect.affected_row_count, effect.notices)
    return DecisionResult(first, first.decision.subject_count)


def _build_request_id_error(request_id: str | None) -> ConflictError:
    return ConflictError(f"request_id={request_id!r} was used for another decision. Send a new one.")
