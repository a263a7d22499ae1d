"""SQLite connections, and flushing of the write-ahead log (WAL)."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any
lazy import fcntl

from sqlalchemy import URL, Connection, Engine, event
from sqlmodel import create_engine

BUSY_TIMEOUT_S = 120
# A checkpoint blocks writers, so it runs only once the WAL has 32 MB.
CHECKPOINT_PAGE_COUNT = 8000
CONNECTION_POOL_SIZE = 32


class WalFlusher:
    """Group commit: flushes the WAL as `synchronous = FULL` would, but outside the write lock.

    One flush covers every transaction that committed before it started.
    """

    def __init__(self, database: Path) -> None:
        self._path = database.with_name(f"{database.name}-wal")
        self._condition = threading.Condition()
        self._started_count = self._completed_count = 0
        self._is_flushing = False

    def flush_commits(self) -> None:
        with self._condition:
            required_count = self._started_count + 1
            self._condition.wait_for(lambda: self._completed_count >= required_count or not self._is_flushing)
            if self._completed_count >= required_count:
                return
            flush_number = self._started_count = self._started_count + 1
            self._is_flushing = True
        try:
            flush_wal(self._path)
            self._completed_count = flush_number
        finally:
            with self._condition:
                self._is_flushing = False
                self._condition.notify_all()


def flush_wal(path: Path) -> None:
    """`path` must not be an open database's main file: closing any descriptor of it releases SQLite's locks."""
    descriptor = os.open(path, os.O_RDWR)
    try:
        getattr(os, "fdatasync", os.fsync)(descriptor)
        if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
            with suppress(OSError):  # not every file system supports it
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def create_sqlite_engine(database: Path, begin_statement: str) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(database)),
        connect_args={"timeout": BUSY_TIMEOUT_S, "check_same_thread": False, "isolation_level": None},
        pool_size=CONNECTION_POOL_SIZE,
        max_overflow=-1,
        pool_use_lifo=True,
    )

    @event.listens_for(engine, "connect")
    def configure_connection(connection: Any, _: object) -> None:
        # auto_vacuum only takes effect on a new database, and lets a removal shrink the file.
        if not database.stat().st_size:
            connection.executescript("PRAGMA auto_vacuum = INCREMENTAL")
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA checkpoint_fullfsync = ON;"
            f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGE_COUNT}; PRAGMA journal_size_limit = {48 << 20}"
        )

    @event.listens_for(engine, "begin")
    def begin_transaction(connection: Connection) -> None:
        connection.exec_driver_sql(begin_statement)

    return engine
