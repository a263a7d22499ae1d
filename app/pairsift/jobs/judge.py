"""The judge's background job. A workspace runs one at a time."""

import threading
from dataclasses import replace

from pairsift.errors import ConflictError
from pairsift.jobs.manager import JobManager
from pairsift.schemas.jobs import Job
from pairsift.schemas.judge import JudgeJob, JudgeRequest, JudgeResult
from pairsift.services.judge.plan import plan_judging, select_run_groups
from pairsift.services.judge.sending import RUNNING_MESSAGE, require_base_url, send_requests
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback


class _LatestJobs:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        # By dataset id. The list gets the result when the job succeeds.
        self.entries: dict[int, tuple[Job, JudgeRequest, list[JudgeResult]]] = {}


def start_judging(workspace: Workspace, job_manager: JobManager, dataset: Dataset, request: JudgeRequest) -> Job:
    # An invalid address or filter is reported before the job starts.
    require_base_url(request)
    select_run_groups(workspace, dataset, request.where)
    latest_jobs, results = workspace.get_singleton(_LatestJobs), list[JudgeResult]()

    def run_judge(on_progress: ProgressCallback) -> None:
        results.append(send_requests(plan_judging(workspace, dataset, request, on_progress), on_progress))

    with latest_jobs.lock:
        if any(job.state == "running" for job, _, _ in latest_jobs.entries.values()):
            raise ConflictError(RUNNING_MESSAGE)
        job = job_manager.start_job("judge", f"Judging {dataset.name}", run_judge)
        latest_jobs.entries[dataset.id] = job, request, results
    return job


def find_latest_job(workspace: Workspace, dataset: Dataset) -> JudgeJob | None:
    if not (entry := workspace.get_singleton(_LatestJobs).entries.get(dataset.id)):
        return None
    job, request, results = replace(entry[0]), *entry[1:]  # a copy, so that `state` is consistent with the result
    return JudgeJob(**vars(job), request=request, result=results[0] if job.state == "done" else None)
