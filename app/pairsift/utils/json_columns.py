"""Encoding a Polars frame as JSON column by column, with the same text as `json.dumps` gives for each row."""

import json
from collections.abc import Iterator
from itertools import groupby

import polars as pl

from pairsift.utils.progress import prefetch_items

# Matches a character that `json.dumps` escapes.
_ESCAPED_CHARACTER = r"[^ !#-\[\]-~]"
_encode_value = json.JSONEncoder(allow_nan=False).encode

# Text that is the same in every row, or each row's text.
type _Part = str | pl.Series


def encode_json_batches(values: pl.Series, batch_size: int) -> Iterator[list[str]]:
    """Yield the JSON text of each of `values`. Polars' own writers differ in separators, escapes and floats."""
    frame, text = _build_concatenation(list(_encode_parts(values)), len(values))
    for batch in prefetch_items(batch.with_columns(text=text) for batch in frame.iter_slices(batch_size)):
        yield batch["text"].to_list()


def _build_concatenation(parts: list[_Part], row_count: int) -> tuple[pl.DataFrame, pl.Expr]:
    """Return a frame of the series in `parts`, and an expression on it that concatenates all `parts`."""
    columns: dict[str, pl.Series] = {}
    operands: list[pl.Expr] = []
    for is_constant, group in groupby(parts, lambda part: isinstance(part, str)):
        if is_constant:
            operands.append(pl.lit("".join(map(str, group))))
        else:
            new_columns = {str(index): pl.Series(part) for index, part in enumerate(group, len(columns))}
            columns |= new_columns
            operands += map(pl.col, new_columns)
    return pl.DataFrame(columns, height=row_count), pl.concat_str(operands)


def _encode_parts(values: pl.Series) -> Iterator[_Part]:
    if values.null_count() == len(values):
        yield "null"
    elif isinstance(values.dtype, pl.Struct) and values.dtype.fields:
        parts: list[_Part] = []
        for member in values.struct.unnest():
            parts += f"{', ' if parts else '{'}{_encode_value(member.name)}: ", *_encode_parts(member)
        if values.has_nulls():
            frame, text = _build_concatenation([*parts, "}"], len(values))
            yield frame.select(pl.when(values.is_not_null()).then(text).otherwise(pl.lit("null"))).to_series()
        else:
            yield from (*parts, "}")
    elif values.dtype.is_integer() or values.dtype == pl.Boolean:
        yield values.cast(pl.String).fill_null("null")
    elif values.dtype == pl.String and not values.has_nulls() and not values.str.contains(_ESCAPED_CHARACTER).any():
        yield from ('"', values, '"')
    else:
        distinct = values.unique().to_frame("value")
        texts = pl.Series("text", map(_encode_value, distinct["value"].to_list()), pl.String)
        joined = values.to_frame("value").join(distinct.with_columns(texts), "value", "left", maintain_order="left")
        yield joined["text"].fill_null("null")
