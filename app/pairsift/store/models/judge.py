"""A model judge's requests and opinions. Both are keyed by content, so they apply to every dataset."""

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel

from pairsift.store.models.base import AUTOINCREMENT


class JudgeRequestRecord(SQLModel, table=True):
    """A request that was answered or written to a batch file, with what is needed to validate its reply."""

    __tablename__ = "judge_request"

    # `JudgePrompt.key`
    key: str = Field(primary_key=True)
    model: str
    task_id: str
    # (identity, step count) by the run's letter.
    runs: dict[str, tuple[str, int]] = Field(sa_type=JSON)
    text_token_count: int
    min_image_token_count: int
    rubric_field: str
    rubric_question: str
    # JSON: the validated `Opinion` by identity. Null until a valid reply is stored.
    opinions: str | None = None


class JudgeOpinionRecord(SQLModel, table=True):
    """The latest opinion on a run. A record is replaced and never updated, so the highest id is a cache version."""

    __tablename__ = "judge_opinion"
    __table_args__ = AUTOINCREMENT

    id: int = Field(default=None, primary_key=True)
    identity: str = Field(unique=True)
    model: str
    probability: float | None
    reason: str
    first_wrong_step: int | None
