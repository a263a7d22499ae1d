"""The audit of a dataset of unpaired trajectories."""

from pydantic import Field

from pairsift.core.learning.labels import ReviewPoint
from pairsift.schemas.base import ResponseModel
from pairsift.schemas.pairing import UnpairedTasks


class OutcomeCounts(ResponseModel):
    runs: int
    successes: int = Field(description="The number of runs with a return above 0.5, as corrected.")
    unscored: int
    success_rate: float | None = Field(description="Among the runs with a return.")
    mean_return: float | None


class GroupOutcomes(OutcomeCounts):
    name: str
    filter: str = Field(description="The filter that matches the group's runs.")


class TaskOutcomes(ResponseModel):
    """The number of tasks by the outcomes of their scored runs."""

    always_succeed: int
    mixed: int
    never_succeed: int


class PairingYield(ResponseModel):
    """What `pairsift pair` makes with its default rules."""

    pairs: int
    tasks: int
    unpaired_tasks: list[UnpairedTasks]


class SkippedRuns(ResponseModel):
    reason: str
    files: list[str]


class TrajectoryAudit(OutcomeCounts):
    dataset: str
    partial: bool = Field(description="True until the import has ended.")
    tasks: int
    duplicates: int
    malformed: int
    suspect: int
    reviewed: int
    flagged: int
    review_curve: list[ReviewPoint]
    signals: dict[str, int]
    by_model: list[GroupOutcomes]
    by_app: list[GroupOutcomes]
    by_task: list[GroupOutcomes]
    by_tag: list[GroupOutcomes]
    by_ending: list[GroupOutcomes]
    task_outcomes: TaskOutcomes
    pairing: PairingYield | None = Field(description="Null until the import has ended.")
    skipped: list[SkippedRuns] = Field(description="The source's runs that were not imported, by cause.")
