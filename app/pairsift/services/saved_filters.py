"""Saved views and lists of evaluation task ids. Both are shared by all datasets of a workspace."""

from collections.abc import Sequence

from pairsift.core.filters.compiler import match_task_ids, parse_sort_key
from pairsift.core.filters.parser import quote_value
from pairsift.core.filters.task_ids import list_task_ids
from pairsift.formats.task_lists import parse_task_list
from pairsift.schemas.filters import SavedTaskList, TaskListSummary
from pairsift.services.snapshots import Snapshot
from pairsift.store.models.saved_filters import SavedView, TaskList
from pairsift.store.saved_filters import upsert_saved_filter


def upsert_view(snapshot: Snapshot, name: str, where: str, sort: str) -> tuple[SavedView, SavedView | None]:
    """Return the saved view and the view that it replaces. Raises `UserError` if `where` or `sort` is invalid."""
    snapshot.compile_filter(where)
    parse_sort_key(sort, snapshot.fields)
    view = SavedView(name=name, filter=where.strip(), sort=sort.strip())
    return view, upsert_saved_filter(snapshot.workspace, view)


def upsert_task_list(snapshot: Snapshot, name: str, data: bytes, column: str = "") -> SavedTaskList:
    task_ids, skipped = parse_task_list(data, _list_lowercase_task_ids(snapshot), column.strip())
    replaced = upsert_saved_filter(snapshot.workspace, TaskList(name=name, task_ids=task_ids))
    new_ids = {task_id.lower() for task_id in task_ids}
    removed_ids = [task_id for task_id in replaced.task_ids if task_id.lower() not in new_ids] if replaced else []
    return SavedTaskList(**dict(_summarize_task_list(snapshot, name, task_ids)), skipped=skipped, removed=removed_ids)


def summarize_task_lists(snapshot: Snapshot) -> list[TaskListSummary]:
    return [_summarize_task_list(snapshot, name, task_ids) for name, task_ids in snapshot.load_task_lists().items()]


def find_unmatched_task_ids(snapshot: Snapshot, task_ids: Sequence[str]) -> list[str]:
    existing_ids = _list_lowercase_task_ids(snapshot) if task_ids else set()
    return [task_id for task_id in task_ids if task_id.lower() not in existing_ids]


def _summarize_task_list(snapshot: Snapshot, name: str, task_ids: list[str]) -> TaskListSummary:
    return TaskListSummary(
        name=name,
        filter=f"touches:{quote_value(name)}",
        task_ids=task_ids,
        pairs=snapshot.pairs.select(match_task_ids(task_ids).sum()).item(),
        unmatched=find_unmatched_task_ids(snapshot, task_ids),
    )


def _list_lowercase_task_ids(snapshot: Snapshot) -> set[str]:
    return {task_id.lower() for task_id in list_task_ids(snapshot.pairs)}
