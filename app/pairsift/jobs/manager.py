"""The job manager: runs, tracks and cancels the server's background jobs."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count

from pairsift.errors import NotFoundError, UserError
from pairsift.jobs.cache_warmup import warm_memory_cache
from pairsift.jobs.idle_worker import IdleWorker
from pairsift.schemas.jobs import Job
from pairsift.services.decisions.write_queue import DecisionWriteQueue
from pairsift.services.exports.service import ExportJob
from pairsift.services.imports.service import ImportOptions, import_source
from pairsift.services.imports.sources import Source
from pairsift.services.maintenance.cleanup import delete_all_orphaned_data
from pairsift.services.screenshots.decoder_pool import DecoderPool, count_usable_cores
from pairsift.store.datasets import list_datasets
from pairsift.store.workspace import Workspace
from pairsift.utils.error_messages import format_error, format_expected_error
from pairsift.utils.processes import TaskRunner, run_in_subprocess
from pairsift.utils.progress import ProgressCallback

MAX_PAGE_DECODERS = 3
# A lower priority than the browser's, but not starved on a busy machine.
PAGE_DECODER_NICENESS = 8

logger = logging.getLogger("pairsift")


class JobManager:
    def __init__(self, workspace: Workspace, print_line: Callable[[str], None] = logger.info) -> None:
        # Decodes the screenshots that a page request is waiting for.
        decoder_count = min(max(count_usable_cores() // 2, 1), MAX_PAGE_DECODERS)
        self.decoder = DecoderPool(decoder_count, PAGE_DECODER_NICENESS, uses_threads=not workspace.allows_subprocesses)
        self.decisions = DecisionWriteQueue(workspace)
        self.idle_worker = IdleWorker(workspace, lambda: self.is_importing)
        self.jobs: dict[int, Job] = {}
        self._workspace, self._print_line = workspace, print_line
        self._job_ids = count(1)
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._threads_lock = threading.Lock()
        self._start_thread(self._run_idle_worker)

    def start_job(self, kind: str, title: str, task: Callable[[ProgressCallback], list[str] | None]) -> Job:
        """Run `task` in a thread. It returns the names of created datasets; its callback raises on cancellation."""
        job = Job(next(self._job_ids), kind, title)
        self.jobs[job.id] = job
        self._start_thread(partial(self._run_job, job, task))
        return job

    def start_import(
        self,
        title: str,
        open_source: Callable[[ProgressCallback], Source],
        options: ImportOptions,
        on_finished: Callable[[], None] = lambda: None,
        runner: TaskRunner = run_in_subprocess,
    ) -> Job:
        def run_import(on_progress: ProgressCallback) -> list[str]:
            try:
                task = partial(import_source, self._workspace, open_source(on_progress), options)
                return [str(result.dataset.name) for result in runner(task, on_progress)]
            finally:
                on_finished()

        return self.start_job("import", title, run_import)

    def start_export(self, export: ExportJob) -> None:
        def run_export(on_progress: ProgressCallback) -> None:
            export.run(on_progress, run_in_subprocess)

        self.start_job("export", f"Export {export.export.id}", run_export)

    def start_cache_warmup(self, first_dataset_name: str | None) -> None:
        def warm_datasets() -> None:
            datasets = list_datasets(self._workspace)
            for dataset in sorted(datasets, key=lambda dataset: dataset.name != first_dataset_name):
                if dataset.state == "ready" and dataset.rows and not self._stopping.is_set():
                    with suppress(Exception):  # a request for this dataset will report the error
                        warm_memory_cache(self._workspace, dataset)

        self._start_thread(warm_datasets)

    def get_job(self, job_id: int) -> Job:
        if job_id not in self.jobs:
            raise NotFoundError(f"There is no job {job_id}. The server may have been restarted.")
        return self.jobs[job_id]

    def list_import_jobs(self) -> list[Job]:
        return [job for job in list(self.jobs.values()) if job.kind in ("import", "pairing")]

    def list_unresolved_imports(self) -> list[Job]:
        """Return running jobs, and failed or cancelled jobs that have no later successful retry."""
        jobs = self.list_import_jobs()
        succeeded = {(job.kind, job.title): job.id for job in jobs if job.state == "done"}
        # A job that finishes after `succeeded` was built is omitted, not reported as failed.
        return [
            job
            for job in jobs
            if job.state == "running" or (job.state != "done" and job.id > succeeded.get((job.kind, job.title), 0))
        ]

    @property
    def is_importing(self) -> bool:
        return any(job.state == "running" for job in self.list_import_jobs())

    def close(self) -> None:
        self._stopping.set()
        self.idle_worker.stop()
        for thread in self._threads:
            thread.join(timeout=10)
        self.decoder.close()
        self.decisions.close()

    def _start_thread(self, task: Callable[[], None]) -> None:
        thread = threading.Thread(target=task, daemon=True)
        thread.start()
        with self._threads_lock:
            self._threads = [*(other for other in self._threads if other.is_alive()), thread]

    def _run_job(self, job: Job, task: Callable[[ProgressCallback], list[str] | None]) -> None:
        def on_progress(stage: str, done: int, total: int) -> None:
            job.stage, job.done, job.total = stage, done, total
            if self._stopping.is_set() or job.cancel_requested:
                raise UserError("It was cancelled." if job.cancel_requested else "The server was stopped.")

        try:
            job.datasets = task(on_progress) or []
            job.state = "done"
        except Exception as error:
            job.error, job.state = format_error(error), "cancelled" if job.cancel_requested else "failed"
            if format_expected_error(error):
                self._print_line(f"{job.title}: {job.error}")
            else:
                logger.exception(job.title)
        self.idle_worker.request_poll()

    def _run_idle_worker(self) -> None:
        try:
            delete_all_orphaned_data(self._workspace)
        except Exception as error:
            logger.warning("Orphaned data could not be deleted: %s", format_error(error))
        self.idle_worker.run()
