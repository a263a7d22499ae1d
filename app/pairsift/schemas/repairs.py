"""Response models of repairs."""

from typing import Literal

from pydantic import Field

from pairsift.schemas.base import ResponseModel

type RepairState = Literal["repairable", "repaired", "stuck"]


class RepairCandidateResponse(ResponseModel):
    identity: str
    model: str
    step_count: int = Field(serialization_alias="steps")
    token_count: int = Field(serialization_alias="tokens")
    dataset: str | None
    episode_return: float = Field(serialization_alias="return")
    checker_reason: str | None
    approved: bool
    allowed: bool
    obstacle: str | None


class RepairCaseResponse(ResponseModel):
    row: int
    identity: str
    task_id: str
    replacement: str | None
    state: RepairState
    obstacle: str | None
    candidate_count: int = Field(serialization_alias="offer_count")
    candidates: list[RepairCandidateResponse] = Field(serialization_alias="offers")
