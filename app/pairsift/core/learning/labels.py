"""Training labels from decisions, and the curve of wrong pairs found against pairs reviewed."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from polars import col

from pairsift.core.decisions.ledger import EXCLUDING_ACTIONS

# The column that holds the subject of each topic.
IDENTITY_COLUMNS = {"verdict": "identity", "chosen": "chosen_identity", "rejected": "rejected_identity"}
MAX_CURVE_POINT_COUNT = 100


@dataclass(frozen=True)
class ReviewPoint:
    """Of the first `reviewed` distinct pairs that were decided one by one, `found` are wrong."""

    reviewed: int
    found: int


def compute_labels(table: pl.DataFrame, decisions: pl.DataFrame) -> pl.DataFrame:
    """Return `row`, `is_wrong` and `weight` for each distinct decided row of `table`, in the order of review.

    `decisions` comes from `load_decision_table`. A bulk decision restates its filter, so it is no label. The rows that
    one decision on a trajectory reaches share a total weight of 1.
    """
    active = (
        decisions.lazy()
        .with_row_index("position")
        .unique(["topic", "identity", "curator"], keep="last")
        .filter(~col("in_bulk"), col("action").is_in(["keep", "approve", *EXCLUDING_ACTIONS]))
    )
    # An unpaired trajectory can be flagged on either side.
    row_decisions = pl.concat(
        table.lazy()
        .select("row", "identity", subject=column if column in table.columns else "identity")
        .join(active.filter(topic=topic), left_on="subject", right_on="identity")
        for topic, column in IDENTITY_COLUMNS.items()
    )
    labels = row_decisions.with_columns(weight=1 / col("identity").n_unique().over("position")).group_by("identity")
    return (
        labels.agg(
            col("row", "position").min(), col("weight").max(), is_wrong=col("action").is_in(EXCLUDING_ACTIONS).any()
        )
        .sort("position", "row")
        .select("row", "is_wrong", "weight")
        .collect()
    )


def build_review_curve(labels: pl.DataFrame) -> list[ReviewPoint]:
    """Return at most `MAX_CURVE_POINT_COUNT` evenly spaced points. The last one covers all `labels`."""
    found_counts, point_count = labels["is_wrong"].cum_sum(), min(len(labels), MAX_CURVE_POINT_COUNT)
    reviewed_counts = np.linspace(len(labels), 0, point_count, endpoint=False)[::-1].round().astype(int).tolist()
    return [ReviewPoint(count, found_counts[count - 1]) for count in reviewed_counts]
