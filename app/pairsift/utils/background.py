"""A value that is recomputed in a background thread."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

logger = logging.getLogger("pairsift")


class BackgroundValue[T]:
    """One computation runs at a time, and a queued one is dropped when a newer version is requested."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._request: tuple[object, Future[None]] | None = None
        self._value: T | None = None

    def get_latest(self, compute_value: Callable[[], T | None], version: object, timeout_s: float) -> T | None:
        """Return the value of `version` if it is ready within `timeout_s`, else the previous value, at first None."""
        with self._lock:
            if self._request is None or self._request[0] != version:
                if self._request:
                    self._request[1].cancel()
                self._request = version, self._executor.submit(self._update_value, compute_value)
            future = self._request[1]
        wait([future], timeout_s)
        return self._value

    def _update_value(self, compute_value: Callable[[], T | None]) -> None:
        try:
            self._value = compute_value()
        except Exception:
            logger.exception("A background computation failed, so its previous value stays in use.")
