"""Export records. A running export holds a file lock, by which an interrupted one is detected."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from sqlmodel import Session, col, delete, select

from pairsift.errors import NotFoundError
from pairsift.store.models.exports import Export
from pairsift.store.workspace import Workspace

INTERRUPTED_MESSAGE = "The export was interrupted. Start it again."


@contextmanager
def register_export(workspace: Workspace, export: Export) -> Iterator[None]:
    """Insert `export`, and hold its lock for the duration of the context."""
    with ExitStack() as exit_stack:
        with workspace.open_write_session() as session:
            session.add(export)
            session.flush()
            exit_stack.enter_context(workspace.get_lock(_get_lock_name(export)))
        yield


def get_export(workspace: Workspace, export_id: int) -> Export:
    export = _load_export(workspace, export_id)
    if export.state == "running" and not workspace.is_locked(_get_lock_name(export)):
        export = _load_export(workspace, export_id)  # it may have finished before the lock was checked
        if export.state == "running":
            export.state, export.error = "failed", INTERRUPTED_MESSAGE
    return export


def list_exports(workspace: Workspace) -> list[Export]:
    """Return all exports, newest first."""
    with workspace.open_read_session() as session:
        exports = session.exec(select(Export).order_by(col(Export.id).desc())).all()
    return [get_export(workspace, export.id) if export.state == "running" else export for export in exports]


def update_export(workspace: Workspace, export_id: int, **values: Any) -> Export:
    with workspace.open_write_session(durable="state" in values) as session:
        return _require_export(session, export_id).sqlmodel_update(values)


def delete_export_record(workspace: Workspace, export_id: int) -> None:
    with workspace.open_write_session() as session:
        session.exec(delete(Export).where(col(Export.id) == export_id))


def get_export_directory(workspace: Workspace, export: Export) -> Path:
    return Path(export.folder) if export.folder else workspace.exports_directory / str(export.id)


def _load_export(workspace: Workspace, export_id: int) -> Export:
    with workspace.open_read_session() as session:
        return _require_export(session, export_id)


def _require_export(session: Session, export_id: int) -> Export:
    if not (0 < export_id < 1 << 63 and (export := session.get(Export, export_id))):
        raise NotFoundError(f"There is no export {export_id}.")
    return export


def _get_lock_name(export: Export) -> str:
    return f"export-{export.id}"
