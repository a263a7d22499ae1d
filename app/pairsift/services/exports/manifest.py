"""An export's manifest (pairs.json) and its list of excluded rows (left_out.json)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from pairsift.core.decisions.ledger import Ledger, Topic
from pairsift.core.rollouts.render_checks import RENDER_CAUSES
from pairsift.core.trajectories.models import SIDES, Side
from pairsift.formats.exports.output_directory import open_json_list_writer
from pairsift.services.exports.exporters.base import RecordSelector
from pairsift.services.exports.plan import ExportPlan, PairExportPlan
from pairsift.services.exports.rows import ExportRow, ExportTrajectory
from pairsift.services.exports.summary import explain_exclusion
from pairsift.store.models.datasets import TrajectoryRecord
from pairsift.store.pairs import StoredPair

_STEP_TOPICS: dict[str, Topic] = {"masks": "mask", "errors": "error"}


def build_manifest_entry(plan: ExportPlan, row: ExportRow, split: str, selector: RecordSelector) -> dict[str, Any]:
    stored, ledger, writes_provenance = row.stored, plan.ledger, plan.exporter_class.writes_provenance
    record = stored.record if isinstance(stored, StoredPair) else stored.trajectory.record
    entry: dict[str, Any] = {"source_row": row.index, "split": split, "task_id": record.task_id}
    entry["identity"] = record.identity
    entry |= {"side": selector.side} if row.is_pair and selector.side else {}
    entry |= {} if selector.step is None else {"step": selector.step}
    entry |= {"correction": True} if selector.is_correction else {}
    if writes_provenance and isinstance(stored, StoredPair):
        entry["source_entry"] = stored.manifest_entry
        entry["verdict"] = ledger.get_verdict(record.identity)
        entry["decisions"] = build_decision_entries(ledger, "verdict", record.identity)
        entry |= {side: _describe_trajectory(ledger, trajectory, [side]) for side, trajectory in row.sides.items()}
    elif writes_provenance:
        (trajectory,) = row.sides.values()
        entry |= _describe_trajectory(ledger, trajectory, SIDES)
    return entry | {"changes": row.changes}


def _describe_trajectory(ledger: Ledger, trajectory: ExportTrajectory, sides: Sequence[Side]) -> dict[str, Any]:
    identity = trajectory.record.identity
    step_entries = {key: build_decision_entries(ledger, topic, identity) for key, topic in _STEP_TOPICS.items()}
    return build_trajectory_entry(trajectory.record, trajectory.episode_return) | {
        "decisions": [entry for side in sides for entry in build_decision_entries(ledger, side, identity)],
        "notes": build_decision_entries(ledger, "note", identity),
        **{key: entries for key, entries in step_entries.items() if entries},
    }


def build_decision_entries(ledger: Ledger, topic: Topic, identity: str) -> list[dict[str, Any]]:
    return [
        {name: getattr(decision, name) for name in ("action", "curator", "decided_at", "reason")}
        | ({} if decision.step is None else {"step": decision.step})
        | ({"response": decision.response} if decision.response else {})
        for decision in ledger.get_active_decisions(topic, identity)
    ]


def build_trajectory_entry(record: TrajectoryRecord, episode_return: float | None) -> dict[str, Any]:
    return {
        "identity": record.identity,
        "model_id": record.model or None,
        "env_id": record.environment or None,
        "episode_return": episode_return,
        "exclude_reason": record.tags or None,
        "steps": record.steps,
    } | ({"checker_reason": record.checker_reason} if record.checker_reason else {})


def write_excluded_rows(path: Path, plan: ExportPlan, dropped_rows: dict[int, str]) -> None:
    """`dropped_rows` has the cause for each row that `plan` includes but that produced no record."""
    cause = pl.coalesce(plan.causes, pl.col("row").replace_strict(dropped_rows, default=None, return_dtype=pl.String))
    source, is_paired = (plan.snapshot.pairs, True) if isinstance(plan, PairExportPlan) else (plan.table, False)
    columns = "row", "task_id", "problem", pl.col("^(chosen_|rejected_)?identity$")
    messages = dict(plan.rendering.problems.select("row", "message").iter_rows()) if plan.rendering else {}
    with open_json_list_writer(path) as add_entry:
        for row in source.select(*columns, cause=cause).drop_nulls("cause").iter_rows(named=True):
            entry = {"source_row": row["row"], **{name: row[name] for name in ("task_id", "identity", "cause")}}
            entry["explanation"] = (
                row["problem"] if row["cause"] == "malformed" else explain_exclusion(row["cause"], plan.unit)
            )
            if row["cause"] in RENDER_CAUSES and messages[row["row"]]:
                entry["explanation"] += f": {messages[row['row']]}"
            subjects: dict[str, tuple[Topic, str]] = {"decisions": ("verdict", row["identity"])} if is_paired else {}
            subjects |= {f"{side}_decisions": (side, row.get(f"{side}_identity", row["identity"])) for side in SIDES}
            for key, topic in (("notes", "note"), *_STEP_TOPICS.items()):
                subjects |= {prefix + key: (topic, row[f"{prefix}identity"]) for prefix in plan.side_prefixes}
            decisions = {key: build_decision_entries(plan.ledger, *subject) for key, subject in subjects.items()}
            add_entry(entry | {key: entries for key, entries in decisions.items() if entries})
