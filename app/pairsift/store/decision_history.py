"""Queries for the decision history."""

import json
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy.orm import aliased
from sqlmodel import and_, col, func, or_, select, text

from pairsift.store.models.datasets import TRAJECTORY_BY_DATASET_INDEX, Dataset
from pairsift.store.models.decisions import DecisionRecord, DecisionSubject
from pairsift.store.workspace import Workspace

# Matches the decisions on the pairs and trajectories of :dataset_id, wherever they were made, and their undos.
DATASET_DECISION_SQL = f"""iif(action = 'undo', undoes, id) IN (
    SELECT decision_id FROM decision_subject WHERE identity IN (
        SELECT identity FROM pair WHERE dataset_id = :dataset_id
        UNION ALL SELECT identity FROM {TRAJECTORY_BY_DATASET_INDEX} WHERE dataset_id = :dataset_id))"""
# Excludes the decisions whose ids are in a JSON array parameter, and their undos.
_IS_VISIBLE_SQL = "iif(action = 'undo', undoes, id) NOT IN (SELECT value FROM json_each({}))"


class Subject(NamedTuple):
    """The pair or trajectory that a decision applies to. `task_id` and `row` are for display in the history."""

    identity: str
    task_id: str = ""
    row: int | None = None
    replacement: str | None = None
    steps: str | None = None


class HistoryEntry(NamedTuple):
    decision: DecisionRecord
    # The first subject of `original`.
    subject: Subject | None
    # The decision that an undo reverts.
    target: DecisionRecord | None = None
    undone: bool = False

    @property
    def original(self) -> DecisionRecord:
        return self.target or self.decision

    @property
    def single_subject(self) -> Subject | None:
        """None for a bulk decision."""
        return self.subject if self.original.filter is None and self.original.subject_count == 1 else None


def load_history(
    workspace: Workspace,
    identities: Sequence[str] | None = None,
    offset: int = 0,
    limit: int = 100,
    hidden_ids: Collection[int] = (),
) -> list[HistoryEntry]:
    """Return all decisions, or those on `identities` with their undos, newest first. Omits `hidden_ids`."""
    condition: Any = text(_IS_VISIBLE_SQL.format(":hidden_ids")).bindparams(hidden_ids=json.dumps(list(hidden_ids)))
    if identities is not None:
        ids = select(DecisionSubject.decision_id).where(col(DecisionSubject.identity).in_(identities))
        condition = and_(condition, or_(col(DecisionRecord.id).in_(ids), col(DecisionRecord.undoes).in_(ids)))
    return _load_entries(workspace, condition, offset, limit)


def load_dataset_history(workspace: Workspace, dataset: Dataset, limit: int) -> list[HistoryEntry]:
    return _load_entries(workspace, text(DATASET_DECISION_SQL).bindparams(dataset_id=dataset.id), limit=limit)


def find_history_entry(workspace: Workspace, decision: DecisionRecord) -> HistoryEntry | None:
    """Return the stored decision with the `request_id` of `decision`, or else with its id."""
    column = "request_id" if decision.request_id else "id"
    return next(iter(_load_entries(workspace, getattr(DecisionRecord, column) == getattr(decision, column))), None)


def count_decisions(workspace: Workspace, hidden_ids: Collection[int] = ()) -> int:
    query = f"SELECT count(*) FROM decision WHERE {_IS_VISIBLE_SQL.format('?')}"
    return int(workspace.fetch_rows(query, json.dumps(list(hidden_ids)))[0][0])


def _load_entries(workspace: Workspace, condition: Any, offset: int = 0, limit: int = 1) -> list[HistoryEntry]:
    newest_first = col(DecisionRecord.id).desc()
    ids = select(DecisionRecord.id).where(condition).order_by(newest_first).offset(offset).limit(limit).correlate(None)
    target, undo, other_subject = aliased(DecisionRecord), aliased(DecisionRecord), aliased(DecisionSubject)
    original_id = func.coalesce(target.id, DecisionRecord.id)
    first_identity = select(func.min(other_subject.identity)).where(other_subject.decision_id == original_id)
    query = (
        select(
            DecisionRecord, DecisionSubject, target, select(undo.id).where(undo.undoes == DecisionRecord.id).exists()
        )
        .select_from(DecisionRecord)
        .outerjoin(target, (col(DecisionRecord.action) == "undo") & (col(target.id) == DecisionRecord.undoes))
        .outerjoin(
            DecisionSubject,
            (original_id == DecisionSubject.decision_id)
            & (first_identity.scalar_subquery() == DecisionSubject.identity),
        )
        .where(col(DecisionRecord.id).in_(ids))
        .order_by(newest_first)
    )
    get_values = attrgetter(*Subject._fields)
    with workspace.open_read_session() as session:
        return [
            HistoryEntry(decision, Subject(*get_values(subject)) if subject else None, target, undone)
            for decision, subject, target, undone in session.exec(query)
        ]
