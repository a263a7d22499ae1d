"""The pair table after repairs, corrected returns and loop truncation, as filters, caps and statistics must see it."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from itertools import batched

import polars as pl
from polars import col

from pairsift.core.dpo import PairScores
from pairsift.core.evidence.features import EVIDENCE_COLUMNS
from pairsift.core.judge.columns import add_pair_opinion_columns
from pairsift.core.pair_table.columns import add_relation_columns, add_review_status_columns, add_signal_columns
from pairsift.core.pair_table.decision_columns import STEP_DECISION_COLUMNS
from pairsift.core.trajectories.alignment import find_divergence_step
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.features import get_screen_extent
from pairsift.errors import ConflictError
from pairsift.services.exports.transforms import loop_truncation
from pairsift.services.snapshots import Snapshot
from pairsift.store.cache import get_dataset_cache
from pairsift.store.fields import load_replacement_fields
from pairsift.store.judge import load_opinions
from pairsift.store.lookups import load_trajectory_features
from pairsift.store.models.datasets import PairScanResult, TrajectoryRecord
from pairsift.store.pairs import StoredTrajectory, load_trajectories

MISSING_REPLACEMENT_MESSAGE = "The dataset of a repair's replacement run was removed in the meantime. Try again."
# Model scores describe the original pair.
_NULL_SCORES = {name: pl.lit(None) for name in (*(score.name for score in fields(PairScores)), "logp_margin")}


def build_transformed_table(snapshot: Snapshot, cut_loops: int | None, apply_decisions: bool) -> pl.DataFrame:
    """Sets `repaired`, `corrected` and `truncated`. With `cut_loops`, `truncated_key` identifies equal pairs."""
    pairs = snapshot.pairs.with_columns(corrected="final_corrected", truncated=False)
    if not apply_decisions:
        pairs = pairs.with_columns(repaired=False, corrected=False)
    is_changed = col("repaired") | col("corrected")
    if not cut_loops and not pairs.select(is_changed.any()).item():
        return pairs
    returns = {name: f"final_{name}" for name in ("margin", "pos_return", "neg_return")}
    pairs = _replace_values(pairs, is_changed, returns)
    if pairs["repaired"].any():
        pairs = _apply_repairs(snapshot, pairs)
    if cut_loops:
        pairs = _apply_truncations(pairs, loop_truncation.compute_loop_truncations(snapshot, cut_loops))
    pairs = add_pair_opinion_columns(pairs, load_opinions(snapshot.workspace))
    return add_signal_columns(pairs, snapshot.student).rechunk()


def load_required_trajectories(snapshot: Snapshot, ids: Sequence[int]) -> dict[int, StoredTrajectory]:
    trajectories = load_trajectories(snapshot.workspace, snapshot.dataset, ids)
    if len(trajectories) < len(set(ids)):
        raise ConflictError(MISSING_REPLACEMENT_MESSAGE)
    return trajectories


def _apply_repairs(snapshot: Snapshot, pairs: pl.DataFrame) -> pl.DataFrame:
    repairs = pairs.select("row", "replacement", "rejected_id", "replacement_id").filter(pairs["repaired"])
    names = [name for name in TrajectoryRecord.model_fields if f"chosen_{name}" in pairs.columns]
    rows = list(map(tuple, load_trajectory_features(snapshot.workspace, repairs["replacement_id"].unique(), names)))
    features = pl.DataFrame(rows, [f"chosen_{name}" for name in names], orient="row", infer_schema_length=None)
    updates = repairs.select(
        "row",
        chosen_id="replacement_id",
        diverges_at=pl.Series(_compute_divergence_steps(snapshot, repairs.drop("row").rows()), dtype=pl.Int64),
        **_NULL_SCORES,
        # The evidence and the scan results describe the original chosen trajectory.
        **{name: pl.lit(None) for name in EVIDENCE_COLUMNS.values()},
        **{name: pl.lit(None) for name in PairScanResult.model_fields if name in pairs.columns and name != "row"},
    )
    replacements = repairs.select(id="replacement_id", identity="replacement")
    updates = updates.with_columns(load_replacement_fields(snapshot.workspace, pairs, replacements))
    pairs = _update_rows(pairs, updates.join(features, on="chosen_id"))
    pairs = pairs.with_columns(add_relation_columns(pairs["row", "task_id", "chosen_identity", "rejected_identity"]))
    decisions = {"chosen_noted": "replacement_noted", "approved": "replacement_approved", "verdict": "final_verdict"}
    decisions |= {f"chosen_{name}": f"replacement_{name}" for name in STEP_DECISION_COLUMNS}
    return add_review_status_columns(_replace_values(pairs, col("repaired"), {**decisions, "chosen_flagged": False}))


def _compute_divergence_steps(snapshot: Snapshot, repairs: list[tuple[str, int, int]]) -> list[int | None]:
    """Each repair is (replacement identity, rejected id, replacement id). Cached, since each takes about 0.5 ms."""
    dataset = snapshot.dataset
    cache = get_dataset_cache(snapshot.workspace, dataset).repair_divergence_steps
    uncached = [repair for repair in dict.fromkeys(repairs) if repair[:2] not in cache]
    for batch in batched(uncached, loop_truncation.TRAJECTORY_BATCH_SIZE, strict=False):
        stored = load_required_trajectories(snapshot, [id for _, *ids in batch for id in ids])
        for identity, rejected_id, replacement_id in batch:
            chosen, rejected = (stored[id].parse_trajectory(dataset) for id in (replacement_id, rejected_id))
            extent = get_screen_extent(chosen, CoordinateSystem(dataset.coordinates))
            cache[identity, rejected_id] = find_divergence_step(chosen.responses, rejected.responses, extent)
    return [cache[repair[:2]] for repair in repairs]


def _apply_truncations(pairs: pl.DataFrame, truncations: pl.DataFrame) -> pl.DataFrame:
    loops = pairs.lazy().filter(loop_truncation.IS_TRUNCATABLE)
    loops = loops.select("row", "rejected_id", "diverges_at", "blank_side", "blank_step")
    # A trajectory truncated before the divergence step would be a prefix of the chosen one.
    rows = loops.collect().join(truncations, on="rejected_id").filter(col("diverges_at") < col("rejected_steps"))
    # The scan results may describe removed steps.
    has_blank_step = (col("blank_side") == "chosen") | (col("blank_step") < col("rejected_steps"))
    blank_step = pl.when(has_blank_step).then(col("blank_side", "blank_step"))
    updates = rows.select(
        "row", *loop_truncation.TRUNCATION_COLUMNS, blank_step, same_ending=None, truncated=True, **_NULL_SCORES
    )
    pairs = _update_rows(pairs.with_columns(truncated_identity="rejected_identity"), updates)
    return pairs.with_columns(truncated_key=col("row").min().over("chosen_identity", "truncated_identity"))


def _replace_values(pairs: pl.DataFrame, condition: pl.Expr, values: Mapping[str, str | bool]) -> pl.DataFrame:
    """Where `condition` is true, set each column in `values` to another column or a constant."""
    return pairs.with_columns(pl.when(condition).then(new).otherwise(name).alias(name) for name, new in values.items())


def _update_rows(pairs: pl.DataFrame, updates: pl.DataFrame) -> pl.DataFrame:
    """Overwrite the columns of `updates` by `row`, null values included."""
    updates = updates.cast({name: pairs.schema[name] for name in updates.columns}).sort("row")
    return pairs.with_columns(pairs[column.name].clone().scatter(updates["row"], column) for column in updates)
