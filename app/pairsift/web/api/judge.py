"""API routes for the model judge. Only the owner may name an endpoint, so the POST routes have no other role."""

from fastapi import APIRouter

from pairsift.errors import NotFoundError
from pairsift.jobs import judge
from pairsift.schemas.jobs import Job
from pairsift.schemas.judge import JudgeJob, JudgePreview, JudgeRequest, JudgeSummary
from pairsift.services.judge.plan import plan_judging
from pairsift.services.judge.summary import summarize_judge
from pairsift.web.dependencies import (
    CancelOnDisconnect,
    CurrentDataset,
    CurrentJobManager,
    CurrentUser,
    CurrentWorkspace,
    PairAssignment,
)

router = APIRouter(tags=["judge"])


@router.get("/datasets/{name}/judge")
def get_judge_summary(assignment: PairAssignment) -> JudgeSummary:
    """How many runs the model judge has judged, and how well it agrees with the curators."""
    return summarize_judge(assignment)


@router.post("/datasets/{name}/judge/preview")
def preview_judging(
    workspace: CurrentWorkspace, dataset: CurrentDataset, body: JudgeRequest, on_progress: CancelOnDisconnect
) -> JudgePreview:
    """Count the requests and estimate their tokens. Nothing is sent."""
    return plan_judging(workspace, dataset, body, on_progress).preview


@router.post("/datasets/{name}/judge", status_code=202)
def start_judging(
    workspace: CurrentWorkspace, job_manager: CurrentJobManager, dataset: CurrentDataset, body: JudgeRequest
) -> Job:
    """Start a job that sends the unanswered requests. `DELETE /api/jobs/{job_id}` cancels it."""
    return judge.start_judging(workspace, job_manager, dataset, body)


@router.get("/datasets/{name}/judge/job")
def get_judge_job(workspace: CurrentWorkspace, dataset: CurrentDataset, user: CurrentUser) -> JudgeJob:
    """The owner's latest judge job on the dataset. Once it is done, `result` has its counts and errors."""
    if not (user.is_owner and (job := judge.find_latest_job(workspace, dataset))):
        raise NotFoundError(f"You have started no judge on {dataset.name} since the server started.")
    return job
