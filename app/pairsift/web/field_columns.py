"""Selects the fields that the pair and run lists show as columns and as facets."""

from typing import Any
from urllib.parse import unquote

import polars as pl
from fastapi import Request

from pairsift.core.fields.columns import get_field_name, list_field_columns
from pairsift.core.fields.distributions import count_field_facets
from pairsift.core.filters.user_fields import list_referenced_columns

# Set by static/js/fields.js, with the dataset's path.
COOKIE_NAME = "field_columns"


def get_pinned_fields(request: Request) -> list[str]:
    return unquote(request.cookies.get(COOKIE_NAME, "")).split(",")


def build_field_context(request: Request, table: pl.DataFrame, mask: pl.Series, q: str, sort: str) -> dict[str, Any]:
    """The list shows the pinned fields and those that `q` or `sort` names. A run field's sides share a column."""
    names = {*get_pinned_fields(request), *map(get_field_name, list_referenced_columns(table.schema, q, sort))}
    columns = [column for column in list_field_columns(table.columns) if get_field_name(column) in names]
    return {
        "field_columns": [
            [column, column.replace("chosen", "rejected", 1)] if column.startswith("chosen") else [column]
            for column in columns
            if not column.startswith("rejected")
        ],
        "field_facets": count_field_facets(table, mask, columns),
    }
