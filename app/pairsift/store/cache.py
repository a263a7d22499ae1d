"""The in-memory cache of values that are derived from one dataset."""

import threading
from collections.abc import Callable

lazy import polars as pl

from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
lazy from pairsift.core.learning.model import ModelInputs
lazy from pairsift.core.trajectories.models import Side
lazy from pairsift.store.pair_table import PairTable
lazy from pairsift.utils.background import BackgroundValue


class CachedValue[T]:
    """One value, recomputed when its version changes. Concurrent callers wait for a single computation."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._entry: tuple[object, T] | None = None

    def get_or_compute(self, compute_value: Callable[[], T], version: object = None) -> T:
        with self._lock:
            if self._entry is None or self._entry[0] != version:
                self._entry = version, compute_value()
            return self._entry[1]


class DatasetCache:
    def __init__(self) -> None:
        self.pair_table: CachedValue[PairTable] = CachedValue()
        self.field_columns: CachedValue[list[pl.Series]] = CachedValue()
        self.evidence: CachedValue[pl.DataFrame] = CachedValue()
        self.repairs: CachedValue[pl.DataFrame] = CachedValue()
        self.trajectory_table: CachedValue[pl.DataFrame] = CachedValue()
        self.trajectory_scores: CachedValue[pl.DataFrame] = CachedValue()
        self.step_features: CachedValue[pl.DataFrame] = CachedValue()
        self.no_effect_steps: CachedValue[pl.DataFrame] = CachedValue()
        self.model_ids: CachedValue[list[str]] = CachedValue()
        self.no_submit_ids: CachedValue[set[int]] = CachedValue()
        self.independent_columns: CachedValue[dict[Side, set[str]]] = CachedValue()
        # By replacement identity and rejected trajectory id.
        self.repair_divergence_steps: dict[tuple[str, int], int | None] = {}
        self.model_inputs: CachedValue[ModelInputs] = CachedValue()
        # By curator and review unit in a blind review, else under None.
        self.learned_scores: dict[tuple[str, str] | None, BackgroundValue[pl.Series]] = {}
        self.loop_truncation_lock = threading.Lock()


class _CachesByDatasetId(dict[int, DatasetCache]): ...


def get_dataset_cache(workspace: Workspace, dataset: Dataset) -> DatasetCache:
    """Return the cache of `dataset`. Creating one evicts the caches of removed datasets."""
    caches = workspace.get_singleton(_CachesByDatasetId)
    if (cache := caches.get(dataset.id)) is not None:
        return cache
    existing_ids = {id for (id,) in workspace.fetch_rows("SELECT id FROM dataset WHERE name NOTNULL")}
    for removed_id in caches.keys() - existing_ids:
        caches.pop(removed_id, None)
    return caches.setdefault(dataset.id, DatasetCache())
