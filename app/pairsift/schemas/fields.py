"""Responses about the user's own fields."""

from pydantic import Field

from pairsift.core.fields.values import FieldSubject, FieldType
from pairsift.schemas.base import ResponseModel


class ImportedField(ResponseModel):
    name: str
    type: FieldType
    value_count: int = Field(alias="values")


class FieldImportResult(ResponseModel):
    subject: FieldSubject
    matched_count: int = Field(alias="matched", description="The number of distinct runs or pairs that the ids match.")
    unmatched_count: int
    unmatched: list[str] = Field(description="The ids that match nothing. Their rows are not stored.")
    fields: list[ImportedField]
    notices: list[str]


class FieldSummary(ResponseModel):
    name: str
    subject: FieldSubject
    type: FieldType
    origins: list[str] = Field(description="Any of import, column and metadata.")
    filters: list[str] = Field(description="Its names in a filter or a sort key.")
    row_count: int = Field(alias="rows", description="The number of the dataset's rows that have a value.")


class RemovedField(ResponseModel):
    deleted: str
