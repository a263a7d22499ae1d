"""Request and response models of steps, their corrections and bulk masks."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from pairsift.core.decisions.ledger import MAX_RESPONSE_LENGTH
from pairsift.core.trajectories.corrections import CorrectionKind
from pairsift.core.trajectories.models import Side
from pairsift.schemas.base import EncodableText, ResponseModel

_Fraction = Annotated[float, Field(ge=0, le=1)]
_MAX_TEXT_LENGTH = 5_000


class ActionInput(BaseModel):
    """An action, which is written in the run's own response format and coordinate units."""

    model_config = ConfigDict(extra="forbid")

    kind: CorrectionKind
    point: tuple[_Fraction, _Fraction] | None = Field(None, description="x and y, as fractions of the screenshot.")
    end_point: tuple[_Fraction, _Fraction] | None = Field(None, description="The end of a swipe or drag.")
    text: EncodableText = Field(
        "", max_length=_MAX_TEXT_LENGTH, description="The text, keys, button, app, answer, status or scroll direction."
    )
    description: EncodableText = Field(
        "", max_length=_MAX_TEXT_LENGTH, description="The `Action:` line. An action with a point requires it."
    )


class CorrectionInput(BaseModel):
    model_config = ConfigDict(extra="forbid")

    response: EncodableText | None = Field(
        None, max_length=MAX_RESPONSE_LENGTH, description="For `mark_error`: the response that the step should have."
    )
    correction: ActionInput | None = Field(None, description="Instead of `response`: the action that it should take.")

    @model_validator(mode="after")
    def _require_one_form(self) -> Self:
        if self.response is not None and self.correction is not None:
            raise ValueError("pass `response` or `correction`, not both")
        return self

    @property
    def has_correction(self) -> bool:
        return self.response is not None or self.correction is not None


class CorrectionRequest(CorrectionInput):
    row: int = Field(strict=True)
    side: Side = "rejected"
    step: int = Field(strict=True)


class CorrectionPreview(ResponseModel):
    response: str
    label: str


class StepSummary(ResponseModel):
    """A step of a run, with the first matching `row` that has the run on `side`."""

    row: int
    side: Side
    run_id: str
    task_id: str
    step: int
    step_count: int = Field(alias="steps")
    actions: list[str]
    label: str
    text: str
    token_count: int = Field(alias="tokens")
    screenshot_key: str | None
    no_effect: bool | None = Field(description="Null unless the filter has is:no_effect.")
    repeated: bool
    bad_call: bool
    masked: bool
    error_marked: bool
    step_corrected: bool


class StepPage(ResponseModel):
    total: int
    offset: int
    limit: int
    steps: list[StepSummary]


class MaskPreview(ResponseModel):
    """What masking or unmasking a filter's steps would change. A run that several pairs share counts once."""

    step_count: int = Field(alias="steps")
    run_count: int = Field(alias="runs")
    affected_row_count: int = Field(alias="rows")
    skipped_count: int = Field(alias="skipped", description="The matching steps that would stay as they are.")
    notices: list[str]
