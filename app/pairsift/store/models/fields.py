"""The user's own fields."""

from sqlmodel import Field, SQLModel

from pairsift.store.models.base import AUTOINCREMENT


class FieldRecord(SQLModel, table=True):
    """All values of one field. A record is replaced and never updated, so the ids are a cache version."""

    __tablename__ = "field"
    __table_args__ = AUTOINCREMENT

    id: int = Field(default=None, primary_key=True)
    # Null for an imported field, which applies to every dataset.
    dataset_id: int | None = None
    # pair or run
    subject: str
    name: str
    # import, column or metadata
    origin: str
    # Arrow IPC with the column `value`, keyed by `identity`, or by `row` and the trajectory's `id`.
    data: bytes
