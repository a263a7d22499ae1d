"""Looks up pairs and trajectories by identity."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlmodel import select

from pairsift.errors import NotFoundError
from pairsift.store.datasets import list_datasets
from pairsift.store.models.datasets import TRAJECTORY_BY_DATASET_INDEX, Dataset, TrajectoryRecord
from pairsift.store.trajectories import load_unpaired_row
from pairsift.store.workspace import Workspace

# A mistyped identity gets a suggestion where this many of its first digits are right.
SUGGESTION_PREFIX_LENGTH = 8


class RowLocation(NamedTuple):
    """The dataset and row where a pair or trajectory is stored."""

    dataset: str
    row: int | None
    task_id: str
    instruction: str
    chosen: str = ""
    rejected: str = ""


def find_trajectory(workspace: Workspace, dataset: Dataset, identity: str) -> TrajectoryRecord:
    with workspace.open_read_session() as session:
        for trajectory in session.exec(select(TrajectoryRecord).where(TrajectoryRecord.identity == identity)):
            if trajectory.dataset_id == dataset.id:
                return trajectory
    query = "SELECT identity FROM trajectory WHERE identity >= ? AND +dataset_id = ? ORDER BY identity LIMIT 1"
    prefix = identity[:SUGGESTION_PREFIX_LENGTH]
    nearest = [
        name for (name,) in workspace.fetch_rows(query, prefix, dataset.id) if prefix and name.startswith(prefix)
    ]
    hint = f"Did you mean {nearest[0]}?" if nearest else "Give a run's identity, as `--json` lists show it."
    raise NotFoundError(f"{dataset.name} holds no run {identity[:64]}. {hint}")


def load_unpaired_record(workspace: Workspace, dataset: Dataset, row: int) -> TrajectoryRecord:
    return load_unpaired_row(workspace, dataset, row).trajectory.record


def find_unknown_identities(
    workspace: Workspace, identities: Iterable[str], dataset: Dataset | None = None
) -> set[str]:
    """Return the `identities` that match no pair or trajectory of `dataset`, or of any dataset if it is None."""
    query = f"""
        WITH among AS (SELECT value FROM json_each(?))
        SELECT value FROM json_each(?)
        EXCEPT SELECT identity FROM pair WHERE dataset_id IN among
        EXCEPT SELECT identity FROM {TRAJECTORY_BY_DATASET_INDEX} WHERE dataset_id IN among"""
    dataset_ids = [candidate.id for candidate in ([dataset] if dataset else list_datasets(workspace))]
    return {identity for (identity,) in _fetch_rows(workspace, query, dataset_ids, identities)}


def locate_pairs(workspace: Workspace, identities: Iterable[str]) -> dict[str, RowLocation]:
    """Return each pair's first row in the newest dataset that has it."""
    query = """
        SELECT pair.identity, name, row, pair.task_id, chosen.instruction, chosen.identity, rejected.identity
        FROM pair JOIN dataset ON dataset.id = pair.dataset_id
            JOIN trajectory chosen ON chosen.id = chosen_id JOIN trajectory rejected ON rejected.id = rejected_id
        WHERE name NOTNULL AND pair.identity IN (SELECT value FROM json_each(?)) ORDER BY dataset.id, row DESC"""
    return {record[0]: RowLocation(*record[1:]) for record in _fetch_rows(workspace, query, identities)}


def find_pairs_using(workspace: Workspace, identities: Iterable[str]) -> set[str]:
    """Return the identities of the pairs, in any dataset, that have one of these trajectories on a side."""
    query = """
        WITH used AS (SELECT id FROM trajectory WHERE identity IN (SELECT value FROM json_each(?)))
        SELECT identity FROM pair WHERE chosen_id IN used OR rejected_id IN used"""
    return {identity for (identity,) in _fetch_rows(workspace, query, identities)}


def locate_trajectories(workspace: Workspace, identities: Iterable[str]) -> dict[str, RowLocation]:
    query = """
        SELECT identity, name, NULL, task_id, instruction FROM trajectory JOIN dataset ON dataset.id = dataset_id
        WHERE name NOTNULL AND identity IN (SELECT value FROM json_each(?)) ORDER BY layout = 'pairs', dataset.id"""
    return {record[0]: RowLocation(*record[1:]) for record in _fetch_rows(workspace, query, identities)}


def has_task(workspace: Workspace, dataset: Dataset, task_id: str) -> bool:
    query = "SELECT 1 FROM trajectory WHERE dataset_id = ? AND task_id = ? LIMIT 1"
    return bool(workspace.fetch_rows(query, dataset.id, task_id))


def load_trajectory_features(workspace: Workspace, ids: Iterable[int], column_names: Sequence[str]) -> list[Any]:
    query = f"SELECT {', '.join(column_names)} FROM trajectory WHERE id IN (SELECT value FROM json_each(?))"
    return _fetch_rows(workspace, query, ids)


def _fetch_rows(workspace: Workspace, query: str, *lists: Iterable[Any]) -> list[Any]:
    """Bind each list as one JSON parameter, since SQLite limits the number of parameters."""
    return workspace.fetch_rows(query, *(json.dumps(list(values)) for values in lists))
