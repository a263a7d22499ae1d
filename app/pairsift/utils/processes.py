"""Running a task in a subprocess, where it does not compete with requests for the GIL."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Protocol, cast

from pairsift.errors import ConflictError, UserError
from pairsift.utils.error_messages import format_error, format_expected_error
from pairsift.utils.progress import PROGRESS_INTERVAL_S, ProgressCallback

# Below the priority of requests. At a lower one, a busy machine could starve a job that holds a database lock.
JOB_NICENESS = 10
# A thread releases the GIL at each query. At the default 5 ms, a CPU-bound thread would prolong its transactions.
SWITCH_INTERVAL_S = 0.0005

# A fork of a server that has preloaded the libraries starts in milliseconds. Forking is safe only on Linux.
_context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
_context.set_forkserver_preload(["__main__", "pairsift.jobs.manager"])


class TaskRunner(Protocol):
    """`run_in_process`, `run_in_subprocess` or `run_in_killable_subprocess`."""

    def __call__[T](self, task: Callable[[ProgressCallback], T], on_progress: ProgressCallback) -> T: ...


def run_in_process[T](task: Callable[[ProgressCallback], T], on_progress: ProgressCallback) -> T:
    return task(on_progress)


def run_in_subprocess[T](task: Callable[[ProgressCallback], T], on_progress: ProgressCallback) -> T:
    """Run `task` in a child process and return its result. Both must be picklable.

    `on_progress` runs in the parent. If it raises, the task is cancelled and the exception propagates.
    """
    with _start_subprocess(task) as (_, connection):
        result: T = _receive_result(connection, on_progress)
        return result


def run_in_killable_subprocess[T](task: Callable[[ProgressCallback], T], on_progress: ProgressCallback) -> T:
    """Like `run_in_subprocess`, for a task that can block without reporting progress and needs no cleanup.

    `on_progress` is also called while the child is silent, at first with an empty stage.
    If it raises, the child is killed.
    """
    with _start_subprocess(task) as (process, connection):
        progress = ("", 0, 0)
        try:
            while True:
                on_progress(*progress)
                if not connection.poll(PROGRESS_INTERVAL_S):
                    continue
                kind, value = connection.recv()
                if kind == "failed":
                    raise value
                if kind == "done":
                    return cast(T, value)
                progress = value
                connection.send(None)
        finally:
            process.kill()


@contextmanager
def _start_subprocess(task: Callable[[ProgressCallback], object]) -> Iterator[tuple[BaseProcess, Connection]]:
    parent_connection, child_connection = _context.Pipe()
    process = _context.Process(target=_run_child_task, args=(child_connection,))
    with parent_connection:
        with child_connection:
            process.start()
        try:
            parent_connection.send(task)
            yield process, parent_connection
        except EOFError, ConnectionError:
            raise _create_exit_error(process) from None
        finally:
            parent_connection.close()
            process.join()


def _create_exit_error(process: BaseProcess) -> UserError:
    """For a child that exited without a result. SIGKILL suggests the OOM killer; service managers send SIGTERM."""
    process.join()
    if sys.platform != "win32" and process.exitcode == -signal.SIGKILL:
        return UserError("Its process was killed, possibly because memory ran out. Try again.")
    return UserError("Its process was stopped. Try again.")


def initialize_worker(niceness: int) -> None:
    """Ignore SIGINT, which the parent handles, lower the priority, and exit when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(niceness)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def _receive_result(connection: Connection, on_progress: ProgressCallback) -> Any:
    cancellation: Exception | None = None
    while (message := connection.recv())[0] == "progress":
        try:
            on_progress(*message[1])
        except Exception as error:
            cancellation = error
        connection.send(cancellation and format_error(cancellation))
    kind, value = message
    if kind == "done":
        return value
    raise cancellation or value


def _run_child_task(connection: Connection) -> None:
    initialize_worker(JOB_NICENESS)
    sys.setswitchinterval(SWITCH_INTERVAL_S)

    def on_progress(stage: str, done: int, total: int) -> None:
        connection.send(("progress", (stage, done, total)))
        if cancel_reason := connection.recv():
            raise UserError(cancel_reason)

    try:
        outcome = "done", connection.recv()(on_progress)
    except Exception as error:
        outcome = "failed", _make_picklable_error(error)
    with suppress(ConnectionError):
        connection.send(outcome)


def _make_picklable_error(error: Exception) -> Exception:
    """Convert `error` to a plain exception, since not every exception can be pickled."""
    if explanation := format_expected_error(error):
        return (ConflictError if isinstance(error, ConflictError) else UserError)(explanation)
    traceback.print_exception(error)
    return RuntimeError(f"{type(error).__name__}: {error}")
