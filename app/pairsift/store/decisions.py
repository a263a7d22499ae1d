"""Writing decisions and undos, and keeping a ledger up to date with them."""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace

from pairsift.core.decisions.ledger import EXCLUDING_ACTIONS, PER_STEP_ACTIONS, Decision, Ledger
from pairsift.core.trajectories.step_numbering import parse_step_list
from pairsift.errors import ConflictError, NotFoundError
from pairsift.store.decision_history import DATASET_DECISION_SQL, Subject
from pairsift.store.models.datasets import Dataset
from pairsift.store.models.decisions import DecisionRecord
from pairsift.store.workspace import Workspace

_LEDGER_COLUMNS = ", ".join(field.name for field in fields(Decision))
_INSERT_COLUMNS = [name for name in DecisionRecord.model_fields if name != "id"]
_INSERT_SQL = f"INSERT INTO decision ({', '.join(_INSERT_COLUMNS)}) VALUES ({', '.join('?' * len(_INSERT_COLUMNS))})"
_MAX_DECISION_ID = (1 << 63) - 1
# The name alone is not enough: it may have belonged to a dataset with other pairs.
_MADE_IN_DATASET_SQL = """dataset = :dataset_name
    AND (subject_count = 0 OR EXISTS (SELECT 1 FROM decision_subject subject WHERE decision_id = decision.id AND (
        EXISTS (SELECT 1 FROM pair WHERE dataset_id = :dataset_id AND row = subject.row AND identity = subject.identity)
        OR EXISTS (SELECT 1 FROM trajectory WHERE +dataset_id = :dataset_id AND identity = subject.identity)
        OR subject.identity IN (SELECT identity FROM pair WHERE dataset_id = :dataset_id))))"""


class _SharedLedger:
    def __init__(self) -> None:
        self.ledger, self.lock = Ledger(), threading.RLock()


@contextmanager
def lock_ledger(workspace: Workspace) -> Iterator[Ledger]:
    """Yield the shared ledger, updated with the decisions of all processes. It is constant inside the block."""
    shared = workspace.get_singleton(_SharedLedger)
    with shared.lock:
        update_ledger(workspace, shared.ledger)
        yield shared.ledger


def load_ledger(workspace: Workspace, last_id: int = _MAX_DECISION_ID) -> Ledger:
    """Return a private ledger of the decisions up to `last_id`."""
    ledger = Ledger()
    update_ledger(workspace, ledger, last_id)
    return ledger


def update_ledger(workspace: Workspace, ledger: Ledger, last_id: int = _MAX_DECISION_ID) -> None:
    query = f"SELECT {_LEDGER_COLUMNS} FROM decision WHERE id > ? AND id <= ? ORDER BY id"
    if not (rows := workspace.fetch_rows(query, ledger.last_id, last_id)):
        return
    # Subjects are committed with their decision, so the second query finds them all.
    query = """SELECT decision_id, identity, replacement, steps FROM decision_subject
        WHERE decision_id > ? AND decision_id <= ? ORDER BY decision_id"""
    subjects: defaultdict[int, defaultdict[int | None, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for id, identity, replacement, steps in workspace.fetch_rows(query, ledger.last_id, rows[-1][0]):
        for step in parse_step_list(steps) if steps else [None]:
            subjects[id][step][identity] = replacement
    ledger.apply_decisions(
        (decision if step is None else replace(decision, step=step), replacements)
        for decision in (Decision(*row) for row in rows)
        for step, replacements in (subjects[decision.id] or {None: {}}).items()
    )


def save_decision(workspace: Workspace, decision: DecisionRecord, subjects: Sequence[Subject]) -> bool:
    """Insert `decision` and flush it to disk. Return False, without inserting, if its `request_id` exists."""
    with workspace.open_raw_transaction() as connection:
        if _is_retry(connection, decision):
            return False
        if decision.undoes is not None:
            _require_amendable(connection, decision, subjects)
        insert_decision(connection, decision, subjects)
        return True


def save_undo(workspace: Workspace, undo: DecisionRecord, dataset: Dataset | None, any_origin: bool) -> bool:
    """Like `save_decision`. Without `undo.undoes`, the target is the curator's latest decision that is not undone.

    With `dataset`, that decision was made in `dataset`, or, if `any_origin`, has a subject in it.
    """
    with workspace.open_raw_transaction() as connection:
        if _is_retry(connection, undo):
            return False
        if undo.undoes is None:
            undo.undoes = _find_latest_undoable_id(connection, undo.curator, dataset, any_origin)
        undo.dataset = _require_undoable(connection, undo)["dataset"]
        insert_decision(connection, undo, [])
        return True


def insert_decision(connection: sqlite3.Connection, decision: DecisionRecord, subjects: Sequence[Subject]) -> None:
    """Also sets `decision.id` and `decision.subject_count`."""
    distinct = {subject.identity: subject for subject in reversed(subjects)}
    decision.subject_count = len(distinct)
    decision.id = connection.execute(_INSERT_SQL, [getattr(decision, name) for name in _INSERT_COLUMNS]).lastrowid or 0
    connection.executemany(
        f"INSERT INTO decision_subject (decision_id, {', '.join(Subject._fields)}) VALUES (?, ?, ?, ?, ?, ?)",
        [(decision.id, *subject) for subject in distinct.values()],
    )


def _is_retry(connection: sqlite3.Connection, decision: DecisionRecord) -> bool:
    return bool(connection.execute("SELECT 1 FROM decision WHERE request_id = ?", [decision.request_id]).fetchall())


def _select_undoable(connection: sqlite3.Connection, condition: str, **parameters: object) -> sqlite3.Row | None:
    """Return the latest decision of `parameters["curator"]` that matches `condition` and is not undone."""
    query = f"""SELECT * FROM decision WHERE curator = :curator AND action != 'undo' AND {condition}
        AND NOT EXISTS (SELECT 1 FROM decision undo WHERE undo.undoes = decision.id) ORDER BY id DESC LIMIT 1"""
    cursor = connection.execute(query, parameters)
    return next((sqlite3.Row(cursor, row) for row in cursor.fetchall()), None)


def _find_latest_undoable_id(
    connection: sqlite3.Connection, curator: str, dataset: Dataset | None, any_origin: bool
) -> int:
    condition = "TRUE" if dataset is None else DATASET_DECISION_SQL if any_origin else _MADE_IN_DATASET_SQL
    parameters = {"dataset_id": dataset.id, "dataset_name": dataset.name} if dataset else {}
    target = _select_undoable(connection, condition, curator=curator, **parameters)
    if target is None:
        raise NotFoundError(f"You have no decision left to undo{f' in {dataset.name}' if dataset else ''}.")
    if not target["dataset"] and target["action"] in EXCLUDING_ACTIONS:
        raise ConflictError(
            f"Your latest decision ({target['id']}) is a {target['action']} that was imported from a file, so it may "
            "be another person's. To undo it anyway, use its Undo button on the History page."
        )
    return int(target["id"])


def _require_undoable(connection: sqlite3.Connection, decision: DecisionRecord) -> sqlite3.Row:
    if target := _select_undoable(connection, "id = :id", curator=decision.curator, id=decision.undoes):
        return target
    raise ConflictError(f"Decision {decision.undoes} is not a decision of {decision.curator}, or is already undone.")


def _require_amendable(connection: sqlite3.Connection, decision: DecisionRecord, subjects: Sequence[Subject]) -> None:
    target = _require_undoable(connection, decision)
    rows = connection.execute("SELECT identity FROM decision_subject WHERE decision_id = ?", [target["id"]])
    if (
        {identity for (identity,) in rows} != {subject.identity for subject in subjects}
        or (target["action"], target["side"]) != (decision.action, decision.side)
        or (decision.action in PER_STEP_ACTIONS and target["step"] != decision.step)
    ):
        raise ConflictError(
            f"undoes={target['id']} has another action, side, step or subject, so it cannot be amended."
        )
