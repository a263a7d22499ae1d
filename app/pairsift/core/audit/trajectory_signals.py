"""Outcomes of unpaired trajectories, and the signals that order their review queue."""

from typing import NamedTuple

import polars as pl
from polars import col

from pairsift.core.audit.signals import STRONG_WEIGHT
from pairsift.core.audit.suspicion import (
    JUDGE_TERM,
    SuspicionTerm,
    add_suspicion_columns,
    build_signal_term,
    list_evidence_terms,
)

# A success is a return above this: with the default margin, it can be chosen over a return of 0.
SUCCESS_THRESHOLD = 0.5
# Both are null without a return.
IS_SUCCESS = col("return") > SUCCESS_THRESHOLD
IS_FAILURE = ~IS_SUCCESS


class TrajectorySignal(NamedTuple):
    label: str
    description: str
    weight: float
    condition: pl.Expr

    @property
    def is_strong(self) -> bool:
        return self.weight >= STRONG_WEIGHT


TRAJECTORY_SIGNALS = {
    "inconsistent_return": TrajectorySignal(
        "same actions, other return",
        "Another run of this task has the same actions and a different return.",
        STRONG_WEIGHT + 2,
        col("return").max().over("first_row") > col("return").min().over("first_row"),
    ),
    "success_gives_up": TrajectorySignal(
        "gives up, yet succeeds",
        "The agent reports failure, but the return is a success.",
        STRONG_WEIGHT + 1,
        IS_SUCCESS & (col("ending") == "failure"),
    ),
    "tagged_success": TrajectorySignal(
        "success with a failure tag",
        "The return is a success, but the data or a quality gate tags the run.",
        STRONG_WEIGHT,
        IS_SUCCESS & (col("tags") != ""),
    ),
    "failure_claims_success": TrajectorySignal(
        "reports success, yet fails",
        "The agent reports success, but the return is a failure. The checker may be too strict.",
        1,
        IS_FAILURE & (col("ending") == "success"),
    ),
}
_SIGNALS_BY_COLUMN = {f"signal_{name}": signal for name, signal in TRAJECTORY_SIGNALS.items()}
_POINTS_BY_COLUMN = {column: col(column) * signal.weight for column, signal in _SIGNALS_BY_COLUMN.items()}


def add_trajectory_signal_columns(trajectories: pl.DataFrame) -> pl.DataFrame:
    """Add `is_success`, `task_success`, each `signal_NAME`, the sum `signal_weight`, and the suspicion columns."""
    trajectories = trajectories.with_columns(
        (signal.condition.fill_null(False).alias(column) for column, signal in _SIGNALS_BY_COLUMN.items()),
        is_success=IS_SUCCESS,
        task_success=IS_SUCCESS.mean().over("task_id"),
    ).with_columns(signal_weight=pl.sum_horizontal(_POINTS_BY_COLUMN.values()))
    return add_suspicion_columns(trajectories, list_trajectory_terms(trajectories))


def list_trajectory_terms(trajectories: pl.DataFrame) -> dict[str, SuspicionTerm]:
    """Return the terms of `suspicion`. `trajectories` has the `signal_NAME` columns."""
    terms = {
        column: build_signal_term(trajectories[column], _POINTS_BY_COLUMN[column], signal.description)
        for column, signal in _SIGNALS_BY_COLUMN.items()
    }
    # The evidence was computed with the stored returns.
    was_success = (col("episode_return") > SUCCESS_THRESHOLD).fill_null(False)
    for outcome, has_outcome, evidence_terms in (
        ("success", was_success, list_evidence_terms("this run", "a failed run", "chosen")),
        ("failure", ~was_success, list_evidence_terms("a successful run", "this run", "rejected")),
    ):
        terms |= {
            f"{outcome}_{name}": term._replace(value=term.value * has_outcome) for name, term in evidence_terms.items()
        }
    return terms | {"judge": JUDGE_TERM}
