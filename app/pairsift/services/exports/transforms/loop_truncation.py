"""The features of each rejected trajectory after loop truncation (`cut_loops`), cached on disk."""

from itertools import batched
from pathlib import Path

import polars as pl
from polars import col

from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.features import compute_features
from pairsift.core.trajectories.loops import compute_truncated_step_count, truncate_trajectory
from pairsift.services.snapshots import Snapshot
from pairsift.store.cache import get_dataset_cache
from pairsift.store.disk_cache import get_disk_cache_path, read_disk_cache, write_disk_cache
from pairsift.store.models.datasets import Dataset
from pairsift.store.pairs import StoredTrajectory, load_trajectories
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback, ignore_progress

TRAJECTORY_BATCH_SIZE = 256
# The features that truncation can change.
TRUNCATED_FEATURES = (
    *("steps", "tokens", "images", "loop_tokens", "ending", "has_thought"),
    *("gates", "gate_step", "gate_is_weak", "bad_call_step"),
)
TRUNCATION_COLUMNS = ("truncated_identity", *(f"rejected_{name}" for name in TRUNCATED_FEATURES))
IS_TRUNCATABLE = ~col("malformed") & (col("rejected_loop_tokens") > 0)


def compute_loop_truncations(
    snapshot: Snapshot, repeat_count: int, on_progress: ProgressCallback = ignore_progress
) -> pl.DataFrame:
    """Return `rejected_id` and `TRUNCATION_COLUMNS` for each trajectory that truncation shortens."""
    workspace, dataset = snapshot.workspace, snapshot.dataset
    path = get_truncation_cache_path(workspace, dataset, repeat_count)
    pairs = snapshot.pairs.lazy().with_columns(truncated_identity=pl.lit(None, pl.String))
    schema = pairs.select("rejected_id", *TRUNCATION_COLUMNS).collect_schema()
    looping_ids = pairs.filter(IS_TRUNCATABLE).select("rejected_id").unique(maintain_order=True)
    # Previews come in bursts: later ones wait for the first instead of reading the same trajectories.
    with get_dataset_cache(workspace, dataset).loop_truncation_lock:
        cached = read_disk_cache(path)
        tables = [cached if cached.width else pl.DataFrame(schema=schema)]
        missing_ids = looping_ids.join(tables[0].lazy(), on="rejected_id", how="anti").collect().to_series()
        for index, ids in enumerate(batched(missing_ids, TRAJECTORY_BATCH_SIZE, strict=False)):
            on_progress("Finding loops", index * TRAJECTORY_BATCH_SIZE, len(missing_ids))
            trajectories = load_trajectories(workspace, dataset, ids)
            rows = [(id, *_compute_truncation(stored, dataset, repeat_count)) for id, stored in trajectories.items()]
            tables.append(pl.DataFrame(rows, schema, orient="row"))
        truncations = pl.concat(tables, rechunk=True)
        if len(missing_ids) or not cached.width:
            write_disk_cache(path, truncations)
    return truncations.drop_nulls("truncated_identity")


def get_truncation_cache_path(workspace: Workspace, dataset: Dataset, repeat_count: int) -> Path:
    return get_disk_cache_path(workspace, dataset, f"{TRUNCATION_COLUMNS} with cut_loops={repeat_count}", 0)


def _compute_truncation(stored: StoredTrajectory, dataset: Dataset, repeat_count: int) -> tuple[object, ...]:
    trajectory = stored.parse_trajectory(dataset)
    step_count = compute_truncated_step_count(trajectory.responses, repeat_count)
    if step_count == len(trajectory.steps):
        return (None,) * len(TRUNCATION_COLUMNS)
    truncated = truncate_trajectory(trajectory, step_count)
    features = compute_features(truncated, CoordinateSystem(dataset.coordinates))
    return truncated.content_identity, *(getattr(features, name) for name in TRUNCATED_FEATURES)
