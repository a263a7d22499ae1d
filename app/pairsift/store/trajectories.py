"""Storing unpaired rows, and queries on the trajectories of any dataset."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from sqlalchemy import insert
from sqlmodel import col, select
lazy import polars as pl

from pairsift.core.trajectories.validation import ValidationProblem
from pairsift.errors import NotFoundError
from pairsift.store.cache import get_dataset_cache
from pairsift.store.datasets import require_dataset_record
from pairsift.store.frames import read_batches, read_frame
from pairsift.store.models.datasets import (
    TRAJECTORY_BY_DATASET_INDEX,
    Dataset,
    TrajectoryContent,
    TrajectoryRecord,
    UnpairedRecord,
)
from pairsift.store.pairs import ColumnValues, NewTrajectory, StoredTrajectory, insert_trajectories, load_trajectories
from pairsift.store.workspace import Workspace

# Selects the trajectories that occur in a row that is not malformed. The parameter :dataset is a dataset id.
VALID_TRAJECTORY_SQL = """id IN (
    SELECT chosen_id FROM pair WHERE dataset_id = :dataset AND NOT malformed
    UNION ALL SELECT rejected_id FROM pair WHERE dataset_id = :dataset AND NOT malformed
    UNION ALL SELECT trajectory_id FROM run WHERE dataset_id = :dataset AND NOT malformed)"""


@dataclass(frozen=True, slots=True)
class NewUnpairedRow:
    record: ColumnValues
    trajectory: NewTrajectory


@dataclass(frozen=True)
class StoredUnpairedRow:
    record: UnpairedRecord
    trajectory: StoredTrajectory

    @property
    def problems(self) -> list[ValidationProblem]:
        return [ValidationProblem(*problem) for problem in json.loads(self.record.problems)]


def append_unpaired_rows(workspace: Workspace, dataset: Dataset, new_rows: Sequence[NewUnpairedRow]) -> None:
    with workspace.open_write_session(durable=False) as session:
        dataset_record = require_dataset_record(session, dataset)
        ids = insert_trajectories(session, dataset, [new_row.trajectory for new_row in new_rows])
        records = [
            new_row.record | {"dataset_id": dataset.id, "row": row, "trajectory_id": id}
            for row, (new_row, id) in enumerate(zip(new_rows, ids, strict=True), dataset_record.runs)
        ]
        session.connection().execute(insert(UnpairedRecord), records)
        dataset_record.runs += len(new_rows)


def load_unpaired_row(workspace: Workspace, dataset: Dataset, row: int) -> StoredUnpairedRow:
    if not 0 <= row < dataset.runs:
        raise NotFoundError(f"{dataset.name} has no unpaired run {row}. Its rows are 0 to {dataset.runs - 1}.")
    return load_unpaired_rows(workspace, dataset, [row])[0]


def load_unpaired_rows(workspace: Workspace, dataset: Dataset, rows: Sequence[int]) -> list[StoredUnpairedRow]:
    with workspace.open_read_session() as session:
        conditions = UnpairedRecord.dataset_id == dataset.id, col(UnpairedRecord.row).in_(rows)
        records = session.exec(select(UnpairedRecord).where(*conditions).order_by(col(UnpairedRecord.row))).all()
    trajectories = load_trajectories(workspace, dataset, [record.trajectory_id for record in records])
    return [StoredUnpairedRow(record, trajectories[record.trajectory_id]) for record in records]


def load_unpaired_columns(workspace: Workspace, dataset: Dataset, columns: Sequence[str]) -> list[Any]:
    """Return `columns` of the tables `run` and `trajectory`, in row order."""
    joined = "run JOIN trajectory ON trajectory.id = trajectory_id WHERE run.dataset_id = :dataset"
    return _fetch_rows(workspace, dataset, f"SELECT {', '.join(columns)} FROM {joined} ORDER BY row")


def search_trajectory_actions(workspace: Workspace, dataset: Dataset, text: str) -> list[int]:
    """Return the ids of the trajectories whose actions contain `text`, which must be lowercase."""
    query = f"""SELECT id FROM {TRAJECTORY_BY_DATASET_INDEX} JOIN trajectory_content USING (id)
        WHERE dataset_id = :dataset AND instr(searchable_actions, :text)"""
    return [id for (id,) in _fetch_rows(workspace, dataset, query, text=text)]


def load_valid_trajectory_columns(workspace: Workspace, dataset: Dataset, schema: pl.Schema) -> pl.DataFrame:
    """Return the columns in `schema` of the trajectories that match `VALID_TRAJECTORY_SQL`, paired or not."""
    query = f"SELECT {', '.join(schema)} FROM trajectory WHERE {VALID_TRAJECTORY_SQL}"
    return _fetch_frame(workspace, dataset, query, schema)


def count_trajectories(workspace: Workspace, dataset: Dataset) -> int:
    return int(_fetch_rows(workspace, dataset, "SELECT count(*) FROM trajectory WHERE dataset_id = :dataset")[0][0])


def list_models(workspace: Workspace, dataset: Dataset) -> list[str]:
    query = f"SELECT DISTINCT model FROM {TRAJECTORY_BY_DATASET_INDEX} WHERE dataset_id = :dataset AND model != ''"
    return get_dataset_cache(workspace, dataset).model_ids.get_or_compute(
        lambda: sorted(model for (model,) in _fetch_rows(workspace, dataset, query)), (dataset.rows, dataset.runs)
    )


def have_common_instruction(workspace: Workspace, first: Dataset, second: Dataset) -> bool:
    instructions = f"SELECT instruction FROM {TRAJECTORY_BY_DATASET_INDEX} WHERE dataset_id = ?"
    return bool(
        workspace.fetch_rows(f"{instructions} AND instruction IN ({instructions}) LIMIT 1", first.id, second.id)
    )


def list_open_ended_desktop_ids(workspace: Workspace, dataset: Dataset) -> list[int]:
    """Return the ids of the desktop trajectories whose last step neither terminates nor answers."""
    query = f"""SELECT id FROM {TRAJECTORY_BY_DATASET_INDEX}
        WHERE dataset_id = :dataset AND platform != 'mobile' AND ending IN ('action', 'prose')"""
    return [id for (id,) in _fetch_rows(workspace, dataset, query)]


def find_typical_trajectory_ids(workspace: Workspace, dataset: Dataset) -> dict[str, int]:
    """Return, by platform, the id of a trajectory with the platform's most common system prompt."""
    query = f"""SELECT iif(platform = 'mobile', 'mobile', 'desktop') AS kind, min(id) FROM trajectory
        WHERE {VALID_TRAJECTORY_SQL} GROUP BY kind, system_hash ORDER BY count(*), min(id) DESC"""
    return dict(_fetch_rows(workspace, dataset, query))


def load_trajectory_copies(workspace: Workspace, dataset: Dataset, ids: Sequence[int]) -> dict[int, NewTrajectory]:
    """Return, by id, the stored values that insert each trajectory into another dataset."""
    record_columns, content_columns = (
        [name for name in table.model_fields if name not in ("id", "dataset_id")]
        for table in (TrajectoryRecord, TrajectoryContent)
    )
    query = f"""SELECT id, {", ".join(f"trajectory.{name}" for name in record_columns)},
        {", ".join(f"trajectory_content.{name}" for name in content_columns)}
        FROM trajectory JOIN trajectory_content USING (id) WHERE id IN (SELECT value FROM json_each(:ids))"""
    return {
        id: NewTrajectory(
            dict(zip(record_columns, values, strict=False)),
            dict(zip(content_columns, values[len(record_columns) :], strict=True)),
        )
        for id, *values in _fetch_rows(workspace, dataset, query, ids=json.dumps(ids))
    }


def load_trajectory_origins(workspace: Workspace, dataset: Dataset) -> pl.DataFrame:
    """Return the `row` of each trajectory's first occurrence, and its `side` or `file`, by `id`."""
    query = """
        SELECT chosen_id, min(row), 'chosen', NULL FROM pair WHERE dataset_id = :dataset GROUP BY 1
        UNION ALL SELECT rejected_id, min(row), 'rejected', NULL FROM pair WHERE dataset_id = :dataset GROUP BY 1
        UNION ALL SELECT trajectory_id, min(row), NULL, nullif(origin, '') FROM run
        WHERE dataset_id = :dataset GROUP BY 1"""
    schema = pl.Schema({"id": pl.Int64, "row": pl.Int64, "side": pl.String, "file": pl.String})
    origins = _fetch_frame(workspace, dataset, query, schema).unique("id", keep="last")
    return origins.select("id", pl.lit(dataset.name).alias("dataset"), "row", "side", "file")


def _fetch_rows(workspace: Workspace, dataset: Dataset, query: str, **parameters: str) -> list[Any]:
    with workspace.open_read_session() as session:
        require_dataset_record(session, dataset)
        return list(chain.from_iterable(read_batches(session, dataset, query, **parameters)))


def _fetch_frame(workspace: Workspace, dataset: Dataset, query: str, schema: pl.Schema) -> pl.DataFrame:
    with workspace.open_read_session() as session:
        require_dataset_record(session, dataset)
        return read_frame(session, dataset, query, schema)
