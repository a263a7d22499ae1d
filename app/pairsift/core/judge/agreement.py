"""How well the judge agrees with the curators on which rows are wrong."""

from typing import NamedTuple

import polars as pl
from polars import col

from pairsift.core.audit.trajectory_signals import SUCCESS_THRESHOLD

# The judge doubts a row from this `judge_wrong` on.
DOUBT_THRESHOLD = 0.5

# Both are null for a row without a decision.
IS_PAIR_WRONG: pl.Expr = (
    pl.when(col("verdict").eq_missing("veto") | col("chosen_flagged") | col("rejected_flagged"))
    .then(True)
    .when(col("verdict") == "keep")
    .then(False)
)
IS_RETURN_WRONG = (col("episode_return") > SUCCESS_THRESHOLD) != (
    pl.when("chosen_flagged")
    .then(False)
    .when("rejected_flagged")
    .then(True)
    .when(col("approved") | col("corrected"))
    .then(col("return") > SUCCESS_THRESHOLD)
)


class AgreementCounts(NamedTuple):
    wrong_count: int
    wrong_doubted_count: int
    right_count: int
    right_doubted_count: int
    auroc: float | None


def compute_agreement(table: pl.DataFrame, is_wrong: pl.Expr) -> AgreementCounts:
    """Count the rows of `table` that have both `judge_wrong` and `is_wrong`."""
    rows = table.select("judge_wrong", is_wrong=is_wrong).drop_nulls()
    rows = rows.with_columns(is_doubted=col("judge_wrong") >= DOUBT_THRESHOLD, rank=col("judge_wrong").rank())
    wrong, right = rows.filter("is_wrong"), rows.filter(~col("is_wrong"))
    auroc = None
    if len(wrong) and len(right):
        # The Mann-Whitney statistic.
        auroc = (float(wrong["rank"].sum()) / len(wrong) - (len(wrong) + 1) / 2) / len(right)
    return AgreementCounts(
        len(wrong), int(wrong["is_doubted"].sum()), len(right), int(right["is_doubted"].sum()), auroc
    )
