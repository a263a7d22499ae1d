"""Loading the candidate pool of a pairing. The latest pool is cached, because previews reuse it with other rules."""

from collections.abc import Sequence

import polars as pl
from polars import col

from pairsift.core.pairing.candidates import CANDIDATE_SCHEMA, CandidatePool
from pairsift.core.pairing.rules import NO_SUBMIT, Rules
from pairsift.core.pairing.task_matching import match_task_ids
from pairsift.store.cache import CachedValue
from pairsift.store.models.datasets import Dataset
from pairsift.store.trajectories import load_valid_trajectory_columns
from pairsift.store.workspace import Workspace


class _LatestPool(CachedValue[CandidatePool]): ...


def load_candidate_pool(
    workspace: Workspace, datasets: Sequence[Dataset], rules: Rules, no_submit_ids: frozenset[int]
) -> CandidatePool:
    """The `datasets` must be ready. The trajectories in `no_submit_ids` get the tag `NO_SUBMIT`."""

    def build_pool() -> CandidatePool:
        table = pl.concat(load_valid_trajectory_columns(workspace, dataset, CANDIDATE_SCHEMA) for dataset in datasets)
        gates = pl.when(col("id").is_in(list(no_submit_ids))).then(col("gates") + f",{NO_SUBMIT}").otherwise("gates")
        task_aliases = {} if rules.exact_task_ids else match_task_ids(table)
        return CandidatePool(table.with_columns(gates), rules.same_model, task_aliases)

    version = [dataset.id for dataset in datasets], no_submit_ids, rules.same_model, rules.exact_task_ids
    return workspace.get_singleton(_LatestPool).get_or_compute(build_pool, version)
