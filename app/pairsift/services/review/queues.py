"""Review queues: the rows that match a filter, in review order."""

from typing import Literal

import polars as pl
from polars import col

from pairsift.core.filters.compiler import SORT_ALIASES
from pairsift.services.snapshots import Snapshot

# The subject of a review: each pair, or each distinct chosen trajectory.
ReviewUnit = Literal["pair", "run"]


def list_queue_rows(snapshot: Snapshot, where: str, sort: str, unit: ReviewUnit) -> pl.Series:
    """Return only the first row of each trajectory for `unit="run"`, and of each pair for a sort alias."""
    ordered = snapshot.pairs.select("row", "chosen_key", "pair_key")[snapshot.find_rows(where, sort)].lazy()
    if unit == "run" or sort in SORT_ALIASES:
        ordered = ordered.filter(col("chosen_key" if unit == "run" else "pair_key").is_first_distinct())
    return ordered.select("row").collect().to_series()
