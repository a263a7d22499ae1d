"""The field columns of a pair or run table: `field.NAME`, `chosen_field.NAME` and `rejected_field.NAME`."""

from collections.abc import Iterable

import polars as pl

FIELD_PREFIXES = ("field.", "chosen_field.", "rejected_field.")

type FieldValues = dict[str, bool | int | float | str | None]


def list_field_columns(columns: Iterable[str], prefix: str = "") -> list[str]:
    """`prefix` is "field", "chosen_field" or "rejected_field", or "" for all three."""
    return [column for column in columns if column.startswith(f"{prefix}." if prefix else FIELD_PREFIXES)]


def get_field_name(column: str) -> str:
    return column.partition(".")[2]


def build_field_struct(columns: Iterable[str], prefix: str) -> pl.Expr:
    """Return the fields of `prefix` as one struct, by name. Without fields, it is an empty struct."""
    members = [pl.col(column).alias(get_field_name(column)) for column in list_field_columns(columns, prefix)]
    return pl.struct(members) if members else pl.lit({}, pl.Struct({}))
