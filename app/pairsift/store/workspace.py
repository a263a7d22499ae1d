"""A workspace: its directory, database sessions and locks."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from sqlmodel import Session

from pairsift.errors import UserError
from pairsift.store.database import WalFlusher, create_sqlite_engine
from pairsift.store.machine_lock import acquire_machine_lock, require_no_other_machine
from pairsift.store.migrations import is_schema_current, migrate_database
from pairsift.store.permissions import restrict_workspace
from pairsift.store.screenshot_files import ScreenshotFiles

DATABASE_FILE = "pairsift.sqlite"
# Persisted, so that a restart without --public-url cannot open the server to a proxy that is still there.
PUBLIC_URL_FILE = "public-url"
BACKUP_MANIFEST = "pairsift-backup.json"
# Pages released per transaction, so that decisions can commit in between.
VACUUM_PAGE_COUNT = 1000


class Workspace:
    def __init__(self, root: Path, allows_subprocesses: bool = True) -> None:
        """Without `allows_subprocesses`, services do their parallel work in threads."""
        self.root, self.allows_subprocesses = root.expanduser().resolve(), allows_subprocesses
        if self.root.is_file():
            raise UserError(f"The workspace {self.root} is a file. Pass a directory to --workspace.")
        self.database_path = self.root / DATABASE_FILE
        self.exports_directory = self.root / "exports"
        self.uploads_directory = self.root / "uploads"
        # One subdirectory per dataset id.
        self.cache_directory = self.root / "index"
        self.screenshots = ScreenshotFiles(self.root / "screenshots")
        # Before the database is opened: even a reader on another machine would write to the WAL index.
        require_no_other_machine(self.root / "locks")
        # Before anything is written, since a newer version's workspace must be rejected unmodified.
        has_current_schema = is_schema_current(self.database_path)
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not all(os.access(path, os.W_OK) for path in (self.root, self.database_path) if path.exists()):
            raise UserError(f"The workspace {self.root} is read-only. Make it writable, or work on a copy of it.")
        restrict_workspace(self.root, self.database_path)
        (self.root / "locks").mkdir(exist_ok=True)
        self._release_machine_lock = weakref.finalize(self, acquire_machine_lock(self.root / "locks"))
        # A backup that is opened as a workspace changes, so its hash no longer applies.
        (self.root / BACKUP_MANIFEST).unlink(missing_ok=True)
        self._reader = create_sqlite_engine(self.database_path, "BEGIN")
        self._writer = create_sqlite_engine(self.database_path, "BEGIN IMMEDIATE")
        # SQLite's busy handler polls; threads of one process wait on this lock instead.
        self._write_lock = threading.Lock()
        self._wal_flusher = WalFlusher(self.database_path)
        self._thread_state = threading.local()
        self._singletons: dict[type, Any] = {}
        if not has_current_schema:
            with self.get_lock("migrate"):
                migrate_database(self._writer, self.database_path)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """Pickle only the path: the receiving process opens its own connections."""
        return Workspace, (self.root,)

    @contextmanager
    def open_read_session(self) -> Iterator[Session]:
        """Open a session that reads one consistent snapshot."""
        with Session(self._reader, expire_on_commit=False) as session:
            yield session

    def fetch_rows(self, query: str, *parameters: object) -> list[Any]:
        """Run one SELECT, at a tenth of a session's overhead."""
        with closing(self._reader.raw_connection()) as connection:
            cursor: Any = connection.cursor()
            return list(cursor.execute(query, parameters))

    @contextmanager
    def open_write_session(self, durable: bool = True) -> Iterator[Session]:
        """Open one transaction. If `durable`, the commit is flushed to disk before the block exits."""
        with self._write_lock, Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session
        if durable:
            self._flush_wal()

    @contextmanager
    def open_raw_transaction(self) -> Iterator[sqlite3.Connection]:
        """Open a durable transaction on the sqlite3 driver, for frequent writes."""
        with self._write_lock, closing(self._writer.raw_connection()) as pooled:
            connection: Any = pooled.driver_connection
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
        self._flush_wal()

    @contextmanager
    def defer_flush(self) -> Iterator[None]:
        """Flush this thread's durable transactions once, when the block exits."""
        self._thread_state.is_deferred, self._thread_state.needs_flush = True, False
        try:
            yield
        finally:
            self._thread_state.is_deferred = False
        if self._thread_state.needs_flush:
            self._wal_flusher.flush_commits()

    def _flush_wal(self) -> None:
        if getattr(self._thread_state, "is_deferred", False):
            self._thread_state.needs_flush = True
        else:
            self._wal_flusher.flush_commits()

    def get_lock(self, name: str) -> BaseFileLock:
        """Return an interprocess lock. It is released when its holder dies, so it also detects killed jobs."""
        return FileLock(self.root / "locks" / name, thread_local=False)

    def is_locked(self, name: str) -> bool:
        # Testing a lock acquires it briefly, so tests are serialized.
        try:
            with self.get_lock("lock-test"), self.get_lock(name).acquire(timeout=0):
                return False
        except Timeout:
            return True

    def get_singleton[T](self, singleton_type: type[T]) -> T:
        """Return this workspace's only instance of `singleton_type`, for in-memory state that spans datasets."""
        if singleton_type not in self._singletons:
            self._singletons.setdefault(singleton_type, singleton_type())
        instance: T = self._singletons[singleton_type]
        return instance

    def vacuum_database(self) -> None:
        """Release free pages, `VACUUM_PAGE_COUNT` per transaction, then truncate the WAL."""
        with closing(self._writer.raw_connection()) as connection:
            cursor: Any = connection.cursor()
            for _ in range(0, cursor.execute("PRAGMA freelist_count").fetchall()[0][0], VACUUM_PAGE_COUNT):
                with self._write_lock:
                    cursor.executescript(f"PRAGMA incremental_vacuum({VACUUM_PAGE_COUNT})")
        # timeout=0: skip the checkpoint if a reader holds the WAL.
        with self._write_lock, closing(sqlite3.connect(self.database_path, timeout=0)) as checkpoint_connection:
            checkpoint_connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()
        self._release_machine_lock()
