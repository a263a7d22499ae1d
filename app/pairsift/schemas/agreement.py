"""Response models of the agreement between curators."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from pairsift.core.decisions.agreement import Agreement
from pairsift.schemas.base import ResponseModel

type DisagreementKind = Literal["pair", "run", "return"]


class ConflictingDecision(ResponseModel):
    curator: str
    action: str
    side: str | None
    value: float | None
    reason: str
    decided_at: str
    trajectory_identity: str | None = Field(serialization_alias="run", description="Null for a verdict.")
    is_effective: bool = Field(exclude=True)


class Disagreement(ResponseModel):
    kind: DisagreementKind
    identity: str
    dataset: str
    row: int | None
    task_id: str
    instruction: str
    effective_action: str = Field(serialization_alias="stands")
    decisions: list[ConflictingDecision] = Field(serialization_alias="words", description="Vetoes and flags first.")


@dataclass(frozen=True)
class CuratorActivity:
    """Counts of single decisions that were not undone. `in_bulk` counts the subjects of bulk decisions."""

    curator: str
    decisions: int
    keeps: int
    vetoes: int
    flags: int
    approvals: int
    notes: int
    in_bulk: int
    last_at: str


class AgreementReport(ResponseModel):
    disagreements: list[Disagreement]
    agreement: dict[Literal["pairs", "runs"], Agreement]
    curators: list[CuratorActivity]
