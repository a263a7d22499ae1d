"""Bulk SQL queries on decisions, for which a ledger lookup per subject would be too slow."""

import json
from typing import Any

import polars as pl

from pairsift.core.decisions.curators import WORKSPACE_ID_LENGTH
from pairsift.core.decisions.ledger import get_topic
from pairsift.core.trajectories.models import compute_identity
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace

_DECISION_TABLE_SCHEMA = pl.Schema(
    {"topic": pl.String, "curator": pl.String, "action": pl.String, "in_bulk": pl.Boolean, "identity": pl.String}
)


def load_decision_table(workspace: Workspace) -> pl.DataFrame:
    """Return one row per subject of each decision that was not undone, oldest first."""
    # group_concat, since 100,000 separate rows take several times as long to fetch.
    decisions = workspace.fetch_rows(
        "SELECT curator, action, side, subject_count,"
        " (SELECT group_concat(identity) FROM decision_subject WHERE decision_id = id) FROM decision"
        " WHERE action != 'undo' AND id NOT IN (SELECT undoes FROM decision WHERE undoes NOTNULL) ORDER BY id"
    )
    records = [
        (get_topic(action, side), curator, action, subject_count > 1, identities)
        for curator, action, side, subject_count, identities in decisions
    ]
    table = pl.DataFrame(records, schema=_DECISION_TABLE_SCHEMA, orient="row")
    return table.with_columns(pl.col("identity").str.split(",")).explode("identity")


def list_changed_identities(workspace: Workspace, decision_id: int, max_count: int) -> list[str]:
    """Return up to `max_count` subject identities of the decisions and undos after `decision_id`."""
    query = """SELECT identity FROM decision_subject
        WHERE decision_id IN (SELECT iif(action = 'undo', undoes, id) FROM decision WHERE id > ?) LIMIT ?"""
    return [identity for (identity,) in workspace.fetch_rows(query, decision_id, max_count)]


def count_curator_decisions(workspace: Workspace) -> list[tuple[Any, ...]]:
    """Return the fields of `CuratorActivity` for each curator, most active first."""
    actions = "keep", "veto", "flag", "approve", "note"
    action_counts = ", ".join(f"sum(subject_count <= 1 AND action = '{action}')" for action in actions)
    return workspace.fetch_rows(
        f"""SELECT curator, sum(subject_count <= 1), {action_counts}, sum(subject_count * (subject_count > 1)),
            max(decided_at)
        FROM decision WHERE action != 'undo' AND id NOT IN (SELECT undoes FROM decision WHERE undoes NOTNULL)
        GROUP BY curator ORDER BY 2 DESC, curator"""
    )


def load_task_ids(workspace: Workspace) -> dict[str, str]:
    """Return the task id of every subject, by identity."""
    return dict(workspace.fetch_rows("SELECT identity, max(task_id) FROM decision_subject GROUP BY identity"))


def get_workspace_id(workspace: Workspace) -> str | None:
    """Return a hash of the first decision made in this workspace, so that it survives a move and a backup."""
    rows = workspace.fetch_rows("SELECT curator, decided_at FROM decision WHERE dataset != '' ORDER BY id LIMIT 1")
    return compute_identity(list(rows[0]))[:WORKSPACE_ID_LENGTH] if rows else None


def count_rows_in_other_datasets(workspace: Workspace, dataset: Dataset, identities: list[str]) -> dict[str, int]:
    """Return, by dataset name, how many rows outside `dataset` hold a pair in `identities`."""
    query = """SELECT name, count(*) FROM dataset CROSS JOIN pair ON dataset_id = dataset.id
        WHERE name NOTNULL AND dataset.id != ? AND identity IN (SELECT value FROM json_each(?)) GROUP BY name"""
    return dict(workspace.fetch_rows(query, dataset.id, json.dumps(identities)))
