"""Queries for saved views and task lists. Names are case-insensitive, as in a filter."""

from sqlmodel import col, select

from pairsift.core.name_validation import validate_name
from pairsift.errors import NotFoundError
from pairsift.store.models.saved_filters import SavedView, TaskList
from pairsift.store.workspace import Workspace


def list_saved_filters[Saved: (SavedView, TaskList)](workspace: Workspace, model: type[Saved]) -> list[Saved]:
    with workspace.open_read_session() as session:
        return list(session.exec(select(model).order_by(col(model.name))))


def get_saved_filter[Saved: (SavedView, TaskList)](workspace: Workspace, model: type[Saved], name: str) -> Saved:
    for record in list_saved_filters(workspace, model):
        if record.name.lower() == name.lower():
            return record
    raise NotFoundError(f"No {'view' if model is SavedView else 'task list'} is saved under the name {name!r}.")


def upsert_saved_filter[Saved: (SavedView, TaskList)](workspace: Workspace, record: Saved) -> Saved | None:
    """Save `record`, and return the record of the same name that it replaces."""
    validate_name(record.name)
    with workspace.open_write_session() as session:
        records = session.exec(select(type(record))).all()
        existing = next((other for other in records if other.name.lower() == record.name.lower()), None)
        if existing:
            session.delete(existing)
            session.flush()
        session.merge(record)
        return existing


def delete_saved_filter[Saved: (SavedView, TaskList)](workspace: Workspace, model: type[Saved], name: str) -> None:
    with workspace.open_write_session() as session:
        session.delete(get_saved_filter(workspace, model, name))
