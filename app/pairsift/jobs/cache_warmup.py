"""Cache warm-up, so that the first request for a large dataset does not wait."""

from pairsift.core.audit.findings import SUGGESTED_LOOP_ROUND_COUNT
from pairsift.services.exports.transforms.loop_truncation import compute_loop_truncations, get_truncation_cache_path
from pairsift.services.snapshots import Snapshot, load_snapshot
from pairsift.services.step_filter import StepTable, has_scanned_effects
from pairsift.store.disk_cache import MIN_CACHED_ROW_COUNT
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback

# The steps of fewer pairs or runs are read in under a second.
MIN_STEP_CACHE_ROW_COUNT = 100


def warm_memory_cache(workspace: Workspace, dataset: Dataset) -> Snapshot:
    """Load the pair table and the searchable text into this process's memory."""
    snapshot = load_snapshot(workspace, dataset)
    snapshot.search_trajectories("", actions_only=True)
    return snapshot


def is_disk_cache_warm(workspace: Workspace, dataset: Dataset) -> bool:
    cache_path = get_truncation_cache_path(workspace, dataset, SUGGESTED_LOOP_ROUND_COUNT)
    return dataset.rows < MIN_CACHED_ROW_COUNT or cache_path.exists()


def warm_disk_cache(workspace: Workspace, dataset: Dataset, on_progress: ProgressCallback) -> None:
    """Write the pair table and the loop truncations to the disk cache, which all processes share."""
    compute_loop_truncations(warm_memory_cache(workspace, dataset), SUGGESTED_LOOP_ROUND_COUNT, on_progress)


def is_step_cache_warm(workspace: Workspace, dataset: Dataset) -> bool:
    return dataset.rows + dataset.runs < MIN_STEP_CACHE_ROW_COUNT or StepTable(workspace, dataset).has_disk_cache()


def warm_step_cache(workspace: Workspace, dataset: Dataset, on_progress: ProgressCallback) -> None:
    StepTable(workspace, dataset, on_progress).find_steps(with_effects=has_scanned_effects(dataset))
