"""`open_workspace` and `Workspace`: listing, importing, pairing and removing datasets."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self, TypedDict, Unpack

from pairsift.core.pairing.rules import Rules
from pairsift.python_api.arguments import StrPath, require_known_keywords
from pairsift.python_api.dataset import Dataset
from pairsift.python_api.errors import translate_errors
from pairsift.python_api.imports import ImportArguments, import_records
from pairsift.python_api.session import Session, get_dataset_name
from pairsift.schemas.pairing import PairingSummary
from pairsift.settings import Settings
from pairsift.store.cleanup import delete_orphaned_data
from pairsift.store.datasets import find_dataset, list_datasets
lazy from pairsift.services.datasets import remove_dataset
lazy from pairsift.services.fields.service import remove_field
lazy from pairsift.services.pairing.plan import PairingPlan, plan_pairing
lazy from pairsift.services.pairing.service import write_pairing


class PairingArguments(TypedDict, total=False):
    """The options of `pairsift pair`."""

    margin: float
    per_task: int
    same_model: bool
    prefer_efficient: bool
    exact_task_ids: bool
    chosen_models: Sequence[str]
    rejected_models: Sequence[str]
    ignore_gates: Sequence[str]
    require_submit: bool


@translate_errors
def open_workspace(path: StrPath | None = None, *, curator: str | None = None, show_progress: bool = True) -> Workspace:
    """Open or create the workspace at `path`. `path` and `curator` default to those of the command line."""
    settings = Settings()
    directory = settings.workspace if path is None else Path(path)
    return Workspace(Session(directory, (curator or "").strip() or settings.curator, show_progress))


class Workspace:
    """A directory of datasets and decisions. A server, commands and scripts may use it at the same time."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __repr__(self) -> str:
        return f"<pairsift.Workspace {self.path}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.close()

    @property
    def path(self) -> Path:
        return self._session.directory

    @translate_errors
    def list_datasets(self) -> list[Dataset]:
        return [Dataset(self._session, record) for record in list_datasets(self._session.workspace)]

    @translate_errors
    def get_dataset(self, name: str | None = None) -> Dataset:
        """`name` is required if the workspace has several datasets."""
        return Dataset(self._session, find_dataset(self._session.workspace, name))

    def import_dataset(self, source: StrPath, name: str | None = None, **options: Unpack[ImportArguments]) -> Dataset:
        """Import a file, a directory, a zip or a Hub id. `name` replaces a dataset of that name."""
        return Dataset(self._session, import_records(self._session, source, name, options, allows_splits=False)[0])

    def import_splits(
        self, source: StrPath, name: str | None = None, **options: Unpack[ImportArguments]
    ) -> list[Dataset]:
        """Like `import_dataset`, for a source with several splits. Each becomes the dataset NAME-SPLIT."""
        records = import_records(self._session, source, name, options, allows_splits=True)
        return [Dataset(self._session, record) for record in records]

    @translate_errors
    def remove_dataset(self, dataset: str | Dataset, *, force: bool = False) -> None:
        """Its decisions and exports are kept. `force` removes it even if that cancels repairs or deletes scores."""
        workspace = self._session.workspace
        remove_dataset(workspace, find_dataset(workspace, get_dataset_name(dataset)), force)
        delete_orphaned_data(workspace)

    @translate_errors
    def remove_field(self, name: str) -> None:
        """Remove a field that `Dataset.add_fields` added, from every dataset."""
        remove_field(self._session.workspace, name)

    @translate_errors
    def preview_pairing(
        self, datasets: Iterable[str | Dataset] = (), **rules: Unpack[PairingArguments]
    ) -> PairingSummary:
        """Return the counts of what `pair_runs` would make."""
        return self._plan_pairing(datasets, rules).summary

    @translate_errors
    def pair_runs(
        self,
        name: str,
        datasets: Iterable[str | Dataset] = (),
        *,
        replace: bool = False,
        **rules: Unpack[PairingArguments],
    ) -> Dataset:
        """Pair the runs of `datasets`, by default those of unpaired runs, into the new dataset `name`."""
        plan = self._plan_pairing(datasets, rules)
        with self._session.show_progress() as on_progress:
            result = write_pairing(self._session.workspace, plan, name, replace, on_progress)
        return Dataset(self._session, result.dataset)

    def _plan_pairing(self, datasets: Iterable[str | Dataset], rules: PairingArguments) -> PairingPlan:
        require_known_keywords(rules, PairingArguments)
        names = list(map(get_dataset_name, [datasets] if isinstance(datasets, str | Dataset) else datasets))
        with self._session.show_progress() as on_progress:
            return plan_pairing(self._session.workspace, names, Rules.model_validate(rules), on_progress)
