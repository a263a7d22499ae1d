"""Request and response models of datasets."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from pairsift.schemas.base import EncodableText, ResponseModel
from pairsift.store.models.datasets import Dataset


class DatasetChange(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, str_max_length=4096)

    name: EncodableText | None = None
    student: EncodableText | None = Field(None, description="The model being trained. Empty: the source card's model.")
    tokenizer: EncodableText | None = Field(None, description="The data's tokenizer, used to show token boundaries.")


class DatasetResponse(ResponseModel):
    name: str | None
    source: str
    digest: str
    state: str = Field(description="`importing`, `ready` or `failed`.")
    error: str
    created_at: str
    layout: str
    rows: int
    runs: int
    source_rows: int
    scanned: int = Field(description="The number of rows whose screenshots are scanned.")
    markers: dict[str, str]
    coordinates: str
    student: str
    tokenizer: str
    has_tokens: bool = Field(description="If false, runs are rendered at export, and token counts are estimates.")
    skipped: list[dict[str, Any]] | None = Field(None, exclude_if=lambda value: value is None)
    pairing: dict[str, Any] | None = Field(None, exclude_if=lambda value: value is None)

    @classmethod
    def from_dataset(cls, dataset: Dataset, **extra_fields: object) -> Self:
        """`extra_fields` are the fields that a subclass adds."""
        return cls.model_validate(dataset.notes | dataset.model_dump() | extra_fields)


class DatasetRemovalResponse(ResponseModel):
    removed: str | None
