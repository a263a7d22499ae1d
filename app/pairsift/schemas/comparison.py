"""Requests and responses of dataset comparisons."""

from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from pairsift.core.dataset_diff import DatasetDiff, RowDigest
from pairsift.schemas.base import EncodableText, ResponseModel
from pairsift.schemas.jobs import Job


class ComparisonRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    before: EncodableText = Field(description="A dataset's name, or export:ID.")
    after: EncodableText = Field(description="A dataset's name, or export:ID.")


class ComparedRow(ResponseModel):
    split: str | None
    row: int
    identity: str
    task_id: str

    @classmethod
    def from_digest(cls, digest: RowDigest, **extra_fields: object) -> Self:
        split = digest.split or None
        return cls(split=split, row=digest.row, identity=digest.identity, task_id=digest.task_id, **extra_fields)


class UnmatchedRow(ComparedRow):
    duplicate: bool = Field(description="The other dataset has this identity too, in fewer rows.")


class ChangedRow(ComparedRow):
    was_row: int
    parts: list[str] = Field(serialization_alias="in")


class ComparisonResponse(ResponseModel):
    before: str
    after: str
    unchanged: int
    added: list[UnmatchedRow]
    removed: list[UnmatchedRow]
    changed: list[ChangedRow]

    @classmethod
    def from_diff(cls, before: str, after: str, diff: DatasetDiff) -> Self:
        return cls(
            before=before,
            after=after,
            unchanged=diff.unchanged_count,
            added=[UnmatchedRow.from_digest(new, duplicate=is_duplicate) for new, is_duplicate in diff.added],
            removed=[UnmatchedRow.from_digest(old, duplicate=is_duplicate) for old, is_duplicate in diff.removed],
            changed=[ChangedRow.from_digest(new, was_row=old.row, parts=parts) for old, new, parts in diff.changed],
        )


@dataclass
class ComparisonJob(Job):
    result: ComparisonResponse | None = None
