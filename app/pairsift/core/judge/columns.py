"""The judge's columns of the pair table and the trajectory table. They are null for a run without an opinion."""

import polars as pl
from polars import col

from pairsift.core.trajectories.models import SIDES

# A judged run has a `judge_model`. Its `judge_probability` is null if the judge abstained.
OPINION_SCHEMA = pl.Schema(
    {
        "judge_model": pl.String(),
        "judge_probability": pl.Float64(),
        "judge_reason": pl.String(),
        "judge_step": pl.Int64(),
    }
)
RUBRIC_FIELD_PREFIX = "judge_"


def add_opinion_columns(table: pl.DataFrame, opinions: pl.DataFrame, prefix: str = "") -> pl.DataFrame:
    """Set the opinion columns by `identity`. For a side of the pair table, `prefix` is `chosen_` or `rejected_`."""
    joined = table.drop((prefix + name for name in OPINION_SCHEMA), strict=False).join(
        opinions.select(pl.all().name.prefix(prefix)), f"{prefix}identity", "left", maintain_order="left"
    )
    # A truncated or masked run shares the identity of its parent, and an opinion uses the parent's step indices.
    step = _find_step_index(col(f"{prefix}judge_step"), col(f"{prefix}steps"), col(f"{prefix}original_steps"))
    return joined.with_columns(step.alias(f"{prefix}judge_step"))


def add_pair_opinion_columns(pairs: pl.DataFrame, opinions: pl.DataFrame) -> pl.DataFrame:
    """Also add `judge_wrong`: the probability that the chosen run failed or the rejected run succeeded."""
    for side in SIDES:
        pairs = add_opinion_columns(pairs, opinions, f"{side}_")
    chosen, rejected = col("chosen_judge_probability"), col("rejected_judge_probability")
    # If both runs are meant to succeed, as in a pair that prefers the shorter one, a rejected success is no error.
    rejected_error = pl.when(col("neg_return") > 0.5).then(0.0).otherwise(rejected)
    return pairs.with_columns(judge_wrong=(1 - chosen * (1 - rejected_error)).round(4))


def add_trajectory_opinion_columns(trajectories: pl.DataFrame, opinions: pl.DataFrame) -> pl.DataFrame:
    """Also add `judge_wrong`: the probability that the source's return is wrong."""
    probability, is_success = col("judge_probability"), col("episode_return") > 0.5
    doubt = pl.when(is_success).then(1 - probability).when(~is_success).then(probability)
    return add_opinion_columns(trajectories, opinions).with_columns(judge_wrong=doubt.round(4))


def _find_step_index(original_step: pl.Expr, step_count: pl.Expr, original_steps: pl.Expr) -> pl.Expr:
    """Return the index of `original_step` in the comma-separated `original_steps`, or null if the step was removed."""
    text = pl.format(",{},", original_steps)
    offset = text.str.find(pl.format(",{},", original_step), literal=True)
    listed_index = text.str.head(offset).str.count_matches(",", literal=True)
    index = pl.when(original_steps == "").then(original_step).otherwise(listed_index)
    return pl.when(index < step_count).then(index)
