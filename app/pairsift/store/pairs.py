"""Inserts and loads pairs and their trajectories."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import pyarrow as pa
from sqlalchemy import func
from sqlmodel import Session, SQLModel, col, select

from pairsift.core.trajectories.models import Screenshot, Side, Trajectory
from pairsift.core.trajectories.template_markers import TemplateMarkers
from pairsift.core.trajectories.validation import ValidationProblem
from pairsift.errors import ConflictError, NotFoundError
from pairsift.formats.arrow.pairs import RowContent, Screenshots, SideContent
from pairsift.formats.arrow.steps import deserialize_batch, deserialize_steps, parse_steps
from pairsift.store.datasets import require_dataset_record, require_pair_layout
from pairsift.store.models.datasets import Dataset, PairContent, PairRecord, TrajectoryContent, TrajectoryRecord
from pairsift.store.workspace import Workspace


def iterate_row_columns(workspace: Workspace, dataset: Dataset, row_count: int) -> Iterator[pa.RecordBatch]:
    """Yield a one-row batch for each of the first `row_count` rows, in order."""
    query = select(PairContent.cells).where(PairContent.dataset_id == dataset.id, PairContent.row < row_count)
    with workspace.open_read_session() as session:
        require_dataset_record(session, dataset)
        yield from map(
            deserialize_batch, session.exec(query.order_by(col(PairContent.row)).execution_options(yield_per=64))
        )


ColumnValues = dict[str, Any]


@dataclass(frozen=True, slots=True)
class NewTrajectory:
    record: ColumnValues
    content: ColumnValues


@dataclass(frozen=True, slots=True)
class NewPair:
    record: ColumnValues
    content: ColumnValues
    chosen: NewTrajectory
    rejected: NewTrajectory


@dataclass(frozen=True)
class StoredTrajectory:
    record: TrajectoryRecord
    content: SideContent
    metadata_text: str | None

    @classmethod
    def from_copy(cls, copy: NewTrajectory) -> StoredTrajectory:
        return cls.from_records(TrajectoryRecord(**copy.record), TrajectoryContent(**copy.content))

    @classmethod
    def from_records(cls, record: TrajectoryRecord, content: TrajectoryContent) -> StoredTrajectory:
        return cls(
            record, SideContent(deserialize_steps(content.steps), _parse_screenshots(content)), content.metadata_text
        )

    def parse_trajectory(self, dataset: Dataset) -> Trajectory:
        steps = tuple(parse_steps(self.content.steps))
        markers = TemplateMarkers(**dataset.markers)
        return Trajectory(self.record.task_id, steps, self.content.screenshots, self.metadata_text, markers)


@dataclass(frozen=True)
class StoredPair:
    record: PairRecord
    chosen: StoredTrajectory
    rejected: StoredTrajectory
    content_record: PairContent

    def get_side(self, side: Side) -> StoredTrajectory:
        return self.chosen if side == "chosen" else self.rejected

    @property
    def content(self) -> RowContent:
        return RowContent(deserialize_batch(self.content_record.cells), self.chosen.content, self.rejected.content)

    @property
    def problems(self) -> list[ValidationProblem]:
        return [ValidationProblem(*problem) for problem in json.loads(self.content_record.problems)]

    @property
    def manifest_entry(self) -> Any:
        return json.loads(self.content_record.manifest_entry or "null")


def append_pairs(workspace: Workspace, dataset: Dataset, pairs: Sequence[NewPair]) -> None:
    with workspace.open_write_session(durable=False) as session:
        dataset_record = require_dataset_record(session, dataset)
        ids = insert_trajectories(session, dataset, [side for pair in pairs for side in (pair.chosen, pair.rejected)])
        keys = [{"dataset_id": dataset.id, "row": dataset_record.rows + offset} for offset in range(len(pairs))]
        records = [
            key | pair.record | {"chosen_id": chosen, "rejected_id": rejected}
            for key, pair, chosen, rejected in zip(keys, pairs, ids[::2], ids[1::2], strict=True)
        ]
        _insert_rows(session, PairRecord, records)
        contents = [key | pair.content for key, pair in zip(keys, pairs, strict=True)]
        _insert_rows(session, PairContent, contents)
        dataset_record.rows += len(pairs)


def load_pair(workspace: Workspace, dataset: Dataset, row: int) -> StoredPair:
    require_row(dataset, row)
    return load_pairs(workspace, dataset, [row])[0]


def require_row(dataset: Dataset, row: int) -> None:
    if not 0 <= row < require_pair_layout(dataset).rows:
        if dataset.state == "importing" and 0 <= row < dataset.source_rows:
            raise NotFoundError(f"Row {row} of {dataset.name} has not been imported yet. Try again in a moment.")
        raise NotFoundError(f"{dataset.name} has no row {row}. Its rows are 0 to {dataset.rows - 1}.")


def load_pairs(workspace: Workspace, dataset: Dataset, rows: Sequence[int]) -> list[StoredPair]:
    with workspace.open_read_session() as session:
        require_dataset_record(session, dataset)
        records = session.exec(
            select(PairRecord, PairContent)
            .where(PairRecord.dataset_id == dataset.id, col(PairRecord.row).in_(rows))
            .where(PairContent.dataset_id == dataset.id, PairContent.row == PairRecord.row)
        ).all()
        sides = read_trajectories(session, [id for pair, _ in records for id in (pair.chosen_id, pair.rejected_id)])
    by_row = {
        pair.row: StoredPair(pair, sides[pair.chosen_id], sides[pair.rejected_id], content) for pair, content in records
    }
    if len(by_row) < len(set(rows)):
        raise ConflictError(f"Rows of {dataset.name} are missing from the workspace. {dataset.remedy}.")
    return [by_row[row] for row in rows]


def load_trajectories(workspace: Workspace, dataset: Dataset, ids: Sequence[int]) -> dict[int, StoredTrajectory]:
    with workspace.open_read_session() as session:
        require_dataset_record(session, dataset)
        return read_trajectories(session, ids)


def load_parsed_trajectories(workspace: Workspace, dataset: Dataset, ids: Sequence[int]) -> dict[int, Trajectory]:
    return {id: stored.parse_trajectory(dataset) for id, stored in load_trajectories(workspace, dataset, ids).items()}


def read_trajectories(session: Session, ids: Sequence[int]) -> dict[int, StoredTrajectory]:
    records = session.exec(
        select(TrajectoryRecord, TrajectoryContent).where(
            col(TrajectoryRecord.id).in_(set(ids)), TrajectoryContent.id == TrajectoryRecord.id
        )
    )
    return {record.id: StoredTrajectory.from_records(record, content) for record, content in records}


def _parse_screenshots(content: TrajectoryContent) -> Screenshots:
    return tuple(Screenshot(*entry) if entry else None for entry in json.loads(content.screenshots))


def insert_trajectories(session: Session, dataset: Dataset, trajectories: Sequence[NewTrajectory]) -> list[int]:
    """Return each trajectory's id. Content that `dataset` already has is not inserted again."""
    hashes = [trajectory.record["content_hash"] for trajectory in trajectories]
    query = select(TrajectoryRecord.content_hash, TrajectoryRecord.id).where(
        TrajectoryRecord.dataset_id == dataset.id, col(TrajectoryRecord.content_hash).in_(hashes)
    )
    ids = dict(session.exec(query).all())
    last_id = session.exec(select(func.max(TrajectoryRecord.id))).one() or 0
    records, contents = [], []
    for content_hash, trajectory in zip(hashes, trajectories, strict=True):
        if content_hash not in ids:
            last_id = ids[content_hash] = last_id + 1
            records.append(trajectory.record | {"id": last_id, "dataset_id": dataset.id})
            contents.append(trajectory.content | {"id": last_id})
    if records:
        _insert_rows(session, TrajectoryRecord, records)
        _insert_rows(session, TrajectoryContent, contents)
    return [ids[content_hash] for content_hash in hashes]


def _insert_rows(session: Session, table: type[SQLModel], rows: Sequence[ColumnValues]) -> None:
    """All `rows` have the same keys. SQLAlchemy's `insert` would spend longer on their parameters than SQLite does."""
    names = list(rows[0])
    statement = f"INSERT INTO {table.__tablename__} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})"
    session.connection().exec_driver_sql(statement, list(map(itemgetter(*names), rows)))
