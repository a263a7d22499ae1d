"""Hiding the judge's opinions on the rows of a blind review."""

from collections.abc import Collection

import polars as pl
from polars import col

from pairsift.core.audit.suspicion import JUDGE_COLUMN, JUDGE_TERM
from pairsift.core.fields.columns import get_field_name, list_field_columns
from pairsift.core.judge.columns import OPINION_SCHEMA


def list_opinion_columns(columns: Collection[str], rubric_fields: Collection[str]) -> list[str]:
    names = {JUDGE_COLUMN, *(prefix + name for prefix in ("", "chosen_", "rejected_") for name in OPINION_SCHEMA)}
    names |= {column for column in list_field_columns(columns) if get_field_name(column) in rubric_fields}
    return [column for column in columns if column in names]


def hide_opinions(table: pl.DataFrame, is_blind: pl.Series, rubric_fields: Collection[str]) -> pl.DataFrame:
    """Where `is_blind`, set the judge's columns to null and subtract its points from `suspicion`."""
    judge_points = pl.when(is_blind).then(JUDGE_TERM.value * JUDGE_TERM.weight).otherwise(0)
    return table.with_columns(
        *(
            pl.when(~is_blind).then(column).alias(column)
            for column in list_opinion_columns(table.columns, rubric_fields)
        ),
        suspicion=(col("suspicion") - judge_points).round(3),
    )
