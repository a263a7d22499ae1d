"""FastAPI dependencies: the current workspace, user, dataset, snapshot and queue assignment."""

import time
from typing import Annotated, Any

from anyio import from_thread
from fastapi import Depends, Query, Request

from pairsift.core.roles import User
from pairsift.errors import NotFoundError, UserError
from pairsift.jobs.manager import JobManager
from pairsift.services.review.assignment import QueueAssignment
from pairsift.services.review.blind_review import BlindReview
from pairsift.services.review.queues import ReviewUnit
from pairsift.services.snapshots import Snapshot
from pairsift.store.datasets import find_dataset, require_pair_layout
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback

# How long a request waits for the first rows of an import that has just started.
FIRST_ROWS_TIMEOUT_S = 10
POLL_INTERVAL_S = 0.02

FilterQuery = Annotated[str, Query(description="A filter, such as `app:wechat -is:vetoed`.")]
SortQuery = Annotated[str, Query(description="A field, `-field` for descending, `suspect` or `random`.")]
FILE_BODY_SCHEMA = {"requestBody": {"required": True, "content": {"text/plain": {"schema": {"type": "string"}}}}}


async def _read_request_body(request: Request) -> bytes:
    return await request.body()


async def _get_workspace(request: Request) -> Any:
    return request.app.state.workspace


async def _get_job_manager(request: Request) -> Any:
    return request.app.state.job_manager


async def _get_user(request: Request) -> Any:
    return request.state.user


async def _get_curator_name(request: Request) -> Any:
    return request.state.user.name


CurrentWorkspace = Annotated[Workspace, Depends(_get_workspace)]
CurrentJobManager = Annotated[JobManager, Depends(_get_job_manager)]
CurrentUser = Annotated[User, Depends(_get_user)]
RequestBody = Annotated[bytes, Depends(_read_request_body)]
CuratorName = Annotated[str, Depends(_get_curator_name)]


def _get_dataset(name: str, workspace: CurrentWorkspace, job_manager: CurrentJobManager) -> Dataset:
    deadline = time.monotonic() + FIRST_ROWS_TIMEOUT_S
    while True:
        is_importing = any(job.state == "running" and job.title == name for job in job_manager.list_import_jobs())
        can_wait = time.monotonic() < deadline
        try:
            dataset = find_dataset(workspace, name)
        except NotFoundError:
            if not (is_importing and can_wait):
                raise
        else:
            is_empty = dataset.state == "importing" and not (dataset.rows or dataset.runs)
            is_retried = dataset.state == "failed" and is_importing
            if not (can_wait and (is_empty or is_retried)):
                return dataset
        time.sleep(POLL_INTERVAL_S)


CurrentDataset = Annotated[Dataset, Depends(_get_dataset)]


async def _create_disconnect_check(request: Request) -> ProgressCallback:
    """Cancel the work when the client disconnects, as a form does when it resubmits, so the new request starts."""

    def on_progress(stage: str, done: int, total: int) -> None:
        if from_thread.run(request.is_disconnected):
            raise UserError("The client disconnected.")

    return on_progress


CancelOnDisconnect = Annotated[ProgressCallback, Depends(_create_disconnect_check)]


def _is_team_member(request: Request) -> bool:
    return bool(request.app.state.security.requires_login and request.state.user.can_decide)


async def _get_blind_review(request: Request) -> BlindReview:
    return BlindReview(request.app.state.workspace, request.state.user.name, _is_team_member(request))


CurrentBlindReview = Annotated[BlindReview, Depends(_get_blind_review)]


async def _get_assignment(request: Request, dataset: CurrentDataset, by: ReviewUnit = "pair") -> QueueAssignment:
    return QueueAssignment(request.app.state.workspace, dataset, request.state.user.name, by, _is_team_member(request))


async def _get_pair_assignment(request: Request, dataset: CurrentDataset) -> QueueAssignment:
    return await _get_assignment(request, dataset)


CurrentAssignment = Annotated[QueueAssignment, Depends(_get_assignment)]
# For routes without the `by` parameter.
PairAssignment = Annotated[QueueAssignment, Depends(_get_pair_assignment)]


def _get_snapshot(assignment: PairAssignment) -> Snapshot:
    require_pair_layout(assignment.dataset)
    return assignment.load_visible_snapshot()


CurrentSnapshot = Annotated[Snapshot, Depends(_get_snapshot)]
