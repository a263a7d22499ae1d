"""API routes for review queues, row leases and the review settings."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from pairsift.schemas.review import LatestDecision, LeasedRow, QueueRows, ReviewSettings, SettledRows, UpcomingRows
from pairsift.services.review.assignment import QueueAssignment
from pairsift.services.review.learned_order import load_review_order, load_upcoming_rows
from pairsift.services.review.queues import ReviewUnit
from pairsift.store.decisions import lock_ledger
from pairsift.store.team import get_blind_fraction, set_blind_fraction
from pairsift.web.dependencies import (
    CuratorName,
    CurrentAssignment,
    CurrentDataset,
    CurrentWorkspace,
    FilterQuery,
    SortQuery,
)

router = APIRouter(tags=["queues"])

# Enough for a small dataset's refit. A large one's queue has the order of the previous fit.
QUEUE_REFIT_TIMEOUT_S = 0.05

CurrentRowQuery = Annotated[
    int | None, Query(ge=0, lt=1 << 63, description="The displayed row, which a learned order continues from.")
]
SinceQuery = Annotated[int | None, Query(ge=0, lt=1 << 63, description="The `latest` of a previous response.")]


class NextRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    candidates: list[int] = Field(max_length=2000, description="The next rows of your queue, in order.")
    current: int | None = Field(None, description="The displayed row, whose lease is renewed.")
    by: ReviewUnit = "pair"


@router.get("/datasets/{name}/queue", name="show_queue")
def get_queue(
    assignment: CurrentAssignment, q: FilterQuery = "", sort: SortQuery = "", current: CurrentRowQuery = None
) -> QueueRows:
    """The rows to review, in order: each pair or unpaired run, or with `by=run` one row per distinct chosen run.

    With `sort=suspect`, the order is learned from the decisions, and the settled rows come first.
    """
    rows = load_review_order(assignment, q, sort, current, QUEUE_REFIT_TIMEOUT_S).to_list()
    return QueueRows(rows=rows, is_complete=assignment.dataset.state == "ready")


@router.get("/datasets/{name}/queue/upcoming", name="show_upcoming")
def get_upcoming_rows(assignment: CurrentAssignment, q: FilterQuery = "") -> UpcomingRows:
    """The unsettled rows most likely to be wrong, given every decision so far. Empty until something is learned."""
    return UpcomingRows(rows=load_upcoming_rows(assignment, q).to_list())


@router.get("/datasets/{name}/settled", name="show_settled")
def get_settled_rows(assignment: CurrentAssignment, since: SinceQuery = None) -> SettledRows:
    """The `rows` that need no further decision from you. Unless `open` is null, both lists hold only changed rows."""
    return assignment.get_settled_rows(since)


@router.post("/datasets/{name}/queue/next", name="take_next")
def lease_next_row(
    workspace: CurrentWorkspace, dataset: CurrentDataset, curator: CuratorName, body: NextRequest
) -> LeasedRow:
    """Lease, for ten minutes, the first of `candidates` that other curators have neither decided nor leased."""
    assignment = QueueAssignment(workspace, dataset, curator, body.by)
    return LeasedRow(row=assignment.lease_next_row(body.candidates, body.current))


@router.get("/latest-decision", name="latest_decision")
def get_latest_decision(workspace: CurrentWorkspace) -> LatestDecision:
    """The id of the workspace's latest decision. Pages poll it to detect changes."""
    with lock_ledger(workspace) as ledger:
        return LatestDecision(id=ledger.last_id)


@router.get("/review-settings", name="show_review_settings")
def get_review_settings(workspace: CurrentWorkspace) -> ReviewSettings:
    """The team's review settings."""
    return ReviewSettings(blind_percent=round(get_blind_fraction(workspace) * 100, 6))


@router.put("/review-settings", name="change_review_settings")
def update_review_settings(workspace: CurrentWorkspace, settings: ReviewSettings) -> ReviewSettings:
    """Set the percentage of pairs that two curators review blind."""
    set_blind_fraction(workspace, settings.blind_percent / 100)
    return settings
