"""API routes for unpaired trajectories, pairings and dataset comparisons."""

from fastapi import APIRouter

from pairsift.jobs import pairing
from pairsift.schemas.comparison import ComparisonJob, ComparisonRequest
from pairsift.schemas.jobs import Job
from pairsift.schemas.pairing import PairingRequest, PairingSummary
from pairsift.schemas.trajectories import UnpairedTrajectory, UnpairedTrajectoryList
from pairsift.services.pairing.plan import plan_pairing
from pairsift.web.dependencies import (
    CancelOnDisconnect,
    CurrentJobManager,
    CurrentUser,
    CurrentWorkspace,
    PairAssignment,
)
from pairsift.web.pagination import LimitQuery, OffsetQuery
from pairsift.web.security.path_redaction import redact_paths

router = APIRouter(tags=["rebuild"])


@router.get("/datasets/{name}/runs", name="list_runs")
def list_trajectories(
    assignment: PairAssignment, q: str = "", sort: str = "", offset: OffsetQuery = 0, limit: LimitQuery = 100
) -> UnpairedTrajectoryList:
    """List the unpaired runs that match a filter. To decide on one, send its identity as `run`."""
    table = assignment.load_visible_trajectories()
    matches = table.find_rows(q, sort).collect()
    trajectories = list(map(UnpairedTrajectory.from_record, matches.slice(offset, limit).iter_rows(named=True)))
    return UnpairedTrajectoryList(total=len(matches), notices=table.list_notices(q), runs=trajectories)


@router.post("/pairings/preview")
def preview_pairing(
    workspace: CurrentWorkspace, body: PairingRequest, on_progress: CancelOnDisconnect
) -> PairingSummary:
    """Count the pairs that the rules select and the runs that each gate tags, and list the tasks without a pair."""
    return plan_pairing(workspace, body.datasets, body.rules, on_progress).summary


@router.post("/pairings", status_code=202)
def start_pairing(workspace: CurrentWorkspace, job_manager: CurrentJobManager, body: PairingRequest) -> Job:
    """Start a job that writes the pairs as a new dataset."""
    return pairing.start_pairing(workspace, job_manager, body)


@router.post("/comparisons", status_code=202)
def start_comparison(workspace: CurrentWorkspace, job_manager: CurrentJobManager, body: ComparisonRequest) -> Job:
    """Start a job that compares two datasets or exports."""
    return pairing.start_comparison(workspace, job_manager, body.before, body.after)


@router.get("/comparisons/{job_id}", name="show_comparison")
def get_comparison(
    workspace: CurrentWorkspace, job_manager: CurrentJobManager, user: CurrentUser, job_id: int
) -> ComparisonJob:
    """Return the job. Once it is done, `result` lists the added, removed and changed pairs."""
    job, comparison = pairing.get_comparison_result(workspace, job_manager, job_id)
    return ComparisonJob(**vars(redact_paths(user, job)), result=comparison.to_response() if comparison else None)
