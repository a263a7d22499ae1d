"""Converts JSON values and Polars columns to typed fields: Boolean, Int64, Float64 or String, null where empty."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import polars as pl

from pairsift.core.trajectories.metadata import replace_surrogates

FieldType = Literal["number", "boolean", "text"]
FieldSubject = Literal["pair", "run"]

ID_COLUMNS: dict[str, FieldSubject] = {"run_id": "run", "pair_id": "pair"}
# An imported value is stored under its identity. If several of the source's own ids have that identity, as reruns with
# equal responses do, it is stored under IDENTITY:ID, so that each can have another value.
KEY_SEPARATOR = ":"
MAX_FIELD_COUNT = 200
MAX_NESTING_DEPTH = 4
# Filters compare numbers as Float64, so a larger integer, usually an id, is text.
MAX_EXACT_INTEGER = 1 << 53
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.0|\.[0-9]{0,16}[1-9])?")


def normalize_field_name(name: str) -> str:
    """`Judge Score (%)` becomes `judge_score`. A dot separates the keys of nested objects."""
    parts = unicodedata.normalize("NFKC", name).lower().split(".")
    return ".".join(filter(None, (re.sub(r"\W+", "_", part).strip("_") for part in parts)))


def get_field_type(data_type: pl.DataType) -> FieldType:
    return "boolean" if data_type == pl.Boolean else "number" if data_type.is_numeric() else "text"


def flatten_object(values: Mapping[str, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    """Yield the values of a JSON object by dotted key, without lists."""
    for key, value in values.items():
        if not isinstance(value, dict | list):
            yield prefix + key, value
        elif isinstance(value, dict) and depth < MAX_NESTING_DEPTH:
            yield from flatten_object(value, f"{prefix}{key}.", depth + 1)


def build_series(values: Sequence[Any]) -> pl.Series:
    """`values` are JSON scalars. If they have several types, the result is text."""
    values = [None if value == "" or (type(value) is float and not math.isfinite(value)) else value for value in values]
    types = set(map(type, values)) - {type(None)}
    if types == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    if types <= {int, float} and not any(type(value) is int and abs(value) > MAX_EXACT_INTEGER for value in values):
        return pl.Series(values, dtype=pl.Float64 if float in types else pl.Int64)
    texts = (value if value is None or isinstance(value, str) else json.dumps(value) for value in values)
    return pl.Series([text and replace_surrogates(text) for text in texts], dtype=pl.String)


def parse_quoted_numbers(values: Sequence[Any]) -> Sequence[Any]:
    """Return numbers if every string of `values` is one as JSON would print it. "007" and "1.10" are not."""
    if all(_PLAIN_NUMBER.fullmatch(value) for value in values if isinstance(value, str) and value):
        return [json.loads(value) if isinstance(value, str) and value else value for value in values]
    return values


def convert_column(column: pl.Series) -> Iterator[pl.Series]:
    """Yield `column` as a field, one field for each member of a struct, or nothing for a list or bytes."""
    data_type = column.dtype
    if isinstance(data_type, pl.Struct):
        for member in column.struct.unnest():
            yield from convert_column(member.alias(f"{column.name}.{member.name}"))
    elif data_type == pl.Boolean:
        yield column
    elif data_type.is_integer() and (column.cast(pl.Int128).abs() <= MAX_EXACT_INTEGER).all():
        yield column.cast(pl.Int64)
    elif data_type.is_float() or data_type.is_decimal():
        # Through text, so that the Float32 0.1 equals a filter's 0.1.
        numbers = column if data_type == pl.Float64 else column.cast(pl.String).cast(pl.Float64)
        yield numbers.set(~numbers.is_finite(), None)
    elif data_type == pl.Duration:
        yield column.dt.total_seconds(fractional=True)
    elif not (data_type.is_nested() or data_type in (pl.Binary, pl.Object)):
        yield column.cast(pl.String).str.normalize("NFC").replace("", None)


def unify_types(columns: Sequence[pl.Series]) -> list[pl.Series]:
    """Cast `columns` to one type: Float64 for integers and floats, and text for any other mix."""
    data_types = {column.dtype for column in columns if column.count()} or {columns[0].dtype}
    mixed_type = pl.Float64() if all(data_type.is_numeric() for data_type in data_types) else pl.String()
    data_type = mixed_type if len(data_types) > 1 else data_types.pop()
    return [
        column.cast(data_type) if column.count() else pl.Series(column.name, [None] * len(column), data_type)
        for column in columns
    ]
