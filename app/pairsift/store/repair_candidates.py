"""Queries for the trajectories that can replace a flagged chosen trajectory."""

import json
from collections.abc import Iterable
from typing import Literal

from pairsift.core.decisions.replacement_queue import Replacement
from pairsift.store.compatibility import find_dataset_incompatibility
from pairsift.store.datasets import list_datasets
from pairsift.store.models.datasets import Dataset
from pairsift.store.trajectories import VALID_TRAJECTORY_SQL
from pairsift.store.workspace import Workspace


def list_ready_datasets(workspace: Workspace) -> list[Dataset]:
    return [dataset for dataset in list_datasets(workspace) if dataset.state == "ready"]


def load_replacements_by_identity(
    workspace: Workspace, dataset: Dataset, identities: Iterable[str]
) -> list[Replacement]:
    return load_replacements(workspace, dataset, "identity", identities)


def load_pair_sides(workspace: Workspace, identities: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Return the chosen and rejected identity of each pair in `identities` that any dataset stores."""
    query = """
        SELECT pair.identity, chosen.identity, rejected.identity FROM pair
        JOIN trajectory AS chosen ON chosen.id = chosen_id JOIN trajectory AS rejected ON rejected.id = rejected_id
        WHERE pair.identity IN (SELECT value FROM json_each(?))"""
    rows = workspace.fetch_rows(query, json.dumps(list(identities)))
    return {pair: (chosen, rejected) for pair, chosen, rejected in rows}


def load_replacements(
    workspace: Workspace,
    dataset: Dataset,
    column: Literal["task_id", "identity"],
    values: Iterable[str],
    datasets: Iterable[Dataset] | None = None,
) -> list[Replacement]:
    """Return the trajectories whose `column` is in `values`: those of `dataset`, then those of compatible `datasets`.

    `datasets` defaults to all ready datasets.
    """
    if not (values := list(values)):
        return []
    sources = [dataset] + [
        other
        for other in (list_ready_datasets(workspace) if datasets is None else datasets)
        if other.id != dataset.id and not find_dataset_incompatibility(workspace, dataset, other)
    ]
    query = f"""
        SELECT id, dataset_id, identity, task_id, instruction, system_hash, actions_hash, model, steps, tokens,
            episode_return, tags = '' AND gates = '' AND bad_call_step ISNULL AND ending != 'action', checker_reason
        FROM trajectory WHERE {column} IN (SELECT value FROM json_each(:values)) AND {VALID_TRAJECTORY_SQL}
        ORDER BY id"""
    parameters = [{"values": json.dumps(values), "dataset": source.id} for source in sources]
    with workspace.open_read_session() as session:
        return [Replacement(*row) for named in parameters for row in session.connection().exec_driver_sql(query, named)]
