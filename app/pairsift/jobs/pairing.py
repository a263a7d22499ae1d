"""Background jobs for pairing and dataset comparison. Each request is validated before its job starts."""

from dataclasses import replace
from functools import partial

from pairsift.errors import ConflictError, NotFoundError
from pairsift.jobs.manager import JobManager
from pairsift.schemas.jobs import Job
from pairsift.schemas.pairing import PairingRequest
from pairsift.services.comparison import Comparison, compare_datasets, open_comparand, require_comparable
from pairsift.services.pairing.plan import plan_pairing
from pairsift.services.pairing.service import require_writable_plan, write_pairing
from pairsift.store.workspace import Workspace
from pairsift.utils.processes import run_in_subprocess
from pairsift.utils.progress import ProgressCallback

MAX_CACHED_COMPARISONS = 8
MAX_CONCURRENT_COMPARISONS = 2


def start_pairing(workspace: Workspace, job_manager: JobManager, request: PairingRequest) -> Job:
    plan, name = plan_pairing(workspace, request.datasets, request.rules), request.name.strip()
    require_writable_plan(workspace, plan, name, request.replace)

    def run_pairing(on_progress: ProgressCallback) -> list[str]:
        result = run_in_subprocess(partial(write_pairing, workspace, plan, name, request.replace), on_progress)
        return [str(result.dataset.name)]

    return job_manager.start_job("pairing", name, run_pairing)


def start_comparison(workspace: Workspace, job_manager: JobManager, before: str, after: str) -> Job:
    old, new = open_comparand(workspace, before), open_comparand(workspace, after)
    require_comparable(old, new)
    running = [job for job in list(job_manager.jobs.values()) if job.kind == "comparison" and job.state == "running"]
    if len(running) >= MAX_CONCURRENT_COMPARISONS:
        raise ConflictError("Other comparisons are still running. Try again when one has finished.")
    result: list[Comparison] = []
    compare = partial(compare_datasets, old, new)
    title = f"Comparing {before} with {after}"
    job = job_manager.start_job("comparison", title, lambda on_progress: result.append(compare(on_progress)))
    cache = workspace.get_singleton(_ComparisonsByJobId)
    cache[job.id] = result
    for old_id in sorted(cache)[:-MAX_CACHED_COMPARISONS]:
        cache.pop(old_id, None)
    return job


def get_comparison_result(workspace: Workspace, job_manager: JobManager, job_id: int) -> tuple[Job, Comparison | None]:
    result = workspace.get_singleton(_ComparisonsByJobId).get(job_id)
    if result is None:
        raise NotFoundError(f"There is no comparison {job_id} any more. Compare again.")
    job = replace(job_manager.get_job(job_id))  # a copy, so that `state` is consistent with the result
    return job, result[0] if job.state == "done" else None


class _ComparisonsByJobId(dict[int, list[Comparison]]): ...
