"""Storing step and pair scores. They are transferred to a dataset's replacement, and deleted with the dataset."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict

from sqlalchemy import insert
from sqlmodel import Session, col, delete, select, update

from pairsift.core.dpo import Logps, PairScores
from pairsift.errors import ConflictError
from pairsift.store.models.datasets import Dataset
from pairsift.store.models.scores import PairScore, Scoring, StepScore
from pairsift.store.workspace import Workspace


def get_scoring(workspace: Workspace, dataset: Dataset) -> Scoring | None:
    with workspace.open_read_session() as session:
        return session.get(Scoring, dataset.id)


def get_scores_version(workspace: Workspace, dataset: Dataset) -> int:
    records = workspace.fetch_rows("SELECT version FROM scoring WHERE dataset_id = ?", dataset.id)
    return int(records[0][0]) if records else 0


def load_step_scores(
    workspace: Workspace, dataset: Dataset | None, model: str, keys: Collection[str]
) -> dict[str, float]:
    """Return the stored scores among `keys`. With `dataset=None`, search all datasets."""
    with workspace.open_read_session() as session:
        records = session.connection().exec_driver_sql(
            "SELECT key, logp FROM step_score WHERE dataset_id IN (SELECT id FROM dataset WHERE id = coalesce(?, id))"
            " AND model = ? AND key IN (SELECT value FROM json_each(?))",
            (dataset.id if dataset else None, model, json.dumps(list(keys))),
        )
        return {record.key: record.logp for record in records}


def save_step_scores(workspace: Workspace, dataset: Dataset, model: str, logps: Logps) -> None:
    """Existing scores are not overwritten, so that stored pair scores stay consistent with them."""
    if logps:
        with workspace.open_write_session(durable=False) as session:
            _require_dataset_exists(session, dataset)
            session.connection().exec_driver_sql(
                "INSERT OR IGNORE INTO step_score (dataset_id, model, key, logp) VALUES (?, ?, ?, ?)",
                [(dataset.id, model, key, logp) for key, logp in logps.items()],
            )


def save_pair_scores(
    workspace: Workspace, dataset: Dataset, scoring: Scoring, by_row: Mapping[int, PairScores]
) -> None:
    """Make `scoring` the current one. A different scoring's pair scores are deleted, but not its step scores."""
    with workspace.open_write_session() as session:
        _require_dataset_exists(session, dataset)
        previous = session.get(Scoring, dataset.id)
        if previous and (previous.model, previous.reference, previous.beta) != (
            scoring.model,
            scoring.reference,
            scoring.beta,
        ):
            session.exec(delete(PairScore).where(col(PairScore.dataset_id) == dataset.id))
        version = previous.version + 1 if previous else 1
        session.merge(
            Scoring(**scoring.model_dump(exclude={"dataset_id", "version"}), dataset_id=dataset.id, version=version)
        )
        if records := [asdict(scores) | {"dataset_id": dataset.id, "row": row} for row, scores in by_row.items()]:
            session.connection().execute(insert(PairScore).prefix_with("OR REPLACE"), records)


def prune_step_scores(workspace: Workspace, dataset: Dataset, keys: Collection[str]) -> None:
    with workspace.open_write_session(durable=False) as session:
        session.connection().exec_driver_sql(
            "DELETE FROM step_score WHERE dataset_id = ? AND key NOT IN (SELECT value FROM json_each(?))",
            (dataset.id, json.dumps(list(keys))),
        )


def transfer_scores(session: Session, previous_id: int, dataset_id: int) -> None:
    """Transfer the step scores, which are keyed by content. Pair scores are keyed by row, so they are not."""
    for table in (Scoring, StepScore):
        session.exec(update(table).where(col(table.dataset_id) == previous_id).values(dataset_id=dataset_id))


def delete_scores(workspace: Workspace, dataset_id: int) -> None:
    with workspace.open_write_session(durable=False) as session:
        for table in (Scoring, StepScore, PairScore):
            session.exec(delete(table).where(col(table.dataset_id) == dataset_id))


def _require_dataset_exists(session: Session, dataset: Dataset) -> None:
    if session.exec(select(Dataset.name).where(Dataset.id == dataset.id)).first() is None:
        raise ConflictError("The dataset was removed or replaced while it was being scored. Run the command again.")
