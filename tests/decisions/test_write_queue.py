"""Group commit of concurrent decisions."""

import errno
import threading
from contextlib import closing
from functools import partial

import pytest

from pairsift.errors import NotFoundError
from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.service import record_decision
from pairsift.services.decisions.write_queue import DecisionWriteQueue
from pairsift.store import database
from pairsift.store.decision_history import count_decisions
from support import data


@pytest.fixture
def submit_batch(workspace, import_dataset):
    """Vetoes `rows` in one batch and returns their futures."""
    dataset, futures = import_dataset(data.make_pairs(3)), []

    def submit_batch(*rows):
        worker_started, batch_submitted = threading.Event(), threading.Event()
        with closing(DecisionWriteQueue(workspace)) as write_queue:
            write_queue.submit(lambda: (worker_started.set(), batch_submitted.wait()))
            worker_started.wait()
            for row in rows:
                request = DecisionRequest(action="veto", row=row, request_id=f"veto-{row}")
                futures.append(write_queue.submit(partial(record_decision, workspace, dataset, "al", request)))
            batch_submitted.set()
        return futures

    submit_batch.futures = futures
    return submit_batch


def test_batch_is_flushed_once_before_any_future_resolves(submit_batch, workspace, monkeypatch):
    flushes = []

    def record_flush(_):
        flushes.append((count_decisions(workspace), [future.done() for future in submit_batch.futures]))

    monkeypatch.setattr(database, "flush_wal", record_flush)
    first, missing, second, retry = submit_batch(0, 9, 1, 0)
    assert flushes == [(2, [False, True, False, False])]
    assert isinstance(missing.exception(), NotFoundError)
    assert [future.result().entry.decision.id for future in (first, second, retry)] == [1, 2, 1]


def test_failed_flush_acknowledges_no_decision(submit_batch, monkeypatch):
    def raise_io_error(_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(database, "flush_wal", raise_io_error)
    assert [future.exception().errno for future in submit_batch(0, 1)] == [errno.EIO] * 2
