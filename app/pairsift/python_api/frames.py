"""The flat frames of pairs and runs. Their columns have the names that filters and `add_fields` use."""

import polars as pl
from polars import col

from pairsift.core.fields.columns import get_field_name, list_field_columns
from pairsift.core.judge.columns import OPINION_SCHEMA
from pairsift.core.trajectories.models import SIDES, Side
from pairsift.schemas.pairs import build_pair_summaries

_RETURN_COLUMNS = {"chosen": "pos_return", "rejected": "neg_return"}
_RUN_COLUMNS = "instruction", "model", "platform", "steps", "tokens", "ending"


def build_pair_frame(pairs: pl.DataFrame) -> pl.DataFrame:
    """`pairs` are rows of `Snapshot.pairs`."""
    frame = build_pair_summaries(pairs).unnest(*SIDES, separator="_").unnest("scores")
    frame = frame.rename({"identity": "pair_id"} | {f"{side}_identity": f"{side}_run_id" for side in SIDES})
    return frame.select(pl.exclude("fields", "chosen_fields", "rejected_fields")).hstack(
        pairs.select(list_field_columns(pairs.columns))
    )


def build_unpaired_run_frame(trajectories: pl.DataFrame) -> pl.DataFrame:
    """`trajectories` are rows of `TrajectoryTable.trajectories`. The result also has the trajectory's `id`."""
    return trajectories.select(
        *("id", "row", col("identity").alias("run_id"), "task_id", "app", *_RUN_COLUMNS),
        col("checker_reason").replace("", None),
        "return",
        col("episode_return").alias("stored_return"),
        col("tags").str.extract_all("[^,]+"),
        (col("chosen_flagged") | col("rejected_flagged")).alias("flagged"),
        *("suspicion", "suspicion_reason", "judge_wrong", *OPINION_SCHEMA),
        *("approved", "duplicate", "malformed", "problem", col("origin").replace("", None).alias("file")),
        *list_field_columns(trajectories.columns),
    )


def build_side_run_frame(pairs: pl.DataFrame, side: Side) -> pl.DataFrame:
    """Return the run on `side` of each of `pairs`, with the trajectory's `id`."""
    fields = list_field_columns(pairs.columns, f"{side}_field")
    return pairs.select(
        *(col(f"{side}_id").alias("id"), "row", pl.lit(side).alias("side"), col(f"{side}_identity").alias("run_id")),
        *("task_id", "app"),
        *(col(f"{side}_{name}").alias(name) for name in _RUN_COLUMNS),
        col(f"{side}_checker_reason").replace("", None).alias("checker_reason"),
        pl.coalesce(f"{side}_corrected", _RETURN_COLUMNS[side]).alias("return"),
        col(_RETURN_COLUMNS[side]).alias("stored_return"),
        col(f"{side}_tags").str.extract_all("[^,]+").alias("tags"),
        col(f"{side}_flagged").alias("flagged"),
        *(col(f"{side}_{name}").alias(name) for name in OPINION_SCHEMA),
        *(col(column).alias(f"field.{get_field_name(column)}") for column in fields),
    )


def build_paired_run_frame(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return each run of `pairs` once for each side that it is on, with the first `row` that has it there."""
    runs = pl.concat([build_side_run_frame(pairs, side).with_row_index() for side in SIDES], how="diagonal_relaxed")
    return runs.unique(["id", "side"], keep="first", maintain_order=True).sort("index", "side").drop("index")
