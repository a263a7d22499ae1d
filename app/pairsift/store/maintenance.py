"""Integrity checks and queries for `backup`, `restore` and `doctor`."""

import errno
import json
import sqlite3
from collections.abc import Collection
from typing import Literal

from sqlmodel import col, delete, select

from pairsift.formats.images import compute_content_hash
from pairsift.store.cleanup import delete_disk_cache
from pairsift.store.datasets import SCAN_VERSION_KEY, get_scan_version
from pairsift.store.models.datasets import Dataset, DerivedScreenshot, PairScanResult
from pairsift.store.screenshot_files import KEY_PATTERN, ScreenshotFiles
from pairsift.store.workspace import Workspace


def find_database_error(connection: sqlite3.Connection) -> str | None:
    """Return the first error of SQLite's integrity check, or None."""
    try:
        (result,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
        # To SQLite, a file that was truncated to 0 bytes is a valid database.
        if connection.execute("SELECT 1 FROM sqlite_schema").fetchone() is None:
            return "it has no tables"
    except sqlite3.DatabaseError as error:
        return format_corruption_error(error)
    return None if result == "ok" else str(result).splitlines()[-1]


def format_corruption_error(error: sqlite3.DatabaseError) -> str:
    """Re-raises `error` unless it reports a corrupt database."""
    if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        raise error
    return str(error)


def read_verified_screenshot(files: ScreenshotFiles, key: str) -> bytes | Literal["missing", "damaged"]:
    try:
        content = files.get_path(key).read_bytes() if KEY_PATTERN.fullmatch(key) else b""
    except FileNotFoundError:
        return "missing"
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return "damaged"
    return content if compute_content_hash(content) == key.partition(".")[0] else "damaged"


def summarize_database(connection: sqlite3.Connection) -> tuple[int, int, set[str]]:
    """Return the dataset count, decision count and used screenshot keys. Raises `ValueError` for invalid JSON."""
    query = "SELECT (SELECT count(name) FROM dataset), (SELECT count(*) FROM decision)"
    dataset_count, decision_count = connection.execute(query).fetchone()
    rows = connection.execute("SELECT screenshots FROM trajectory_content")
    return dataset_count, decision_count, {entry[0] for (entries,) in rows for entry in json.loads(entries) if entry}


def delete_local_exports(connection: sqlite3.Connection) -> None:
    """For a backup: it lacks the files in exports/, and must not clean up the original's running exports."""
    with connection:
        connection.execute("DELETE FROM export WHERE folder IS NULL OR state != 'done'")


def invalidate_screenshot_analysis(workspace: Workspace, keys: Collection[str], dataset_ids: Collection[int]) -> None:
    """Make the next scan analyze the repaired screenshots `keys` and the datasets that use them again."""
    with workspace.open_write_session() as session:
        for key in keys:
            session.exec(delete(DerivedScreenshot).where(col(DerivedScreenshot.key) == key))
        session.exec(delete(PairScanResult).where(col(PairScanResult.dataset_id).in_(dataset_ids)))
        for dataset in session.exec(select(Dataset).where(col(Dataset.id).in_(dataset_ids))).all():
            dataset.scanned, dataset.notes = 0, dataset.notes | {SCAN_VERSION_KEY: get_scan_version(dataset) + 1}
    for dataset_id in dataset_ids:
        delete_disk_cache(workspace, dataset_id)
