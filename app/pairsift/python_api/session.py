"""The state that a `Workspace` shares with its datasets."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

lazy from tqdm import tqdm

from pairsift.errors import UserError
from pairsift.services.screenshots.scan import ensure_scanned_for_filter
from pairsift.store.datasets import find_dataset, find_dataset_by_id, require_ready_dataset
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback, ignore_progress

# A shorter stage shows no progress bar.
PROGRESS_DELAY_S = 2
PROGRESS_INTERVAL_S = 1


class Session:
    def __init__(self, directory: Path, curator: str, shows_progress: bool) -> None:
        # A subprocess imports the caller's script again, which repeats all of it unless it has a __main__ guard.
        self._workspace = Workspace(directory, allows_subprocesses=False)
        self._shows_progress, self._is_closed = shows_progress, False
        self.directory, self.curator = self._workspace.root, curator

    @property
    def workspace(self) -> Workspace:
        if self._is_closed:
            raise UserError("The workspace is closed. Call this inside the `with` block, or open the workspace again.")
        return self._workspace

    @contextmanager
    def show_progress(self) -> Iterator[ProgressCallback]:
        with ExitStack() as exit_stack:
            bars: dict[str, tqdm[None]] = {}
            create_bar = partial(tqdm, delay=PROGRESS_DELAY_S, mininterval=PROGRESS_INTERVAL_S, leave=False)

            def on_progress(stage: str, done: int, total: int) -> None:
                if stage not in bars:
                    bars[stage] = exit_stack.enter_context(create_bar(desc=stage))
                bars[stage].total = total
                bars[stage].update(done - bars[stage].n)

            yield on_progress if self._shows_progress else ignore_progress

    def close(self) -> None:
        self._is_closed = True
        self._workspace.close()


class DatasetHandle:
    """Refers to a dataset by id, so that a row number never selects a pair of a later import with the same name."""

    def __init__(self, session: Session, record: Dataset) -> None:
        self._session, self._last_record = session, record

    def _load_record(self) -> Dataset:
        """Return the current record, since another process may have changed it."""
        record = find_dataset_by_id(self._session.workspace, self._last_record.id)
        if record is None or record.name is None:
            name = self._last_record.name
            raise UserError(f"The dataset {name} was removed or replaced. Call workspace.get_dataset({name!r}) again.")
        self._last_record = record
        return record

    def _load_ready_record(self) -> Dataset:
        record = self._load_record()
        # `find_dataset` detects an import that was killed.
        return (
            record
            if record.state == "ready"
            else require_ready_dataset(find_dataset(self._session.workspace, record.name))
        )

    def _load_record_for_filter(self, where: str) -> Dataset:
        """Also completes the screenshot scan if `where` depends on it."""
        with self._session.show_progress() as on_progress:
            record = ensure_scanned_for_filter(self._session.workspace, self._load_ready_record(), where, on_progress)
        self._last_record = record
        return record


def get_dataset_name(dataset: str | DatasetHandle) -> str:
    """Return a handle's current name. Raises `UserError` if its dataset was removed or replaced."""
    return str(dataset._load_record().name) if isinstance(dataset, DatasetHandle) else dataset
