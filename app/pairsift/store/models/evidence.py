"""The stored evidence features."""

from sqlmodel import Field, SQLModel

from pairsift.store.models.base import AUTOINCREMENT


class EvidenceRecord(SQLModel, table=True):
    """The evidence of one dataset. A record is replaced and never updated, so its id is a cache version."""

    __tablename__ = "evidence"
    __table_args__ = AUTOINCREMENT

    id: int = Field(default=None, primary_key=True)
    dataset_id: int
    # Arrow IPC with `row` and a column for each feature.
    data: bytes
