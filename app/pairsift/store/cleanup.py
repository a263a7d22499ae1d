"""Deletes the rows, screenshots and cache files of removed datasets."""

import json
import shutil

from sqlmodel import col, delete, select

from pairsift.store.datasets import (
    is_import_running,
)
from pairsift.store.models.datasets import (
    Dataset,
    DerivedScreenshot,
    PairContent,
    PairRecord,
    PairScanResult,
    TrajectoryContent,
    TrajectoryRecord,
    UnpairedRecord,
)
from pairsift.store.models.evidence import EvidenceRecord
from pairsift.store.models.fields import FieldRecord
from pairsift.store.scores import delete_scores
from pairsift.store.workspace import Workspace

# Rows deleted per transaction, so that a decision never waits long for the write lock.
DELETE_BATCH_SIZE = 500


def delete_disk_cache(workspace: Workspace, dataset_id: int) -> None:
    shutil.rmtree(workspace.cache_directory / str(dataset_id), ignore_errors=True)


def delete_orphaned_data(workspace: Workspace) -> None:
    """Delete removed and abandoned datasets, and the screenshots that no other dataset uses."""
    with workspace.get_lock("sweep"):
        with workspace.open_read_session() as session:
            datasets = session.exec(select(Dataset)).all()
        # A running import may use files that no stored row references yet. It calls this when it ends.
        if any(is_import_running(workspace, dataset) for dataset in datasets):
            return
        with workspace.open_read_session() as session:
            orphaned_ids = session.exec(select(Dataset.id).where(col(Dataset.name).is_(None))).all()
        if not orphaned_ids:
            return
        for dataset_id in orphaned_ids:
            _delete_rows(workspace, dataset_id)
            delete_disk_cache(workspace, dataset_id)
        _delete_unused_screenshots(workspace)
        with workspace.open_write_session(durable=False) as session:
            session.exec(delete(Dataset).where(col(Dataset.id).in_(orphaned_ids)))
        workspace.vacuum_database()


def list_used_screenshots(workspace: Workspace, dataset: Dataset | None = None) -> set[str]:
    """Return the screenshot keys of `dataset`, or of all datasets if it is None."""
    query = select(TrajectoryContent.screenshots)
    if dataset:
        query = query.where(TrajectoryRecord.dataset_id == dataset.id, TrajectoryContent.id == TrajectoryRecord.id)
        # See TRAJECTORY_BY_DATASET_INDEX.
        query = query.order_by(col(TrajectoryRecord.id))
    with workspace.open_read_session() as session:
        screenshot_lists = session.exec(query.execution_options(yield_per=1000))
        return {entry[0] for screenshots in screenshot_lists for entry in json.loads(screenshots) if entry}


def _delete_rows(workspace: Workspace, dataset_id: int) -> None:
    delete_scores(workspace, dataset_id)
    with workspace.open_write_session(durable=False) as session:
        for record_type in (FieldRecord, EvidenceRecord):
            session.exec(delete(record_type).where(col(record_type.dataset_id) == dataset_id))
    with workspace.open_read_session() as session:
        row_count = session.exec(select(Dataset.rows + Dataset.runs).where(Dataset.id == dataset_id)).one()
        ids = session.exec(select(TrajectoryRecord.id).where(TrajectoryRecord.dataset_id == dataset_id)).all()
    for start in range(0, row_count, DELETE_BATCH_SIZE):
        with workspace.open_write_session(durable=False) as session:
            for table in (PairRecord, PairContent, PairScanResult, UnpairedRecord):
                batch = col(table.dataset_id) == dataset_id, col(table.row) < start + DELETE_BATCH_SIZE
                session.exec(delete(table).where(*batch))
    for start in range(0, len(ids), DELETE_BATCH_SIZE):
        with workspace.open_write_session(durable=False) as session:
            for part in (TrajectoryContent, TrajectoryRecord):
                session.exec(delete(part).where(col(part.id).in_(ids[start : start + DELETE_BATCH_SIZE])))


def _delete_unused_screenshots(workspace: Workspace) -> None:
    used = list_used_screenshots(workspace)
    workspace.screenshots.delete_files_except(used)
    with workspace.open_read_session() as session:
        unused = [key for key in session.exec(select(DerivedScreenshot.key)) if key not in used]
    for start in range(0, len(unused), DELETE_BATCH_SIZE):
        with workspace.open_write_session(durable=False) as session:
            batch = unused[start : start + DELETE_BATCH_SIZE]
            session.exec(delete(DerivedScreenshot).where(col(DerivedScreenshot.key).in_(batch)))
