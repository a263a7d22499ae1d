"""Lifting the decisions of revoked curators, who can no longer do so themselves."""

from pairsift.core.decisions.ledger import CLEARING_ACTIONS
from pairsift.errors import UserError
from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.service import DecisionResult, record_decision
from pairsift.store.decisions import save_undo
from pairsift.store.models.datasets import Dataset
from pairsift.store.models.decisions import DecisionRecord
from pairsift.store.team import list_members
from pairsift.store.workspace import Workspace

# The ledger tracks decisions by curator, so a lift has the curator's name, and its reason names the owner.
REASON_FORMAT = "Lifted by {owner}"


def list_revoked_curators(workspace: Workspace) -> set[str]:
    return {member.name for member in list_members(workspace) if member.token_hash is None}


def clear_revoked_decision(
    workspace: Workspace, dataset: Dataset, owner: str, curator: str, request: DecisionRequest
) -> DecisionResult:
    _require_revoked(workspace, curator)
    if request.action not in CLEARING_ACTIONS and (request.action, request.value) != ("correct", None):
        raise UserError(f"action={request.action!r} does not lift a decision. Use 'clear' or 'unflag'.")
    request = request.model_copy(update={"reason": REASON_FORMAT.format(owner=owner)})
    return record_decision(workspace, dataset, curator, request)


def undo_revoked_decision(workspace: Workspace, owner: str, curator: str, decision_id: int) -> None:
    _require_revoked(workspace, curator)
    undo = DecisionRecord(curator=curator, action="undo", undoes=decision_id, reason=REASON_FORMAT.format(owner=owner))
    save_undo(workspace, undo, dataset=None, any_origin=False)


def _require_revoked(workspace: Workspace, curator: str) -> None:
    if curator not in list_revoked_curators(workspace):
        raise UserError(f"{curator[:120]} is not a revoked member. Other curators lift their own decisions.")
