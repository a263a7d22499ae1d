"""Responses that list unpaired trajectories."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from pairsift.core.fields.columns import FieldValues, get_field_name, list_field_columns
from pairsift.core.trajectories.models import SIDES, Side
from pairsift.schemas.base import ResponseModel


class UnpairedTrajectory(ResponseModel):
    row: int
    identity: str
    task_id: str
    app: str
    instruction: str
    model: str
    effective_return: float | None = Field(alias="return")
    checker_reason: str | None
    steps: int
    tokens: int
    ending: str
    stored_return: float | None
    tags: list[str]
    kept: bool
    flagged: list[Side]
    duplicate: bool
    malformed: bool
    problem: str | None
    suspicion: float
    suspicion_reason: str
    judge_wrong: float | None
    judge_model: str | None
    judge_probability: float | None
    judge_reason: str | None
    judge_step: int | None
    file: str | None
    fields: FieldValues

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """`record` is a row of `services.trajectories.TrajectoryTable`."""
        derived_fields = {
            "stored_return": record["episode_return"],
            "checker_reason": record["checker_reason"] or None,
            "kept": record["approved"] and not record["rejected_flagged"],
            "tags": [tag for tag in record["tags"].split(",") if tag],
            "flagged": [side for side in SIDES if record[f"{side}_flagged"]],
            "file": record["origin"] or None,
            "fields": {get_field_name(column): record[column] for column in list_field_columns(record)},
        }
        return cls.model_validate({**record, **derived_fields})


class UnpairedTrajectoryList(ResponseModel):
    total: int
    notices: list[str]
    runs: list[UnpairedTrajectory]
