"""Requests and responses of pairings."""

from pydantic import Field

from pairsift.core.audit.shortcuts import Shortcuts
from pairsift.core.pairing.builder import GateCounts
from pairsift.core.pairing.rules import Rules
from pairsift.schemas.base import EncodableText, ResponseModel


class PairingRequest(Rules):
    datasets: tuple[EncodableText, ...] = Field((), description="The source datasets. Empty: those of unpaired runs.")
    name: EncodableText = Field("", description="The name of the new dataset. A preview needs none.")
    replace: bool = Field(False, description="Replace an earlier pairing of that name.")

    @property
    def rules(self) -> Rules:
        return Rules(**self.model_dump(include=set(Rules.model_fields)))


class UnpairedTasks(ResponseModel):
    cause: str
    reason: str
    tasks: list[str]


class PairingSummary(ResponseModel):
    datasets: list[str]
    pairs: int
    tasks: int = Field(description="The number of tasks with a pair.")
    distinct_chosen: int
    distinct_rejected: int
    runs: int
    distinct_runs: int
    malformed_runs: int
    unusable_runs: int = Field(description="The number of runs without a task id or a return.")
    shortcuts: Shortcuts = Field(description="The figures that the new dataset's audit will have.")
    matched_tasks: dict[str, str] = Field(
        description="For each differently spelled task id, the id that its pairs get."
    )
    gates: list[GateCounts]
    unpaired_tasks: list[UnpairedTasks] = Field(serialization_alias="barren")
