"""Datasets, their rows and their screenshots."""

from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field, SQLModel

from pairsift.store.models.base import AUTOINCREMENT, get_timestamp


class Dataset(SQLModel, table=True):
    __table_args__ = AUTOINCREMENT

    id: int = Field(default=None, primary_key=True)
    # Null while it loads beside the dataset that it replaces, and while it is being removed.
    name: str | None = Field(default=None, unique=True)
    replaces: int | None = None
    # A path, a Hub address or an upload's fingerprint; then # and the split, where the source has several.
    source: str
    # The name for an export's card, since a path is private.
    source_name: str
    stamp: str = ""
    digest: str = ""
    # importing, ready or failed
    state: str = "importing"
    error: str = ""
    created_at: str = Field(default_factory=get_timestamp)
    # The name of an importer. Only "pairs" has `rows`; the others have `runs`.
    layout: str = Field(default="pairs", sa_column_kwargs={"server_default": "pairs"})
    rows: int = 0
    runs: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    source_rows: int = 0
    # The number of leading rows that the screenshot scan has finished.
    scanned: int = 0
    markers: dict[str, str] = Field(sa_type=JSON)
    card: dict[str, Any] = Field(sa_type=JSON)
    coordinates: str = "grid"
    student: str = ""
    tokenizer: str = ""
    # If false, prompts are rendered and tokenized at export, and token counts are estimates.
    has_tokens: bool = Field(default=True, sa_column_kwargs={"server_default": "1"})
    # Provenance: the rollouts that were `skipped`, or the `pairing` that made it.
    notes: dict[str, Any] = Field(default_factory=dict, sa_type=JSON, sa_column_kwargs={"server_default": "{}"})

    @property
    def has_pairs(self) -> bool:
        return self.layout == "pairs"

    @property
    def from_pairing(self) -> bool:
        return "pairing" in self.notes

    @property
    def activity(self) -> str:
        """The label of the job that fills the dataset."""
        return "Pairing" if self.from_pairing else "Importing"

    @property
    def remedy(self) -> str:
        """The advice for a dataset whose state is not ready."""
        return "Pair it again" if self.from_pairing else "Import it again"


# For scanning a dataset's trajectories. Otherwise SQLite's planner takes the index that was created last, and
# trajectory_by_content reads in random disk order, ten times slower.
TRAJECTORY_BY_DATASET_INDEX = "trajectory INDEXED BY ix_trajectory_dataset_id"


class TrajectoryRecord(SQLModel, table=True):
    """One distinct trajectory content of a dataset. Several can have the same identity."""

    __tablename__ = "trajectory"
    __table_args__ = (Index("trajectory_by_content", "dataset_id", "content_hash", unique=True),)

    id: int = Field(default=None, primary_key=True)
    dataset_id: int = Field(index=True)
    content_hash: str
    identity: str = Field(index=True)
    task_id: str
    instruction: str
    model: str
    environment: str
    platform: str
    tags: str
    steps: int
    tokens: int
    images: int
    ending: str
    has_thought: bool
    loop_tokens: int
    gates: str
    gate_step: int | None
    gate_is_weak: bool
    bad_call_step: int | None
    episode_return: float | None = None
    actions_hash: str = Field(default="", sa_column_kwargs={"server_default": ""})
    system_hash: str = Field(default="", sa_column_kwargs={"server_default": ""})
    checker_reason: str = Field(default="", sa_column_kwargs={"server_default": ""})
    app: str = Field(default="", sa_column_kwargs={"server_default": ""})
    # See `core/evidence/profiles.py`.
    action_codes: str = Field(default="", sa_column_kwargs={"server_default": ""})
    typed_codes: str = Field(default="", sa_column_kwargs={"server_default": ""})
    answer_codes: str = Field(default="", sa_column_kwargs={"server_default": ""})
    instruction_coverage: float = Field(default=0, sa_column_kwargs={"server_default": "0"})
    hedge_count: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    reports_failure: bool = Field(default=False, sa_column_kwargs={"server_default": "0"})
    asks_user: bool = Field(default=False, sa_column_kwargs={"server_default": "0"})
    # `Trajectory.original_steps`, comma-separated; empty if each step has its original index.
    original_steps: str = Field(default="", sa_column_kwargs={"server_default": ""})


class TrajectoryContent(SQLModel, table=True):
    """The large columns, separate from `TrajectoryRecord` so that scanning the features reads few pages."""

    __tablename__ = "trajectory_content"

    id: int = Field(primary_key=True)
    searchable_actions: str
    screenshots: str
    metadata_text: str | None
    steps: bytes


class PairRecord(SQLModel, table=True):
    __tablename__ = "pair"

    dataset_id: int = Field(primary_key=True)
    row: int = Field(primary_key=True)
    identity: str
    chosen_id: int
    rejected_id: int
    task_id: str
    app: str
    evaluation_task: str
    margin: float | None
    pos_return: float | None
    neg_return: float | None
    diverges_at: int | None
    malformed: bool
    # The first problem's message; all are in `PairContent.problems`.
    problem: str


class PairContent(SQLModel, table=True):
    __tablename__ = "pair_content"

    dataset_id: int = Field(primary_key=True)
    row: int = Field(primary_key=True)
    problems: str
    manifest_entry: str | None
    cells: bytes


class UnpairedRecord(SQLModel, table=True):
    """A row of a dataset of unpaired trajectories."""

    __tablename__ = "run"

    dataset_id: int = Field(primary_key=True)
    row: int = Field(primary_key=True)
    trajectory_id: int
    malformed: bool
    problems: str
    # The row's file, relative to the source.
    origin: str
    cells: bytes


class PairScanResult(SQLModel, table=True):
    """The screenshot scan's result for one pair."""

    __tablename__ = "pair_screens"

    dataset_id: int = Field(primary_key=True)
    row: int = Field(primary_key=True)
    start_differs: bool
    same_ending: bool
    no_effect_step: int | None
    no_effect_count: int
    blank_side: str | None
    blank_step: int | None


class DerivedScreenshot(SQLModel, table=True):
    """A screenshot's fingerprint and thumbnail. Both are null if it could not be decoded."""

    __tablename__ = "derived_screenshot"

    key: str = Field(primary_key=True)
    fingerprint: bytes | None
    thumbnail: bytes | None
