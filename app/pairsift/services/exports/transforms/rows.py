"""Row transforms: applying a repair, corrected returns and loop truncation to a stored row."""

import json
from dataclasses import replace

import pyarrow as pa

from pairsift.core.exports.dependencies import ALL_ASPECTS, Aspect, ChangedAspects, is_stale_in_metadata
from pairsift.core.trajectories.loops import truncate_trajectory
from pairsift.core.trajectories.metadata import clear_stale_json
from pairsift.core.trajectories.models import SIDES, Side
from pairsift.errors import ConflictError
from pairsift.formats.arrow.pairs import SideContent
from pairsift.formats.arrow.schema import POOL_SCHEMA
from pairsift.formats.arrow.steps import deserialize_batch, get_step_fields, replace_step_fields, serialize_batch
from pairsift.services.exports.manifest import build_decision_entries, build_trajectory_entry
from pairsift.services.exports.plan import ExportPlan, PairExportPlan
from pairsift.services.exports.rows import ChangeEntry, replace_column_values
from pairsift.services.exports.transforms.extra_columns import StaleValueDetector
from pairsift.services.exports.transforms.step_fields import convert_steps
from pairsift.services.exports.transforms.table import MISSING_REPLACEMENT_MESSAGE, load_required_trajectories
from pairsift.services.exports.transforms.trajectories import (
    apply_corrected_return,
    clear_stale_step_fields,
    clear_stale_values,
)
from pairsift.services.snapshots import PairRow
from pairsift.store.datasets import find_dataset_by_id
from pairsift.store.models.datasets import Dataset, PairContent, PairRecord, TrajectoryRecord, UnpairedRecord
from pairsift.store.pairs import StoredPair, StoredTrajectory
from pairsift.store.trajectories import StoredUnpairedRow


def transform_pair(plan: PairExportPlan, pair: StoredPair) -> tuple[StoredPair, list[ChangeEntry]]:
    """Return the pair as it is exported, and a manifest entry for each change."""
    pair_row = plan.changes.get(pair.record.row)
    if pair_row is None:
        return pair, []
    trajectories = {side: pair.get_side(side) for side in SIDES}
    returns = {"chosen": pair.record.pos_return, "rejected": pair.record.neg_return}
    aspects: dict[Side, set[Aspect]] = {side: set() for side in SIDES}
    changes: list[ChangeEntry] = []
    if pair_row["repaired"]:
        trajectories["chosen"], change = _load_replacement(plan, pair_row, pair)
        returns["chosen"] = trajectories["chosen"].record.episode_return
        changes.append(change)
    for side, column in zip(SIDES, ("pos_return", "neg_return"), strict=True):
        before, after = returns[side], pair_row[column]
        if after != before and not plan.request.all:
            decisions = build_decision_entries(plan.ledger, "return", trajectories[side].record.identity)
            changes.append({"change": "correct", "side": side, "from": before, "to": after, "decisions": decisions})
            trajectories[side] = apply_corrected_return(trajectories[side], before, after)
            aspects[side].add("return")
    if pair_row["truncated"]:
        step_count = pair_row["rejected_steps"]
        trajectories["rejected"] = _truncate_steps(trajectories["rejected"], step_count, plan.snapshot.dataset)
        aspects["rejected"].add("steps")
        changes.append({"change": "cut_loop", "steps_before": pair.rejected.record.steps, "steps": step_count})
    # The masked steps are removed later, and the other steps' own fields stay valid.
    masked: dict[Side, set[Aspect]] = {side: {"steps"} if pair_row[f"{side}_masked_steps"] else set() for side in SIDES}
    changed: ChangedAspects = {side: aspects[side] | masked[side] for side in SIDES}
    changed = {**changed, "chosen": ALL_ASPECTS} if pair_row["repaired"] else changed
    if changes:
        trajectories = {side: clear_stale_step_fields(trajectories[side], aspects[side]) for side in SIDES}
    chosen, rejected = (clear_stale_values(trajectories[side], aspects[side] | masked[side], changed) for side in SIDES)
    return _update_pair_values(plan, replace(pair, chosen=chosen, rejected=rejected), pair_row, changed), changes


def transform_unpaired_row(plan: ExportPlan, row: StoredUnpairedRow) -> tuple[StoredUnpairedRow, list[ChangeEntry]]:
    """Return the row with its corrected return and without stale values, and a manifest entry for the correction."""
    record, trajectory, changes = row.record, row.trajectory, []
    aspects: set[Aspect] = {"steps"} if plan.table["masked_steps"][record.row] else set()
    if plan.table["corrected"][record.row]:
        before, after = trajectory.record.episode_return, plan.table["return"][record.row]
        decisions = build_decision_entries(plan.ledger, "return", trajectory.record.identity)
        changes.append({"change": "correct", "from": before, "to": after, "decisions": decisions})
        trajectory = clear_stale_step_fields(apply_corrected_return(trajectory, before, after), {"return"})
        aspects.add("return")
    if not aspects:
        return row, []
    changed: ChangedAspects = dict.fromkeys(SIDES, frozenset())
    trajectory = clear_stale_values(trajectory, aspects, changed)
    if record.cells:
        columns = deserialize_batch(record.cells)
        extra_names = set(columns.schema.names) - set(POOL_SCHEMA.names)
        nulls = {name: None for name in extra_names if is_stale_in_metadata(name, aspects, changed)}
        columns = replace_column_values(columns, nulls | {"metadata": trajectory.metadata_text})
        record = UnpairedRecord.model_validate(record, update={"cells": serialize_batch(columns)})
    return StoredUnpairedRow(record, trajectory), changes


def _update_pair_values(
    plan: PairExportPlan, pair: StoredPair, pair_row: PairRow, changed: ChangedAspects
) -> StoredPair:
    """Make the record, the column values and the source's manifest entry consistent with the transformed sides."""
    returns = {name: pair_row[name] for name in ("margin", "pos_return", "neg_return")}
    previous_returns = {getattr(pair.record, name) for name in returns if getattr(pair.record, name) != returns[name]}
    detector = StaleValueDetector(plan.snapshot, changed, previous_returns)
    values = returns | {f"{side}_metadata": pair.get_side(side).metadata_text for side in SIDES}
    values["n_chosen_steps"] = len(pair.chosen.content.steps)
    columns = deserialize_batch(pair.content_record.cells)
    arrays = [
        pa.array([values[name]], column.type) if name in values else detector.clear_column(name, column)
        for name, column in zip(columns.schema.names, columns.columns, strict=True)
    ]
    content = {
        "cells": serialize_batch(pa.RecordBatch.from_arrays(arrays, schema=columns.schema)),
        "manifest_entry": json.dumps(clear_stale_json(pair.manifest_entry, detector.is_stale_manifest_value)),
    }
    identity = pair_row["repaired_identity"] if pair_row["repaired"] else pair.record.identity
    fields = returns | {
        "identity": identity,
        "chosen_id": pair.chosen.record.id,
        "diverges_at": pair_row["diverges_at"],
    }
    record = PairRecord.model_validate(pair.record, update=fields)
    return replace(pair, record=record, content_record=PairContent.model_validate(pair.content_record, update=content))


def _load_replacement(
    plan: PairExportPlan, pair_row: PairRow, pair: StoredPair
) -> tuple[StoredTrajectory, ChangeEntry]:
    (trajectory,) = load_required_trajectories(plan.snapshot, [pair_row["replacement_id"]]).values()
    source = find_dataset_by_id(plan.snapshot.workspace, trajectory.record.dataset_id)
    if source is None or trajectory.record.identity != pair_row["replacement"]:
        raise ConflictError(MISSING_REPLACEMENT_MESSAGE)
    steps = convert_steps(trajectory.content.steps, source, plan.snapshot.dataset, pair.rejected.content.steps.type)
    return replace(trajectory, content=replace(trajectory.content, steps=steps)), {
        "change": "repair",
        "replaced": pair.chosen.record.identity,
        "flags": build_decision_entries(plan.ledger, "chosen", pair.chosen.record.identity),
        "pair_identity": pair_row["repaired_identity"],
        "dataset": source.source_name,
        **build_trajectory_entry(trajectory.record, trajectory.record.episode_return),
        "decisions": build_decision_entries(plan.ledger, "repair", pair.record.identity),
    }


def _truncate_steps(stored: StoredTrajectory, step_count: int, dataset: Dataset) -> StoredTrajectory:
    truncated = truncate_trajectory(stored.parse_trajectory(dataset), step_count)
    # The last step's status records how the trajectory ended, so the new last step inherits it.
    statuses = get_step_fields(stored.content.steps)["status"]
    statuses = pa.concat_arrays([statuses[: step_count - 1], statuses[-1:]])
    steps = replace_step_fields(stored.content.steps[:step_count], status=statuses)
    counts = {"steps": step_count, "tokens": sum(step.token_count for step in truncated.steps)}
    record = TrajectoryRecord.model_validate(stored.record, update=counts)
    return StoredTrajectory(record, SideContent(steps, truncated.screenshots), truncated.metadata_text)
