"""Response models of exports and export previews."""

from typing import Literal

from pydantic import Field

from pairsift.schemas.base import ResponseModel
lazy from pairsift.store.models.exports import Export

RowUnit = Literal["pair", "run"]


class TokenStatistics(ResponseModel):
    """What retokenization changed. `changed_texts`, `changed_responses` and `changed_prompts` count steps."""

    tokenizer: str
    changed_rows: int = 0
    changed_responses: int = 0
    changed_prompts: int = 0
    changed_texts: int = 0
    steps: int = 0
    tokens_before: int = 0
    tokens_after: int = 0


class ExportSummary(ResponseModel):
    """`rows`, `left_out`, `changed` and `splits` count source rows, each a `unit`.

    `records` is null until an export is done.
    """

    unit: RowUnit = Field("pair", exclude_if=lambda unit: unit == "pair")
    rows: int
    left_out: dict[str, int]
    changed: dict[str, int]
    format: str
    context: str
    validation: int | float
    seed: int
    splits: dict[str, int]
    # Absent from the records of older exports.
    notices: list[str] | None = Field(None, exclude_if=lambda notices: notices is None)
    records: dict[str, int] | None = None
    step_pairs: dict[str, int] | None = None

    @property
    def record_count(self) -> int:
        return sum((self.records or {}).values())


class ExportPreview(ExportSummary):
    problem: str | None


class ExportResponse(ExportSummary):
    id: int
    dataset: str
    folder: str | None
    state: str
    cancel_requested: bool = Field(exclude=True)
    error: str
    created_at: str
    rows_done: int
    size: int
    all: bool
    where: str
    recipe: str
    tokens: TokenStatistics | None = None

    @classmethod
    def from_export(cls, export: Export) -> ExportResponse:
        return cls.model_validate(export.summary | export.model_dump())


class DeletedExport(ResponseModel):
    deleted: int
