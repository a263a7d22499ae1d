"""A pool of processes or threads that decodes and compares screenshots."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import Any

from pairsift.core.screenshots.fingerprints import Region, find_changed_regions, summarize_screenshot
from pairsift.utils.processes import initialize_worker

# A screenshot's key, thumbnail and fingerprint. The last two are None if it cannot be decoded.
DecodedScreenshot = tuple[str, bytes | None, bytes | None]


def count_usable_cores() -> int:
    return os.process_cpu_count() or 1


class DecoderPool:
    """Starts its workers on first use, and again after one is killed."""

    def __init__(self, worker_count: int, niceness: int = 0, uses_threads: bool = False) -> None:
        create_process_pool = partial(
            ProcessPoolExecutor, worker_count, multiprocessing.get_context("spawn"), initialize_worker, (niceness,)
        )
        self._create_pool = partial(ThreadPoolExecutor, worker_count) if uses_threads else create_process_pool
        self._pool: Executor | None = None
        self._lock = threading.Lock()

    def decode_files(self, paths: Sequence[Path]) -> Future[list[DecodedScreenshot]]:
        return self._submit_task(_decode_files, paths)

    def compare_files(self, before: Path, after: Path) -> Future[list[Region]]:
        return self._submit_task(_compare_files, before, after)

    def _submit_task[T](self, task: Callable[..., T], *arguments: Any) -> Future[T]:
        with self._lock:
            try:
                if self._pool:
                    return self._pool.submit(task, *arguments)
            except BrokenProcessPool:
                pass  # a worker was killed, so this pool rejects all tasks
            self._pool = self._create_pool()
            return self._pool.submit(task, *arguments)

    def close(self) -> None:
        with self._lock:
            if self._pool:
                self._pool.shutdown(cancel_futures=True)
            self._pool = None


def _decode_files(paths: Sequence[Path]) -> list[DecodedScreenshot]:
    decoded: list[DecodedScreenshot] = []
    for path in paths:
        try:
            decoded.append((path.name, *summarize_screenshot(path.read_bytes())))
        except Exception:  # Pillow's decoders raise many types on damaged bytes
            decoded.append((path.name, None, None))
    return decoded


def _compare_files(before: Path, after: Path) -> list[Region]:
    return find_changed_regions(before.read_bytes(), after.read_bytes())
