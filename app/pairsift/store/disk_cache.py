"""Disk cache of query results as Arrow files, which speeds up a restart on a large dataset.

Rows are append-only, dataset ids are never reused, and a restarted scan has a new version. So a cache file is at worst
a prefix of the result, and the caller reads the rest. A missing, damaged or unwritable file costs only time.
"""

import os
import threading
from contextlib import suppress
from pathlib import Path

import polars as pl
import xxhash

from pairsift.store.migrations import list_revisions
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace

# Smaller results are read from SQLite quickly enough.
MIN_CACHED_ROW_COUNT = 5_000


def get_disk_cache_path(workspace: Workspace, dataset: Dataset, query: str, version: int) -> Path:
    """Return the cache file for `query`.

    `created_at` distinguishes datasets that got one id, as after a restore. The revision invalidates migrated values.
    """
    name = xxhash.xxh3_64_hexdigest(f"{list_revisions()[-1]} {dataset.created_at} {version} {query}".encode())
    return workspace.cache_directory / str(dataset.id) / f"{name}.arrow"


def read_disk_cache(path: Path) -> pl.DataFrame:
    try:
        with path.open("rb") as file:
            return pl.read_ipc(file)
    except OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException:
        return pl.DataFrame()


def write_disk_cache(path: Path, table: pl.DataFrame) -> None:
    temporary_path = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    with suppress(OSError, pl.exceptions.PolarsError):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with temporary_path.open("wb") as file:
                table.write_ipc(file)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
