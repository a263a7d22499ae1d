"""The distribution of a field column, for facets and charts. Each value's term matches exactly its rows."""

import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

import polars as pl

from pairsift.core.fields.columns import list_field_columns
from pairsift.core.filters.facets import FacetValue, count_field_values
from pairsift.core.filters.user_fields import build_filter_fields

# A number with more distinct values than this is counted in about as many bins.
MAX_BIN_COUNT = 8
MAX_FACET_COUNT = 6
# Text with more distinct values than this in a sample is free text.
MAX_CATEGORY_COUNT = 200
SAMPLE_SIZE = 2000


def count_field_facets(
    table: pl.DataFrame, mask: pl.Series, shown_columns: Sequence[str] = ()
) -> dict[str, list[FacetValue]]:
    """Count the rows in `mask` by `shown_columns`, and by other fields up to `MAX_FACET_COUNT`, except free text."""
    columns = list(shown_columns)
    for column in list_field_columns(table.columns):
        if len(columns) < MAX_FACET_COUNT and column not in columns and not is_free_text(table[column]):
            columns.append(column)
    facets = {column: count_distribution(table[column].filter(mask)) for column in columns}
    return {column: [value for value in values if value.pairs] for column, values in facets.items()}


def is_free_text(column: pl.Series) -> bool:
    """True for ids and notes, whose most frequent values say little."""
    if column.dtype != pl.String:
        return False
    sample = column.drop_nulls().gather_every(column.count() // SAMPLE_SIZE + 1)
    return sample.n_unique() > min(MAX_CATEGORY_COUNT, max(MAX_BIN_COUNT, len(sample) // 2))


def count_distribution(column: pl.Series, bin_edges: Sequence[Decimal] | None = None) -> list[FacetValue]:
    """Count the most frequent values or the bins of numbers, and then the rows without a value."""
    name = column.name
    if not column.dtype.is_numeric():
        table = column.to_frame()
        counts = count_field_values(table.lazy(), name, fields=build_filter_fields(table.schema))
    elif edges := compute_bin_edges(column) if bin_edges is None else bin_edges:
        counts = [
            FacetValue(
                f"{low:f} to {high - 1:f}" if column.dtype.is_integer() else f"{low:f} to {high:f}",
                int(column.is_between(float(low), float(high), closed="left").sum()),
                f"{name}:{low:f}..{high - 1:f}" if column.dtype.is_integer() else f"({name}>={low:f} {name}<{high:f})",
            )
            for low, high in pairwise(edges)
        ]
    else:
        value_counts = column.drop_nulls().value_counts().sort(name).rows()
        counts = [FacetValue(str(value), count, f"{name}:{value}") for value, count in value_counts]
    return counts + ([FacetValue("(no value)", column.null_count(), f"-has:{name}")] if column.has_nulls() else [])


def compute_bin_edges(column: pl.Series) -> list[Decimal]:
    """Return multiples of 1, 2 or 5 times a power of ten that enclose the numbers, or [] if there are few."""
    if not column.dtype.is_numeric() or column.drop_nulls().n_unique() <= MAX_BIN_COUNT:
        return []
    minimum, maximum = Decimal(str(column.min())), Decimal(str(column.max()))
    min_width = (maximum - minimum) / MAX_BIN_COUNT
    width = next(
        width for factor in (1, 2, 5, 10) if (width := Decimal(factor).scaleb(min_width.adjusted())) >= min_width
    )
    indices = range(math.floor(minimum / width), math.floor(maximum / width) + 2)
    return [(index * width).normalize() for index in indices]
