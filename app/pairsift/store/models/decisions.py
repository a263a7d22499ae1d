"""Decisions and their subjects."""

from sqlmodel import Field, SQLModel

from pairsift.store.models.base import AUTOINCREMENT, get_timestamp


class DecisionRecord(SQLModel, table=True):
    """Append-only. Subjects are identities with no foreign key, so a decision outlives its dataset."""

    __tablename__ = "decision"
    __table_args__ = AUTOINCREMENT

    id: int = Field(default=None, primary_key=True)
    request_id: str | None = Field(default=None, unique=True)
    curator: str = Field(index=True)
    decided_at: str = Field(default_factory=get_timestamp)
    action: str
    side: str | None = None
    step: int | None = None
    reason: str = ""
    undoes: int | None = Field(default=None, index=True)
    value: float | None = None
    response: str = Field(default="", sa_column_kwargs={"server_default": ""})
    # The dataset in which it was made, for history and undo.
    dataset: str = ""
    filter: str | None = None
    subject_count: int = 0
    skipped: int = 0


class DecisionSubject(SQLModel, table=True):
    __tablename__ = "decision_subject"
    __table_args__ = ({"sqlite_with_rowid": False},)

    decision_id: int = Field(primary_key=True)
    identity: str = Field(primary_key=True, index=True)
    task_id: str = ""
    row: int | None = None
    # For a repair: the trajectory that becomes this pair's chosen side.
    replacement: str | None = None
    # Comma-separated, in the numbering of `Trajectory.original_steps`. If null, the decision's `step` applies.
    steps: str | None = None
