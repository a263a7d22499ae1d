"""Adds a ledger's decisions and repairs to the pair table."""

from typing import Any

import polars as pl

from pairsift.core.decisions.ledger import Ledger
from pairsift.core.pair_table.columns import REPAIR_SCHEMA, add_decision_columns
from pairsift.core.pair_table.decision_columns import PreviousPairTable
from pairsift.core.trajectories.models import compute_identity
from pairsift.store.cache import get_dataset_cache
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
lazy from pairsift.store.repair_candidates import load_replacements_by_identity


def apply_ledger(
    workspace: Workspace,
    dataset: Dataset,
    features: pl.DataFrame,
    ledger: Ledger,
    previous_table: PreviousPairTable | None = None,
) -> pl.DataFrame:
    if not ledger.repairs:
        return add_decision_columns(features, ledger, previous=previous_table)
    version = len(features), ledger.last_repair_id, _list_ready_datasets(workspace)
    cached_repairs = get_dataset_cache(workspace, dataset).repairs
    repairs = cached_repairs.get_or_compute(lambda: _load_repairs(workspace, dataset, features, ledger), version)
    return add_decision_columns(features, ledger, repairs, previous_table)


def get_ledger_version(workspace: Workspace, ledger: Ledger) -> object:
    """Return a value that changes whenever `apply_ledger`'s result does. A repair depends on its source dataset."""
    return ledger.last_id, bool(ledger.repairs) and _list_ready_datasets(workspace)


def _list_ready_datasets(workspace: Workspace) -> list[Any]:
    return workspace.fetch_rows("SELECT id, coordinates, tokenizer FROM dataset WHERE name NOTNULL AND state = 'ready'")


def _load_repairs(workspace: Workspace, dataset: Dataset, features: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    columns = "row", "identity", "rejected_identity", "task_id", "rejected_instruction", "rejected_system_hash"
    repaired_pairs = features.select(columns).filter(pl.col("identity").is_in(list(ledger.repairs)))
    replacement_identities = {ledger.repairs[identity] for identity in repaired_pairs["identity"]}
    replacements = {
        (record.identity, record.task_id, record.instruction, record.system_hash): record
        for record in reversed(load_replacements_by_identity(workspace, dataset, replacement_identities))
        if record.episode_return is not None
    }
    sides = [features.select(identity=f"{side}_identity", key=f"{side}_key") for side in ("chosen", "rejected")]
    keys = dict(pl.concat(sides).filter(pl.col("identity").is_in(list(replacement_identities))).iter_rows())
    keys |= {
        identity: 2 * len(features) + index
        for index, identity in enumerate(sorted(replacement_identities - keys.keys()), 1)
    }
    repairs = [
        (
            row,
            record.identity,
            record.id,
            keys[record.identity],
            record.episode_return,
            compute_identity([record.identity, rejected]),
        )
        for row, identity, rejected, task_id, instruction, system in repaired_pairs.iter_rows()
        if (record := replacements.get((ledger.repairs[identity], task_id, instruction, system)))
    ]
    return pl.DataFrame(repairs, schema=REPAIR_SCHEMA, orient="row")
