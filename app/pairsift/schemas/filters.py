"""Request and response models for facets, saved views and task lists."""

from pydantic import BaseModel, ConfigDict, Field

from pairsift.core.filters.facets import FacetValue
from pairsift.schemas.base import EncodableText, ResponseModel


class FacetsResponse(ResponseModel):
    total: int
    partial: bool
    notices: list[str]
    facets: dict[str, list[FacetValue]]


class ViewRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: EncodableText
    filter: EncodableText = ""
    sort: EncodableText = ""


class DeletedFilter(ResponseModel):
    deleted: str


class TaskListSummary(ResponseModel):
    name: str
    filter: str
    task_ids: list[str]
    pairs: int = Field(description="The number of the dataset's pairs that `filter` matches.")
    unmatched: list[str] = Field(description="The ids that match no task of the dataset.")


class SavedTaskList(TaskListSummary):
    skipped: list[str] = Field(description="The lines and columns of the file that contain no task id.")
    removed: list[str] = Field(description="The ids that only the replaced list had.")
