"""How the other trajectories of a reviewed row's task ended."""

from collections.abc import Collection
from typing import Any, NamedTuple

import polars as pl
from polars import col

from pairsift.core.audit.trajectory_signals import IS_SUCCESS
from pairsift.core.trajectories.models import SIDES
from pairsift.core.trajectories.outputs import find_answer
from pairsift.services.review.pair_view import PairView
from pairsift.services.trajectories import TrajectoryTable
from pairsift.store.models.datasets import Dataset
from pairsift.store.pair_table import get_pair_table
from pairsift.store.pairs import load_parsed_trajectories
from pairsift.store.workspace import Workspace

# Each listed trajectory is parsed for its answer, which is not stored.
MAX_LISTED_COUNT = 6
_COLUMNS = ("id", "identity", "model", "ending", "checker_reason")
_RETURN_COLUMNS = {"chosen": "pos_return", "rejected": "neg_return"}


class TaskOutcomes(NamedTuple):
    trajectory_count: int
    success_count: int
    # Those with the highest and the lowest returns. Keys: `_COLUMNS`, row, side, return, is_success and answer.
    trajectories: list[dict[str, Any]]


def load_pair_task_outcomes(workspace: Workspace, dataset: Dataset, pair: PairView[Any]) -> TaskOutcomes:
    pairs = get_pair_table(workspace, dataset).load_imported_columns(dataset).lazy()
    trajectories = pl.concat(
        pairs.filter(task_id=pair.pair_row["task_id"]).select(
            "row",
            *(col(f"{side}_{name}").alias(name) for name in _COLUMNS),
            col(_RETURN_COLUMNS[side]).alias("return"),
            side=pl.lit(side),
        )
        for side in SIDES
    )
    return _summarize_outcomes(
        workspace, dataset, trajectories, [pair.pair_row[f"{side}_identity"] for side in pair.sides]
    )


def load_unpaired_task_outcomes(table: TrajectoryTable, view: PairView[Any]) -> TaskOutcomes:
    """Uses the stored returns, because a blind review hides corrected ones."""
    trajectories = table.trajectories.lazy().filter(task_id=view.pair_row["task_id"])
    trajectories = trajectories.select("row", *_COLUMNS, col("episode_return").alias("return"), side=pl.lit("chosen"))
    return _summarize_outcomes(table.workspace, table.dataset, trajectories, [view.pair_row["identity"]])


def _summarize_outcomes(
    workspace: Workspace, dataset: Dataset, trajectories: pl.LazyFrame, displayed_identities: Collection[str]
) -> TaskOutcomes:
    others = (
        trajectories.filter(col("identity").is_first_distinct(), ~col("identity").is_in(displayed_identities))
        .sort("return", descending=True, nulls_last=True, maintain_order=True)
        .with_columns(is_success=IS_SUCCESS)
        .collect()
    )
    half_count = MAX_LISTED_COUNT // 2
    listed = (
        others if len(others) <= MAX_LISTED_COUNT else pl.concat([others.head(half_count), others.tail(half_count)])
    )
    parsed = load_parsed_trajectories(workspace, dataset, listed["id"].to_list())
    records = [
        record | {"answer": find_answer(parsed[record["id"]].responses)} for record in listed.iter_rows(named=True)
    ]
    return TaskOutcomes(len(others), int(others["is_success"].sum()), records)
