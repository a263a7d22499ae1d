"""Computes and stores a dataset's evidence. It is not a cache: it outlives the datasets that a pairing came from."""

import polars as pl
from sqlmodel import Session, col, delete, select

from pairsift.core.evidence.comparison import TRAJECTORY_SCHEMA, compute_pair_evidence, compute_unpaired_evidence
from pairsift.core.evidence.features import EVIDENCE_COLUMNS
from pairsift.store.cache import get_dataset_cache
from pairsift.store.frames import read_frame
from pairsift.store.models.datasets import TRAJECTORY_BY_DATASET_INDEX, Dataset
from pairsift.store.models.evidence import EvidenceRecord
from pairsift.store.workspace import Workspace

_EVIDENCE_SCHEMA = pl.Schema({"row": pl.Int64(), **dict.fromkeys(EVIDENCE_COLUMNS.values(), pl.Float32())})


def update_evidence(workspace: Workspace, dataset: Dataset) -> None:
    """This runs once the rows are stored, so that it never delays the first one."""
    with workspace.open_read_session() as session:
        evidence = compute_evidence(session, dataset)
    with workspace.open_write_session(durable=False) as session:
        replace_evidence(session, dataset, evidence)


def compute_evidence(session: Session, dataset: Dataset) -> pl.DataFrame:
    trajectories = _read_trajectories(session, dataset)
    if not dataset.has_pairs:
        query = "SELECT row, trajectory_id FROM run WHERE dataset_id = :dataset ORDER BY row"
        rows = read_frame(session, dataset, query, pl.Schema({"row": pl.Int64, "id": pl.Int64}))
        return compute_unpaired_evidence(trajectories, rows)
    if dataset.from_pairing:
        trajectories = pl.concat([trajectories, *_read_source_trajectories(session, dataset, trajectories)])
    schema = pl.Schema(dict.fromkeys(("row", "chosen_id", "rejected_id"), pl.Int64()))
    query = f"SELECT {', '.join(schema)} FROM pair WHERE dataset_id = :dataset ORDER BY row"
    return compute_pair_evidence(trajectories, read_frame(session, dataset, query, schema))


def replace_evidence(session: Session, dataset: Dataset, evidence: pl.DataFrame) -> None:
    session.exec(delete(EvidenceRecord).where(col(EvidenceRecord.dataset_id) == dataset.id))
    session.add(EvidenceRecord(dataset_id=dataset.id, data=evidence.write_ipc(None, compression="lz4").getvalue()))


def get_evidence_version(workspace: Workspace, dataset: Dataset) -> object:
    return workspace.fetch_rows("SELECT max(id) FROM evidence WHERE dataset_id = ?", dataset.id)[0]


def add_evidence_columns(workspace: Workspace, dataset: Dataset, table: pl.DataFrame) -> pl.DataFrame:
    """Join `EVIDENCE_COLUMNS` on `row`. They are null until the import ends."""

    def read_evidence() -> pl.DataFrame:
        rows = workspace.fetch_rows("SELECT data FROM evidence WHERE dataset_id = ?", dataset.id)
        return pl.read_ipc(rows[0][0]) if rows else pl.DataFrame(schema=_EVIDENCE_SCHEMA)

    cache = get_dataset_cache(workspace, dataset).evidence
    evidence = cache.get_or_compute(read_evidence, get_evidence_version(workspace, dataset))
    return table.join(evidence, on="row", how="left", maintain_order="left")


def _read_trajectories(session: Session, dataset: Dataset) -> pl.DataFrame:
    query = f"SELECT {', '.join(TRAJECTORY_SCHEMA)} FROM {TRAJECTORY_BY_DATASET_INDEX} WHERE dataset_id = :dataset"
    return read_frame(session, dataset, query, TRAJECTORY_SCHEMA)


def _read_source_trajectories(session: Session, dataset: Dataset, paired: pl.DataFrame) -> list[pl.DataFrame]:
    """Return the runs of the pairing's sources that are not in `paired`, under the pairing's spelling of task ids."""
    names = dataset.notes["pairing"]["datasets"]
    frames = []
    for source in session.exec(select(Dataset).where(col(Dataset.name).in_(names)).order_by(col(Dataset.id))).all():
        trajectories = _read_trajectories(session, source)
        spellings = trajectories.join(paired, on="identity").unique("task_id").select("task_id", "task_id_right")
        unpaired = trajectories.join(paired, on="identity", how="anti", maintain_order="left")
        frames.append(unpaired.with_columns(pl.col("task_id").replace(*spellings)))
    return frames
