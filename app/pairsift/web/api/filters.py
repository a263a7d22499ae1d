"""API routes for facets, completion, saved views and task lists."""

from typing import Annotated

from fastapi import APIRouter, Query

from pairsift.core.fields.distributions import count_field_facets
from pairsift.core.filters.completion import Completion, complete_filter
from pairsift.core.filters.facets import count_facets
from pairsift.core.filters.parser import MAX_FILTER_LENGTH
from pairsift.core.filters.user_fields import list_referenced_columns
from pairsift.schemas.filters import DeletedFilter, FacetsResponse, SavedTaskList, TaskListSummary, ViewRequest
from pairsift.services.saved_filters import summarize_task_lists, upsert_task_list, upsert_view
from pairsift.services.screenshots.scan import is_scanned
from pairsift.store.models.saved_filters import SavedView, TaskList
from pairsift.store.saved_filters import delete_saved_filter, get_saved_filter, list_saved_filters
from pairsift.web.dependencies import (
    FILE_BODY_SCHEMA,
    CurrentDataset,
    CurrentSnapshot,
    CurrentWorkspace,
    FilterQuery,
    PairAssignment,
    RequestBody,
)

router = APIRouter(tags=["filters"])

FilterPrefix = Annotated[str, Query(max_length=MAX_FILTER_LENGTH)]


@router.get("/datasets/{name}/facets", name="show_facets")
def get_facets(assignment: PairAssignment, dataset: CurrentDataset, q: FilterQuery = "") -> FacetsResponse:
    """Counts of the matching pairs by state, signal, app, model, tag, ending and your fields; of runs, by the last."""
    table = assignment.load_visible_table()
    mask = table.frame.select(table.compile_filter(q)).to_series()
    facets = count_facets(table.frame, mask, dataset.has_tokens) if dataset.has_pairs else {}
    facets |= count_field_facets(table.frame, mask, list_referenced_columns(table.frame.schema, q))
    is_complete = is_scanned(dataset) if dataset.has_pairs else dataset.state == "ready"
    return FacetsResponse(total=int(mask.sum()), partial=not is_complete, notices=table.list_notices(q), facets=facets)


@router.get("/datasets/{name}/completions", name="show_completions")
def get_completions(assignment: PairAssignment, typed: FilterPrefix) -> Completion:
    """The fields or values that complete `typed`, the filter up to the caret."""
    table = assignment.load_visible_table()
    return complete_filter(typed, table.frame, table.load_task_lists(), table.fields)


@router.get("/views", name="all_views")
def list_views(workspace: CurrentWorkspace) -> list[SavedView]:
    """The saved views, by name."""
    return list_saved_filters(workspace, SavedView)


@router.post("/datasets/{name}/views")
def save_view(snapshot: CurrentSnapshot, view: ViewRequest) -> SavedView:
    """Save a filter and a sort key in the workspace, replacing any view of that name."""
    return upsert_view(snapshot, view.name.strip(), view.filter, view.sort)[0]


@router.delete("/views/{view}")
def delete_view(workspace: CurrentWorkspace, view: str) -> DeletedFilter:
    """Delete a saved view."""
    delete_saved_filter(workspace, SavedView, view)
    return DeletedFilter(deleted=view)


@router.get("/datasets/{name}/task-lists", name="all_task_lists")
def list_task_lists(snapshot: CurrentSnapshot) -> list[TaskListSummary]:
    """The workspace's task lists, each with its pair count and unmatched ids in this dataset."""
    return summarize_task_lists(snapshot)


@router.put("/datasets/{name}/task-lists/{task_list}", openapi_extra=FILE_BODY_SCHEMA)
def save_task_list(snapshot: CurrentSnapshot, task_list: str, data: RequestBody, column: str = "") -> SavedTaskList:
    """Save the ids in a text or CSV file, sent as the body. `column` is a heading or a number from 1."""
    return upsert_task_list(snapshot, task_list, data, column)


@router.get("/task-lists/{task_list}", name="show_task_list")
def get_task_list(workspace: CurrentWorkspace, task_list: str) -> TaskList:
    """A list's ids."""
    return get_saved_filter(workspace, TaskList, task_list)


@router.delete("/task-lists/{task_list}")
def delete_task_list(workspace: CurrentWorkspace, task_list: str) -> DeletedFilter:
    """Delete a list. A filter that names it then returns 400."""
    delete_saved_filter(workspace, TaskList, task_list)
    return DeletedFilter(deleted=task_list)
