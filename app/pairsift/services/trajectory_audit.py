"""The audit of unpaired trajectories: success by model, task and app, failure tags, and the yield of a pairing."""

from collections import defaultdict

import polars as pl
from polars import col

from pairsift.core.audit.trajectory_signals import IS_SUCCESS, TRAJECTORY_SIGNALS
from pairsift.core.decisions.ledger import Ledger
from pairsift.core.filters.parser import quote_value
from pairsift.core.filters.trajectory_fields import TRAJECTORY_STATES
from pairsift.core.pairing.rules import Rules
from pairsift.schemas.trajectory_audit import GroupOutcomes, PairingYield, SkippedRuns, TaskOutcomes, TrajectoryAudit
from pairsift.services.pairing.plan import plan_pairing
from pairsift.services.review.learning import load_review_curve
from pairsift.services.trajectories import TrajectoryTable
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace

_OUTCOME_COUNTS = {
    "runs": pl.len(),
    "successes": IS_SUCCESS.sum(),
    "unscored": col("return").null_count(),
    "success_rate": IS_SUCCESS.mean(),
    "mean_return": col("return").mean(),
}


def build_trajectory_audit(workspace: Workspace, dataset: Dataset, ledger: Ledger | None = None) -> TrajectoryAudit:
    trajectories = TrajectoryTable(workspace, dataset, ledger).trajectories
    totals = trajectories.select(
        **_OUTCOME_COUNTS,
        **{name: TRAJECTORY_STATES[name].sum() for name in ("malformed", "suspect", "reviewed", "flagged")},
        tasks=col("task_id").n_unique(),
        duplicates=col("duplicate").sum(),
    )
    tags = trajectories.select("return", col("tags").str.split(",").list.unique()).explode("tags")
    by_task = _group_outcomes(trajectories, "task_id", "task")
    task_rates = [task.success_rate for task in by_task if task.success_rate is not None]
    always_count, never_count = task_rates.count(1), task_rates.count(0)
    return TrajectoryAudit(
        **totals.row(0, named=True),
        dataset=str(dataset.name),
        partial=dataset.state != "ready",
        signals={name: int(trajectories[f"signal_{name}"].sum()) for name in TRAJECTORY_SIGNALS},
        review_curve=load_review_curve(workspace, trajectories),
        by_model=_group_outcomes(trajectories, "model", "model"),
        by_app=_group_outcomes(trajectories, "app", "app"),
        by_task=sorted(by_task, key=lambda task: task.success_rate in (None, 0, 1)),
        by_tag=_group_outcomes(tags.filter(col("tags") != ""), "tags", "tag"),
        by_ending=_group_outcomes(trajectories, "ending", "ending"),
        task_outcomes=TaskOutcomes(
            always_succeed=always_count, mixed=len(task_rates) - always_count - never_count, never_succeed=never_count
        ),
        pairing=_compute_pairing_yield(workspace, dataset) if dataset.state == "ready" else None,
        skipped=_group_skipped_runs(dataset),
    )


def _group_outcomes(trajectories: pl.DataFrame, column: str, field_name: str) -> list[GroupOutcomes]:
    """Return the largest groups first. Filters ignore letter case, so case variants are one group."""
    groups = trajectories.group_by(key=col(column).str.to_lowercase()).agg(name=col(column).min(), **_OUTCOME_COUNTS)
    groups = groups.sort("runs", "success_rate", "name", descending=[True, True, False], nulls_last=True)
    return [
        GroupOutcomes(**group, filter=f"{field_name}:{quote_value(group['name'])}")
        for group in groups.drop("key").iter_rows(named=True)
    ]


def _compute_pairing_yield(workspace: Workspace, dataset: Dataset) -> PairingYield:
    return PairingYield.model_validate(plan_pairing(workspace, [str(dataset.name)], Rules()).summary)


def _group_skipped_runs(dataset: Dataset) -> list[SkippedRuns]:
    files_by_reason = defaultdict(list)
    for skipped in dataset.notes.get("skipped", []):
        files_by_reason[skipped["reason"]].append(skipped["file"])
    groups = [SkippedRuns(reason=reason, files=files) for reason, files in files_by_reason.items()]
    return sorted(groups, key=lambda group: -len(group.files))
