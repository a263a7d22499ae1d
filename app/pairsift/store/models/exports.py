"""Export records."""

from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel

from pairsift.store.models.base import AUTOINCREMENT, get_timestamp


class Export(SQLModel, table=True):
    __table_args__ = AUTOINCREMENT

    id: int = Field(default=None, primary_key=True)
    dataset_id: int
    dataset: str
    # The output directory. Null for an export under `Workspace.exports_directory`.
    folder: str | None = None
    # running, done, failed or cancelled
    state: str = "running"
    cancel_requested: bool = False
    error: str = ""
    created_at: str = Field(default_factory=get_timestamp)
    rows_done: int = 0
    rows: int = 0
    size: int = 0
    summary: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
