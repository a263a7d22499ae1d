"""The server's low-priority work: disk cache warm-up and the screenshot scan. It yields to imports and users."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pairsift.errors import ConflictError
from pairsift.jobs.cache_warmup import is_disk_cache_warm, is_step_cache_warm, warm_disk_cache, warm_step_cache
from pairsift.services.screenshots.decoder_pool import count_usable_cores
from pairsift.services.screenshots.scan import is_scanned, scan_screenshots
from pairsift.store.datasets import list_datasets
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.error_messages import format_error
from pairsift.utils.processes import run_in_subprocess
from pairsift.utils.progress import ProgressCallback

# Polling detects the imports of other processes.
POLL_INTERVAL_S = 2
RETRY_DELAY_S = 30
# The lowest priority is safe for decoders, which never hold a database lock.
DECODER_NICENESS = 19
MAX_THROTTLED_CORE_COUNT = 4
PAUSE_DURATION_S = 1.5

logger = logging.getLogger("pairsift")

type _Task = Callable[[Workspace, Dataset, ProgressCallback], None]


class IdleWorker:
    def __init__(self, workspace: Workspace, is_importing: Callable[[], bool]) -> None:
        self._workspace, self._is_importing = workspace, is_importing
        self._stopping, self._poll_requested = threading.Event(), threading.Event()
        self._paused_until = 0.0
        self._completed_tasks: set[tuple[_Task, int]] = set()
        self._retry_times: dict[int, float] = {}

    def run(self) -> None:
        while not self._stopping.is_set():
            self._poll_requested.wait(POLL_INTERVAL_S)
            self._poll_requested.clear()
            datasets = []
            with suppress(Exception):  # a full disk must not stop the worker
                datasets = list_datasets(self._workspace)
            for dataset in datasets:
                if dataset.state == "ready" and time.monotonic() > self._retry_times.get(dataset.id, 0):
                    self._process_dataset(dataset)

    def request_poll(self) -> None:
        self._poll_requested.set()

    def stop(self) -> None:
        self._stopping.set()
        self._poll_requested.set()

    def pause_while_user_active(self) -> None:
        """Pause while a user views screenshots: on few cores, even low-priority work halves the browser's speed."""
        if count_usable_cores() <= MAX_THROTTLED_CORE_COUNT:
            self._paused_until = time.monotonic() + PAUSE_DURATION_S

    def _process_dataset(self, dataset: Dataset) -> None:
        try:
            if not is_disk_cache_warm(self._workspace, dataset):
                self._run_task_once(warm_disk_cache, dataset)
            if not is_scanned(dataset):
                self._run_task(partial(scan_screenshots, decoder_niceness=DECODER_NICENESS), dataset)
            elif not is_step_cache_warm(self._workspace, dataset):
                self._run_task_once(warm_step_cache, dataset)
        except ConflictError:
            pass  # it yielded, or the dataset changed; the next poll retries
        except Exception as error:
            self._retry_times[dataset.id] = time.monotonic() + RETRY_DELAY_S
            logger.warning("The screenshot scan of %r failed: %s", dataset.name, format_error(error))

    def _run_task_once(self, task: _Task, dataset: Dataset) -> None:
        """A cache that cannot be written must not be computed again at each poll."""
        if (task, dataset.id) not in self._completed_tasks:
            self._run_task(task, dataset)
            self._completed_tasks.add((task, dataset.id))

    def _run_task(self, task: _Task, dataset: Dataset) -> None:
        self._yield_to_foreground()
        run_in_subprocess(partial(task, self._workspace, dataset), self._yield_to_foreground)

    def _yield_to_foreground(self, *_: object) -> None:
        while (remaining_s := self._paused_until - time.monotonic()) > 0 and not self._stopping.wait(remaining_s):
            pass
        if self._stopping.is_set() or self._is_importing():
            raise ConflictError("The screenshot scan was interrupted by an import or a shutdown.")
