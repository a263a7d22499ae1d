"""Parses a list of task ids: one or several per line, or a column of a CSV file."""

import re
from collections.abc import Collection
from itertools import takewhile
from typing import NamedTuple

from pairsift.core.filters.task_ids import extract_task_ids, has_id_form, is_qualified_id
from pairsift.errors import UserError
from pairsift.formats.csv_reader import read_csv_rows

MAX_LIST_BYTES = 4 << 20
# In order of preference, normalized by `_normalize_heading`.
ID_HEADINGS = ("evaluationtaskid", "evaluationtask", "evaltaskid", "evaltask", "taskid", "taskname", "task", "id")
# The header must be among this many non-blank rows.
MAX_HEADER_ROW_COUNT = 10


class ParsedTaskList(NamedTuple):
    ids: list[str]
    # Titles, the header, comments, and the non-id columns of a table without a header.
    skipped: list[str]


def parse_task_list(data: bytes, existing_ids: Collection[str], column: str = "") -> ParsedTaskList:
    """`existing_ids` are a dataset's ids in lower case. Other ids are returned too, since datasets share a list."""
    if len(data) > MAX_LIST_BYTES:
        raise UserError(f"The list is larger than {MAX_LIST_BYTES >> 20} MB. Check that it is the right file.")
    rows = [values for values in read_csv_rows(data) if values]
    if rows and rows[0][0].startswith(("[", "{")):
        raise UserError("The list looks like JSON. Provide one task id per line, or a CSV file.")
    header_index, named_index = _find_header(rows, existing_ids, column)
    first_index = header_index + 1
    # If ids can contain spaces, a title is indistinguishable from an id.
    if header_index < 0 and not any(" " in task_id for task_id in existing_ids):
        first_index = len(list(takewhile(lambda values: _is_title(values, existing_ids), rows)))
    body = [values for values in rows[first_index:] if not _is_comment(values)]
    skipped_rows = [*rows[:first_index], *filter(_is_comment, rows[first_index:])]
    skipped = [", ".join(filter(None, values)) for values in skipped_rows]
    columns, headings = _group_by_column(body), rows[header_index] if header_index >= 0 else []
    if column and named_index is not None:
        indexes = {named_index}
    else:
        indexes = set(_select_id_columns(columns, existing_ids, named_index, headings))
        if not headings:
            skipped += [f"column {index + 1} ({columns[index][0]}, …)" for index in columns if index not in indexes]
    ids: dict[str, str] = {}
    for value in (value for values in body for index, value in enumerate(values) if value and index in indexes):
        for task_id in extract_task_ids(value, existing_ids) or [value]:
            ids.setdefault(task_id.lower(), task_id)
    if not ids:
        raise UserError("The list contains no task id. Provide one per line, or a CSV file with a task_id column.")
    return ParsedTaskList(list(ids.values()), skipped)


def _find_header(rows: list[list[str]], existing_ids: Collection[str], column: str) -> tuple[int, int | None]:
    """Return the header's row index, or -1, and the index of the id column."""
    if column.isdecimal() and len(column) < 6 and int(column):
        return _find_header(rows, existing_ids, "")[0], int(column) - 1
    for heading in [_normalize_heading(column)] if column else ID_HEADINGS:
        for row_index, values in enumerate(rows[:MAX_HEADER_ROW_COUNT]):
            if not column and not _is_comment(values) and _contains_existing_id(values, existing_ids):
                break
            for column_index, value in enumerate(values):
                if _normalize_heading(value) in (heading, f"{heading}s") and (column or "." not in value):
                    return row_index, column_index
    if column:
        raise UserError(f"The list has no column headed {column!r}. Set column to a heading, or a number from 1.")
    return -1, None


def _normalize_heading(value: str) -> str:
    return re.sub(r"[\W_]", "", value.lower())


def _is_comment(values: list[str]) -> bool:
    """Also true for a Markdown fence and a row of totals. A first value such as #1 is a row number."""
    has_total_label = len(values) > 1 and _normalize_heading(values[0]) in ("total", "totals")
    is_total = has_total_label and not any(map(is_qualified_id, values))
    return is_total or (values[0].startswith(("#", "```")) and not values[0][1:].isdecimal())


def _is_title(values: list[str], existing_ids: Collection[str]) -> bool:
    return _is_comment(values) or not any(extract_task_ids(value, existing_ids) for value in values)


def _contains_existing_id(values: list[str], existing_ids: Collection[str]) -> bool:
    return any(task_id.lower() in existing_ids for value in values for task_id in extract_task_ids(value, existing_ids))


def _group_by_column(rows: list[list[str]]) -> dict[int, list[str]]:
    """Return the non-empty values by column index."""
    columns: dict[int, list[str]] = {}
    for values in rows:
        for index, value in enumerate(values):
            if value:
                columns.setdefault(index, []).append(value)
    return dict(sorted(columns.items()))


def _select_id_columns(
    columns: dict[int, list[str]], existing_ids: Collection[str], named_index: int | None, headings: list[str]
) -> list[int]:
    matching = [index for index, values in columns.items() if _contains_existing_id(values, existing_ids)]
    # One heading above several columns is a title.
    if named_index is not None and len(list(filter(None, headings))) > 1:
        return [named_index] if named_index in matching or not matching else matching
    if len(columns) <= 1 or all(len(values) == 1 for values in columns.values()):
        return list(columns)
    if not matching and not all(is_qualified_id(value) for values in columns.values() for value in values):
        raise UserError(
            f"The list has {len(columns)} columns, and none is headed task_id or contains a task of this dataset. "
            "Specify which column has the ids."
        )
    return [index for index, values in columns.items() if index in matching or _can_contain_ids(values, existing_ids)]


def _can_contain_ids(values: list[str], existing_ids: Collection[str]) -> bool:
    """False only for a column of prose, numbers or repeated labels: dropping an id would export its task."""
    ids = [task_id for value in values for task_id in extract_task_ids(value, existing_ids)]
    if any(map(is_qualified_id, ids)):
        return True
    if any(" " in value and not has_id_form(value.split()[0]) for value in values) or not ids:
        return any(" " in task_id for task_id in existing_ids)
    if not any(re.search(r"[^\W\d_]", task_id) for task_id in ids):
        return any(map(str.isdecimal, existing_ids))
    return len(set(ids)) > len(ids) / 2
