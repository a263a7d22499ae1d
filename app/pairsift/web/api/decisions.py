"""API routes that record decisions and list their history."""

import asyncio
from functools import partial

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool

from pairsift.schemas.decisions import DecisionRequest, DecisionResponse, DecisionResultResponse
from pairsift.services.decisions.history import load_row_history
from pairsift.services.decisions.service import record_decision
from pairsift.services.review.blind_review import require_visible_matches
from pairsift.store.decision_history import load_history
from pairsift.web.dependencies import (
    CuratorName,
    CurrentBlindReview,
    CurrentDataset,
    CurrentJobManager,
    CurrentWorkspace,
    PairAssignment,
)
from pairsift.web.pagination import LimitQuery, OffsetQuery

router = APIRouter(tags=["decisions"])


@router.post("/datasets/{name}/decisions", name="make_decision")
async def create_decision(
    workspace: CurrentWorkspace,
    job_manager: CurrentJobManager,
    dataset: CurrentDataset,
    curator: CuratorName,
    assignment: PairAssignment,
    decision: DecisionRequest,
) -> DecisionResultResponse:
    """Keep, veto or repair a pair; flag, approve, note or correct a run; or undo. It is on disk on return."""
    task = partial(record_decision, workspace, dataset, curator, decision)
    if decision.is_constant_time:
        return (await asyncio.wrap_future(job_manager.decisions.submit(task))).to_response()
    await run_in_threadpool(require_visible_matches, assignment, decision.where, decision.has_step_filter)
    return (await run_in_threadpool(task)).to_response()


@router.get("/datasets/{name}/pairs/{row}/decisions", name="decisions_on_pair")
def list_pair_decisions(
    workspace: CurrentWorkspace,
    dataset: CurrentDataset,
    blind_review: CurrentBlindReview,
    row: int,
    limit: LimitQuery = 100,
) -> list[DecisionResponse]:
    """The decisions on one pair and its runs, newest first."""
    entries = load_row_history(workspace, dataset, row, limit, blind_review.find_hidden_decision_ids())
    return [DecisionResponse.from_entry(entry) for entry in entries]


@router.get("/decisions", name="all_decisions")
def list_decisions(
    workspace: CurrentWorkspace, blind_review: CurrentBlindReview, offset: OffsetQuery = 0, limit: LimitQuery = 100
) -> list[DecisionResponse]:
    """The workspace's decisions, newest first."""
    entries = load_history(workspace, offset=offset, limit=limit, hidden_ids=blind_review.find_hidden_decision_ids())
    return [DecisionResponse.from_entry(entry) for entry in entries]
