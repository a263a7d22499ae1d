"""Progress callbacks, and prefetching of an iterator in a thread."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

PROGRESS_INTERVAL_S = 0.2

# Called with (stage, completed count, total count). Raising an exception cancels the task.
ProgressCallback = Callable[[str, int, int], None]


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The default `ProgressCallback`."""


def throttle_progress(on_progress: ProgressCallback) -> ProgressCallback:
    """Call `on_progress` at most once every `PROGRESS_INTERVAL_S`."""
    next_call_time = 0.0

    def forward_progress(stage: str, done: int, total: int) -> None:
        nonlocal next_call_time
        if time.monotonic() >= next_call_time:
            on_progress(stage, done, total)
            next_call_time = time.monotonic() + PROGRESS_INTERVAL_S

    return forward_progress


def prefetch_items[T](items: Iterable[T], depth: int = 2) -> Generator[T]:
    """Yield `items`, which a background thread produces up to `depth` items in advance."""
    wrapped_items = ((item,) for item in items)  # so that None can mark the end
    executor = ThreadPoolExecutor(1)
    try:
        pending = deque(executor.submit(next, wrapped_items, None) for _ in range(depth))
        while wrapped_item := pending.popleft().result():
            pending.append(executor.submit(next, wrapped_items, None))
            yield wrapped_item[0]
    finally:
        executor.shutdown(cancel_futures=True)
        wrapped_items.close()
