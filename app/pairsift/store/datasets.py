"""Dataset records: lookup, import lifecycle, update and removal."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sqlmodel import Session, col, select, update

from pairsift.core.name_validation import validate_name
from pairsift.errors import ConflictError, NotFoundError, UserError
from pairsift.store.models.datasets import Dataset
from pairsift.store.scores import transfer_scores
from pairsift.store.workspace import Workspace

INTERRUPTED_MESSAGE = "The import was interrupted."
# A key of `Dataset.notes`.
SCAN_VERSION_KEY = "pass_version"


class UnpairedDatasetError(ConflictError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} holds unpaired runs. List them with `pairsift runs`, or pair them with `pairsift pair`."
        )
        self.name = name


def list_datasets(workspace: Workspace) -> list[Dataset]:
    with workspace.open_read_session() as session:
        datasets = session.exec(select(Dataset).where(col(Dataset.name).is_not(None)).order_by(col(Dataset.name))).all()
    return [current for dataset in datasets if (current := _detect_interrupted_import(workspace, dataset))]


def find_dataset(workspace: Workspace, name: str | None) -> Dataset:
    """Return the dataset called `name`, or the workspace's only dataset if `name` is None."""
    if name is not None:
        with workspace.open_read_session() as session:
            dataset = session.exec(select(Dataset).where(Dataset.name == name)).first()
        if dataset and (current := _detect_interrupted_import(workspace, dataset)):
            return current
    datasets = list_datasets(workspace)
    names = ", ".join(str(dataset.name) for dataset in datasets)
    if name is not None:
        raise NotFoundError(
            f"There is no dataset {name}. " + (f"The workspace holds {names}." if names else "Import one.")
        )
    if not datasets:
        raise NotFoundError(f"The workspace {workspace.root} is empty. Run `pairsift import SOURCE` first.")
    if len(datasets) > 1:
        raise UserError(f"The workspace holds several datasets. Choose one with --dataset: {names}.")
    return datasets[0]


def find_dataset_by_id(workspace: Workspace, dataset_id: int) -> Dataset | None:
    with workspace.open_read_session() as session:
        return session.get(Dataset, dataset_id)


def find_ready_dataset(workspace: Workspace, name: str) -> Dataset | None:
    with workspace.open_read_session() as session:
        return session.exec(select(Dataset).where(Dataset.name == name, Dataset.state == "ready")).first()


def require_ready_dataset(dataset: Dataset) -> Dataset:
    if dataset.state == "ready":
        return dataset
    progress = f"{dataset.rows + dataset.runs} of {dataset.source_rows} rows"
    if dataset.state == "importing":
        activity = "paired" if dataset.from_pairing else "imported"
        raise ConflictError(f"{dataset.name} is still being {activity} ({progress}). Wait until it is ready.")
    raise ConflictError(f"{dataset.name} is incomplete ({progress}). {dataset.error} {dataset.remedy}.")


def require_ready_pair_dataset(dataset: Dataset) -> Dataset:
    return require_pair_layout(require_ready_dataset(dataset))


def require_pair_layout(dataset: Dataset) -> Dataset:
    if not dataset.has_pairs:
        raise UnpairedDatasetError(str(dataset.name))
    return dataset


@contextmanager
def register_import(workspace: Workspace, dataset: Dataset, name: str) -> Iterator[None]:
    """Insert `dataset` and hold its import lock. A ready dataset called `name` stays until `finish_import`."""
    validate_name(name)
    with ExitStack() as locks:
        with workspace.get_lock("sweep"), workspace.open_write_session() as session:
            existing_dataset = session.exec(select(Dataset).where(Dataset.name == name)).first()
            pending = (
                session.exec(select(Dataset).where(Dataset.replaces == existing_dataset.id)).all()
                if existing_dataset
                else []
            )
            if any(is_import_running(workspace, other) for other in (existing_dataset, *pending) if other):
                raise ConflictError(f"{name} is being imported right now. Wait for that, or give another name.")
            if existing_dataset and existing_dataset.state == "ready":
                dataset.replaces = existing_dataset.id
            else:
                if existing_dataset:
                    existing_dataset.name = None
                    session.flush()
                dataset.name = name
            session.add(dataset)
            session.flush()
            locks.enter_context(workspace.get_lock(_get_lock_name(dataset)))
        yield


def finish_import(
    workspace: Workspace, dataset: Dataset, digest: str, duplicate: Dataset | None
) -> tuple[Dataset, bool]:
    """Return the resulting dataset, and whether it is new. A previous one with the same `digest` is retained."""
    with workspace.open_write_session() as session:
        record = require_dataset_record(session, dataset)
        previous_id = record.replaces or (duplicate.id if duplicate and duplicate.digest == digest else None)
        previous = session.get(Dataset, previous_id) if previous_id else None
        if record.replaces and not (previous and previous.name):
            raise ConflictError("The dataset was removed while it was being imported again. Import it once more.")
        if previous and previous.name and previous.digest == digest:
            previous.stamp, previous.source = record.stamp, record.source
            previous.notes = record.notes | {SCAN_VERSION_KEY: get_scan_version(previous)}
            previous.tokenizer = record.tokenizer or previous.tokenizer
            record.name = record.replaces = None
            return previous, False
        if previous and record.replaces:
            name, previous.name = previous.name, None
            session.flush()
            record.name, record.replaces = name, None
            transfer_scores(session, previous.id, record.id)
            record.student, record.tokenizer = (
                record.student or previous.student,
                record.tokenizer or previous.tokenizer,
            )
        record.state, record.digest = "ready", digest
        return record, True


def get_scan_version(dataset: Dataset) -> int:
    """Return the number of times that the screenshot scan was restarted."""
    return int(dataset.notes.get(SCAN_VERSION_KEY, 0))


def require_dataset_record(session: Session, dataset: Dataset) -> Dataset:
    """Return the current record of `dataset`. Raises `ConflictError` if it was removed or replaced."""
    record = session.get(Dataset, dataset.id)
    if record is None or (record.name is None and record.replaces is None):
        raise ConflictError("The dataset was removed or replaced during this operation.")
    return record


def update_dataset(workspace: Workspace, dataset: Dataset, **values: Any) -> None:
    with workspace.open_write_session() as session:
        if "name" in values and values["name"] != dataset.name:
            validate_name(values["name"])
            if session.exec(select(Dataset).where(Dataset.name == values["name"])).first():
                raise ConflictError(f"There is already a dataset {values['name']}. Choose another name.")
            if dataset.name:  # undo finds a dataset's decisions by this name
                session.connection().exec_driver_sql(
                    "UPDATE decision SET dataset = ? WHERE dataset = ?", (values["name"], dataset.name)
                )
        session.exec(update(Dataset).where(col(Dataset.id) == dataset.id).values(**values))


def mark_dataset_removed(workspace: Workspace, dataset: Dataset) -> None:
    """Clear the dataset's name. `delete_orphaned_data` deletes its rows later; its decisions stay."""
    with workspace.open_write_session() as session:
        session.exec(update(Dataset).where(col(Dataset.id) == dataset.id).values(name=None))


def _detect_interrupted_import(workspace: Workspace, dataset: Dataset) -> Dataset | None:
    """Return `dataset` with state "failed" if its import was killed, or None if it was removed."""
    if dataset.state != "importing" or is_import_running(workspace, dataset):
        return dataset
    current = find_dataset_by_id(workspace, dataset.id)  # it may have finished since it was read
    if current is None or current.name is None:
        return None
    if current.state == "importing":
        current.state, current.error = "failed", INTERRUPTED_MESSAGE
    return current


def is_import_running(workspace: Workspace, dataset: Dataset) -> bool:
    return dataset.state == "importing" and workspace.is_locked(_get_lock_name(dataset))


def _get_lock_name(dataset: Dataset) -> str:
    return f"import-{dataset.id}"
