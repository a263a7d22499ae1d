"""A model's log-probabilities for each step, and their sums for each pair."""

from sqlmodel import Field, SQLModel


class Scoring(SQLModel, table=True):
    """The models whose scores a dataset shows: those of its last `score`. A model is named by its fingerprint."""

    dataset_id: int = Field(primary_key=True)
    model: str
    model_name: str
    reference: str | None
    reference_name: str | None
    beta: float
    # Incremented whenever the dataset's pair scores change.
    version: int = 0


class StepScore(SQLModel, table=True):
    __tablename__ = "step_score"
    __table_args__ = ({"sqlite_with_rowid": False},)

    dataset_id: int = Field(primary_key=True)
    model: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    logp: float


class PairScore(SQLModel, table=True):
    """Derived from the step scores, for pairs that have them all."""

    __tablename__ = "pair_score"

    dataset_id: int = Field(primary_key=True)
    row: int = Field(primary_key=True)
    chosen_logp: float
    rejected_logp: float
    chosen_reference_logp: float | None
    rejected_reference_logp: float | None
    reward_margin: float | None
    dpo_loss: float | None
