"""Opening a source from a local path or a Hub id."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pairsift.core.name_validation import sanitize_name
from pairsift.errors import UserError
from pairsift.formats.sources import hub
from pairsift.formats.sources.discovery import find_splits
from pairsift.formats.sources.file_listing import PARQUET_SUFFIXES
from pairsift.formats.sources.options import NO_OPTIONS, SourceOptions
from pairsift.formats.sources.split import Split
from pairsift.utils.processes import TaskRunner, run_in_process
from pairsift.utils.progress import ProgressCallback, ignore_progress

FILE_SUFFIXES = (*PARQUET_SUFFIXES, ".zip", ".json", ".jsonl", ".gz")


@dataclass(frozen=True)
class Source:
    # A path, Hub URL or upload fingerprint. Stable across imports of the same source.
    address: str
    name: str
    splits: list[Split]
    hub_id: str | None = None
    # The Hub commit that was downloaded.
    commit: str | None = None
    # An upload's files are deleted after the import.
    is_upload: bool = False


def open_source(
    text: str,
    revision: str | None = None,
    token: str | None = None,
    on_progress: ProgressCallback = ignore_progress,
    options: SourceOptions = NO_OPTIONS,
    runner: TaskRunner = run_in_process,
) -> Source:
    """Open `text` as a path if it exists, otherwise as a Hub id, which `runner` downloads."""
    path = Path(text).expanduser()
    if text and path.exists():
        return open_local_source(path, options)
    looks_local = path.suffix.lower() in FILE_SUFFIXES or (len(path.parts) == 2 and path.parent.is_dir())
    if looks_local or not hub.parse_hub_id(text):
        raise UserError(f"{text or 'An empty path'} does not exist. Check the path, or give a Hub id as OWNER/NAME.")
    return open_hub_source(require_hub_dataset(text, revision), token, on_progress, options, runner)


def open_local_source(path: Path, options: SourceOptions = NO_OPTIONS) -> Source:
    # A symlink is named after the link, not its target.
    last_part = path.absolute().name if path.name not in ("", "..") else path.resolve().name
    name = strip_file_suffixes(last_part) if path.is_file() else last_part
    address = path.resolve().as_posix().encode(errors="replace").decode()
    return Source(address, sanitize_name(name), find_splits(path, options=options))


def strip_file_suffixes(file_name: str) -> str:
    return Path(file_name.removesuffix(".gz")).stem


def require_hub_dataset(text: str, revision: str | None) -> hub.HubDataset:
    dataset = hub.parse_hub_id(text, revision)
    if dataset is None:
        raise UserError(f"{text!r} is not a Hub id. Write it as OWNER/NAME, or OWNER/NAME@REVISION.")
    return dataset


def open_hub_source(
    dataset: hub.HubDataset,
    token: str | None,
    on_progress: ProgressCallback,
    options: SourceOptions = NO_OPTIONS,
    runner: TaskRunner = run_in_process,
) -> Source:
    directory = runner(partial(hub.download_dataset, dataset, token), on_progress)
    name = sanitize_name(dataset.repo_id.rpartition("/")[2])
    return Source(
        dataset.address, name, find_splits(directory, options=options), dataset.repo_id, commit=directory.name
    )
