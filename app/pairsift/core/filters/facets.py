"""Facet counts: a field's values, each with the number of pairs that `field:value` matches."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl
from polars import col

from pairsift.core.filters.fields import FIELDS, Field
from pairsift.core.filters.parser import quote_value
from pairsift.core.filters.trajectory_fields import TRAJECTORY_FIELDS

# By field name, in display order.
FACET_HEADINGS = {
    "is": "State",
    "left_out": "Left out as",
    "signal": "Signal",
    "app": "App",
    "chosen_model": "Chosen model",
    "rejected_model": "Rejected model",
    "rejected_tag": "Rejected tag",
    "chosen_ending": "Chosen ending",
}
FACET_STATES = ("unreviewed", "suspect", "kept", "vetoed", "flagged", "approved", "exported", "left_out")
TRAJECTORY_FACET_HEADINGS = {"is": "State", "model": "Model", "signal": "Signal", "tag": "Tag", "ending": "Ending"}
TRAJECTORY_FACET_STATES = ("success", "failure", "unscored", "unreviewed", "kept", "flagged")
COUNTABLE_KINDS = ("choice", "name", "model", "tags")
MAX_VALUE_COUNT = 50


@dataclass(frozen=True)
class FacetValue:
    value: str
    # None if it is not computed.
    pairs: int | None
    # The filter term that matches those pairs.
    term: str


def count_facets(pairs: pl.DataFrame, mask: pl.Series, has_tokens: bool = True) -> dict[str, list[FacetValue]]:
    """Count the rows in `mask`, omitting zero counts. States are in the order of `FACET_STATES`.

    Without tokens, "exported" is omitted: the count depends on the export's system prompt.
    """
    state_names = [name for name in FACET_STATES if has_tokens or name != "exported"]
    return _count_named_facets(pairs.lazy().filter(mask), FACET_HEADINGS, state_names, FIELDS)


def count_trajectory_facets(trajectories: pl.DataFrame) -> dict[str, list[FacetValue]]:
    return _count_named_facets(
        trajectories.lazy(), TRAJECTORY_FACET_HEADINGS, TRAJECTORY_FACET_STATES, TRAJECTORY_FIELDS
    )


def _count_named_facets(
    rows: pl.LazyFrame, names: Iterable[str], state_names: Iterable[str], fields: Mapping[str, Field]
) -> dict[str, list[FacetValue]]:
    facets = {name: count_field_values(rows, name, fields=fields) for name in names}
    states = {state.value: state for state in facets["is"]}
    facets["is"] = [states[name] for name in state_names]
    return {name: [value for value in values if value.pairs] for name, values in facets.items()}


def count_field_values(
    pairs: pl.LazyFrame, name: str, substring: str = "", fields: Mapping[str, Field] = FIELDS
) -> list[FacetValue]:
    """Return the most frequent values that contain `substring`. A choice is listed even if its count is 0."""
    field = fields[name]
    if field.kind == "choice":
        sums = pairs.select(**{value: condition.sum() for value, condition in field.choices.items()})
        counts = sums.unpivot(variable_name="value", value_name="pairs")
    else:
        columns = col(field.columns)
        values = pl.concat_list(columns.replace("", "clean").str.split(",") if field.kind == "tags" else columns)
        # Group first, so that the string operations run on distinct rows only.
        counts = pairs.group_by(columns).len("pairs").select("pairs", value=values.list.unique()).explode("value")
    # Filters ignore letter case, so case variants count as one value.
    counts = counts.group_by(key=col("value").str.to_lowercase()).agg(col("value").min(), col("pairs").sum())
    counts = counts.filter(col("key").str.contains(substring.lower(), literal=True))
    counts = counts.sort("pairs", "value", descending=[True, False]).head(MAX_VALUE_COUNT)
    rows = counts.collect(engine="in-memory").rows()
    return [FacetValue(value, pair_count, f"{name}:{quote_value(value)}") for _, value, pair_count in rows]
