"""Storing a judge's requests and opinions."""

import json
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl
from sqlalchemy.dialects.sqlite import insert
from sqlmodel import Session, col, select

from pairsift.core.judge.columns import OPINION_SCHEMA
from pairsift.core.judge.replies import Opinion
from pairsift.store.models.judge import JudgeRequestRecord
from pairsift.store.workspace import Workspace

_OPINION_TABLE_SCHEMA = pl.Schema({"identity": pl.String(), **OPINION_SCHEMA})


class _OpinionCache:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.version = 0
        self.opinions = pl.DataFrame(schema=_OPINION_TABLE_SCHEMA)


def get_opinions_version(workspace: Workspace) -> int:
    """Return a number that grows with each change of the opinions, or 0 if there are none."""
    return int(workspace.fetch_rows("SELECT coalesce(max(id), 0) FROM judge_opinion")[0][0])


def load_opinions(workspace: Workspace) -> pl.DataFrame:
    """Return `OPINION_SCHEMA` by `identity`. Only new records are read."""
    cache = workspace.get_singleton(_OpinionCache)
    columns = "id, identity, model, probability, reason, first_wrong_step"
    with cache.lock:
        if rows := workspace.fetch_rows(f"SELECT {columns} FROM judge_opinion WHERE id > ? ORDER BY id", cache.version):
            added = pl.DataFrame([row[1:] for row in rows], _OPINION_TABLE_SCHEMA, orient="row")
            cache.opinions = pl.concat([cache.opinions.join(added, "identity", "anti"), added], rechunk=True)
            cache.version = rows[-1][0]
        return cache.opinions


def is_request_answered(workspace: Workspace, key: str) -> bool:
    return bool(workspace.fetch_rows("SELECT 1 FROM judge_request WHERE key = ? AND opinions NOTNULL", key))


def find_request(workspace: Workspace, key: str) -> JudgeRequestRecord | None:
    with workspace.open_read_session() as session:
        return session.get(JudgeRequestRecord, key)


def has_any_trajectory(workspace: Workspace, identities: Collection[str]) -> bool:
    query = """SELECT 1 FROM trajectory JOIN dataset ON dataset.id = dataset_id
        WHERE identity IN (SELECT value FROM json_each(?)) AND name NOTNULL LIMIT 1"""
    return bool(workspace.fetch_rows(query, json.dumps(list(identities))))


def insert_requests(workspace: Workspace, records: Sequence[JudgeRequestRecord]) -> None:
    """A stored request retains its reply, and only takes the new `rubric_field`."""
    if records:
        with workspace.open_write_session() as session:
            statement = insert(JudgeRequestRecord)
            statement = statement.on_conflict_do_update(["key"], set_={"rubric_field": statement.excluded.rubric_field})
            session.connection().execute(statement, [record.model_dump() for record in records])


def save_reply(workspace: Workspace, record: JudgeRequestRecord, opinions: Mapping[str, Opinion]) -> None:
    """Cache `opinions`, which are by identity, and make them the runs' current ones."""
    record.opinions = json.dumps({identity: opinion.model_dump() for identity, opinion in opinions.items()})
    with workspace.open_write_session() as session:
        _replace_opinions(session, session.merge(record))


def restore_replies(workspace: Workspace, keys: Sequence[str], rubric_field: str) -> None:
    """Make the cached replies to `keys` current again, as after a run with another model or rubric name."""
    with workspace.open_write_session() as session:
        for record in session.exec(select(JudgeRequestRecord).where(col(JudgeRequestRecord.key).in_(keys))).all():
            record.rubric_field = rubric_field
            _replace_opinions(session, record)


def list_rubric_fields(workspace: Workspace) -> list[str]:
    query = "SELECT DISTINCT rubric_field FROM judge_request WHERE rubric_field != ''"
    return [name for (name,) in workspace.fetch_rows(query)]


def load_rubric_answers(workspace: Workspace, field: str, question: str, model: str) -> dict[str, Any]:
    """Return the answers by identity."""
    query = """SELECT opinions FROM judge_request
        WHERE rubric_field = ? AND rubric_question = ? AND model = ? AND opinions NOTNULL ORDER BY rowid"""
    replies = (json.loads(opinions) for (opinions,) in workspace.fetch_rows(query, field, question, model))
    return {identity: opinion["rubric_answer"] for reply in replies for identity, opinion in reply.items()}


def _replace_opinions(session: Session, record: JudgeRequestRecord) -> None:
    """An unchanged opinion retains its id, so that no cache is invalidated."""
    rows = [
        (identity, record.model, opinion["success_probability"], opinion["reason"], opinion["first_wrong_step"])
        for identity, opinion in json.loads(record.opinions or "{}").items()
    ]
    session.connection().exec_driver_sql(
        """INSERT OR REPLACE INTO judge_opinion (identity, model, probability, reason, first_wrong_step)
        SELECT ?1, ?2, ?3, ?4, ?5 WHERE NOT EXISTS (SELECT 1 FROM judge_opinion
            WHERE identity = ?1 AND model = ?2 AND probability IS ?3 AND reason = ?4 AND first_wrong_step IS ?5)""",
        rows,
    )
