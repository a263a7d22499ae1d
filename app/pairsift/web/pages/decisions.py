"""The routes that record a decision from an HTML form."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.revoked_curators import clear_revoked_decision
from pairsift.services.decisions.service import record_decision
from pairsift.services.review.blind_review import require_visible_matches
from pairsift.web.dependencies import CuratorName, CurrentDataset, CurrentWorkspace, PairAssignment

router = APIRouter()


async def _parse_decision_form(request: Request) -> DecisionRequest:
    """An empty field counts as absent, except `where`, which then matches every pair."""
    async with request.form(max_files=0) as form:
        fields = {name: value for name, value in form.items() if value or name == "where"}
    try:
        return DecisionRequest.model_validate(fields, strict=False)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from error


@router.post("/datasets/{name}/decide")
def submit_decision_form(
    workspace: CurrentWorkspace,
    dataset: CurrentDataset,
    curator: CuratorName,
    assignment: PairAssignment,
    decision: Annotated[DecisionRequest, Depends(_parse_decision_form)],
) -> Response:
    require_visible_matches(assignment, decision.where, decision.has_step_filter)
    record_decision(workspace, dataset, curator, decision)
    return Response(headers={"HX-Refresh": "true"})


@router.post("/datasets/{name}/lift")
def submit_lift_form(
    workspace: CurrentWorkspace,
    dataset: CurrentDataset,
    owner: CuratorName,
    curator: str,
    decision: Annotated[DecisionRequest, Depends(_parse_decision_form)],
) -> Response:
    clear_revoked_decision(workspace, dataset, owner, curator, decision)
    return Response(headers={"HX-Refresh": "true"})
