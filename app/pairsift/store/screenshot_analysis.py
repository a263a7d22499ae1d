"""Stores the screenshot scan's output: thumbnails, fingerprints and a result for each pair."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import insert
from sqlmodel import Session, select

from pairsift.errors import ConflictError
from pairsift.store.datasets import get_scan_version, require_dataset_record
from pairsift.store.models.datasets import Dataset, DerivedScreenshot, PairScanResult
from pairsift.store.workspace import Workspace


def load_thumbnail(workspace: Workspace, key: str) -> bytes | None:
    with workspace.open_read_session() as session:
        return session.exec(select(DerivedScreenshot.thumbnail).where(DerivedScreenshot.key == key)).first()


def load_fingerprints(workspace: Workspace, keys: Collection[str]) -> dict[str, bytes | None]:
    """Return the fingerprints of the `keys` that have been decoded."""
    with workspace.open_read_session() as session:
        records = session.connection().exec_driver_sql(
            "SELECT key, fingerprint FROM derived_screenshot WHERE key IN (SELECT value FROM json_each(?))",
            (json.dumps(list(keys)),),
        )
        return {record.key: record.fingerprint for record in records}


def save_derived_screenshots(
    workspace: Workspace,
    derived: Sequence[tuple[str, bytes | None, bytes | None]],
    scanned_dataset: Dataset | None = None,
) -> None:
    """Insert (key, thumbnail, fingerprint) tuples."""
    if derived:
        with workspace.open_write_session(durable=False) as session:
            if scanned_dataset:
                _require_same_scan(session, scanned_dataset)
            session.connection().exec_driver_sql(
                "INSERT OR REPLACE INTO derived_screenshot (key, thumbnail, fingerprint) VALUES (?, ?, ?)",
                list(derived),
            )


def save_scan_results(
    workspace: Workspace, dataset: Dataset, first_row: int, results: Sequence[dict[str, Any]]
) -> None:
    """Insert `results` from `first_row` on. Existing rows, from a concurrent scan, are equal and stay."""
    records = [result | {"dataset_id": dataset.id, "row": row} for row, result in enumerate(results, first_row)]
    with workspace.open_write_session(durable=False) as session:
        dataset_record = _require_same_scan(session, dataset)
        session.connection().execute(insert(PairScanResult).prefix_with("OR IGNORE"), records)
        dataset_record.scanned = max(dataset_record.scanned, first_row + len(results))


def _require_same_scan(session: Session, dataset: Dataset) -> Dataset:
    dataset_record = require_dataset_record(session, dataset)
    if get_scan_version(dataset_record) != get_scan_version(dataset):
        raise ConflictError(f"Screenshots of {dataset.name} were restored during the scan. Try again.")
    return dataset_record
