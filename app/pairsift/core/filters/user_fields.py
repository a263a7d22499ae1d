"""Filter fields for the field columns of a pair or run table."""

from collections.abc import Mapping

import polars as pl
from polars import col

from pairsift.core.fields.columns import get_field_name, list_field_columns
from pairsift.core.fields.values import get_field_type
from pairsift.core.filters.fields import Field
from pairsift.core.filters.parser import Term, parse_filter, walk_nodes
from pairsift.core.trajectories.models import SIDES


def build_filter_fields(schema: Mapping[str, pl.DataType]) -> dict[str, Field]:
    """Where a pair has no field NAME of its own, `field.NAME` matches either run. `has:` tests for a value."""
    fields = {column: _build_field(schema, column) for column in list_field_columns(schema)}
    for name in map(get_field_name, list_field_columns(schema, "chosen_field")):
        fields.setdefault(f"field.{name}", _build_field(schema, *(f"{side}_field.{name}" for side in SIDES)))
    has_value = {name: pl.any_horizontal(col(field.columns).is_not_null()) for name, field in fields.items()}
    return fields | {"has": Field("choice", "one of your fields has a value", choices=has_value)} if fields else {}


def list_referenced_columns(schema: Mapping[str, pl.DataType], where: str, sort: str = "") -> list[str]:
    """Return the field columns that the filter `where` or the key `sort` names."""
    names = [sort.strip().lower().removeprefix("-")]
    for term, _ in walk_nodes(parse_filter(where)):
        if isinstance(term, Term):
            names += map(str.lower, term.values) if term.field == "has" else [term.field or ""]
    fields = build_filter_fields(schema)
    return list(dict.fromkeys(column for name in names if name in fields for column in fields[name].columns))


def _build_field(schema: Mapping[str, pl.DataType], *columns: str) -> Field:
    field_type = get_field_type(schema[columns[0]])
    description = f"your {field_type} field" + (", on either run" if len(columns) > 1 else "")
    if field_type == "boolean":
        choices = {str(value).lower(): pl.any_horizontal(col(columns).eq_missing(value)) for value in (True, False)}
        return Field("choice", description, columns, choices)
    return Field("number" if field_type == "number" else "name", description, columns)
