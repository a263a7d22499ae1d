"""Group commit: one thread records concurrent decisions and flushes once, which avoids lock contention."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

from pairsift.services.decisions.service import DecisionResult
from pairsift.store.workspace import Workspace


class DecisionWriteQueue:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._pending: SimpleQueue[tuple[Callable[[], DecisionResult], Future[DecisionResult]]] = SimpleQueue()
        self._executor = ThreadPoolExecutor(1)

    def submit(self, record_decision: Callable[[], DecisionResult]) -> Future[DecisionResult]:
        """`record_decision` must be fast, since it blocks the queue. The future resolves after the flush to disk."""
        future: Future[DecisionResult] = Future()
        self._pending.put((record_decision, future))
        self._executor.submit(self._process_batch)
        return future

    def close(self) -> None:
        self._executor.shutdown()

    def _process_batch(self) -> None:
        results = []
        try:
            with self._workspace.defer_flush():
                for record_decision, future in [self._pending.get() for _ in range(self._pending.qsize())]:
                    if future.set_running_or_notify_cancel():
                        try:
                            results.append((future, record_decision()))
                        except Exception as error:
                            future.set_exception(error)
        except Exception as error:
            for future, _ in results:
                future.set_exception(error)
        else:
            for future, result in results:
                future.set_result(result)
