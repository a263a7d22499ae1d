"""The rubric: the user's own question, whose answers are stored as a field."""

from pathlib import Path

import polars as pl

from pairsift.core.fields.values import build_series, normalize_field_name
from pairsift.core.judge.columns import RUBRIC_FIELD_PREFIX
from pairsift.errors import UserError
from pairsift.schemas.judge import JudgeRequest
from pairsift.store.fields import StoredField, delete_imported_field, insert_fields, read_fields
from pairsift.store.judge import list_rubric_fields, load_rubric_answers
from pairsift.store.workspace import Workspace
from pairsift.utils.text import decode_utf8


def read_rubric_file(path: Path) -> dict[str, str]:
    """Return the `rubric` and `rubric_name` of a `JudgeRequest`."""
    question = decode_utf8(path.read_bytes(), f"The rubric {path}")
    if not question.strip():
        raise UserError(f"The rubric {path} is empty. Write your question about a run in it.")
    return {"rubric": question, "rubric_name": path.stem}


def get_rubric_field(workspace: Workspace, request: JudgeRequest) -> str:
    """Return "" without a rubric. Raises `UserError` if the answers would replace an imported field."""
    if not request.rubric:
        return ""
    name = normalize_field_name(RUBRIC_FIELD_PREFIX + (request.rubric_name or "rubric"))
    with workspace.open_read_session() as session:
        is_used = bool(read_fields(session, [], names=[name]))
    if is_used and name not in list_rubric_fields(workspace):
        raise UserError(f"The rubric's answers would replace your field {name}. Rename the rubric.")
    return name


def save_rubric_field(workspace: Workspace, field: str, question: str, model: str) -> None:
    """Replace the entire field, so that it never mixes the answers of two questions or models."""
    if answers := load_rubric_answers(workspace, field, question, model):
        values = pl.DataFrame({"identity": list(answers), "value": build_series(list(answers.values()))})
        with workspace.open_write_session() as session:
            delete_imported_field(session, field, "run")
            insert_fields(session, None, [StoredField("run", field, "import", values.drop_nulls())])
