"""The `doctor` command: an integrity check of the database and screenshots, and screenshot repair from sources."""

import sqlite3
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from pairsift.core.trajectories.models import Screenshot
from pairsift.errors import UserError
from pairsift.formats.images import ImageReader
from pairsift.schemas.maintenance import IntegrityReport
from pairsift.services.imports.sources import Source, open_source
from pairsift.services.maintenance.cleanup import delete_all_orphaned_data
from pairsift.store.cleanup import list_used_screenshots
from pairsift.store.datasets import list_datasets
from pairsift.store.maintenance import find_database_error, invalidate_screenshot_analysis, read_verified_screenshot
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback

HASH_THREAD_COUNT = 4


def check_integrity(
    workspace: Workspace,
    repair: bool,
    extra_sources: Sequence[str],
    revision: str | None,
    token: str | None,
    on_progress: ProgressCallback,
) -> IntegrityReport:
    """With `repair`, restore invalid screenshots from `extra_sources`, then from the source of each dataset."""
    with closing(sqlite3.connect(workspace.database_path)) as database:
        if error_message := find_database_error(database):
            raise UserError(
                f"The workspace's database is damaged ({error_message}). `pairsift backup OUT` saves the decisions "
                "that can still be read. Then restore a backup with `pairsift restore`."
            )
    usage = [(dataset, list_used_screenshots(workspace, dataset)) for dataset in list_datasets(workspace)]
    all_keys = sorted({key for _, keys in usage for key in keys})
    missing_keys, damaged_keys = _find_invalid_screenshots(workspace, all_keys, on_progress)
    invalid_keys = {*missing_keys, *damaged_keys}
    pending_keys = invalid_keys.copy()
    notes = [f"{d.name} is incomplete. {d.error} {d.remedy}, or remove it." for d, _ in usage if d.state == "failed"]
    if repair:
        restore_from = partial(_restore_screenshots, workspace, pending_keys, on_progress)
        try:
            for location in extra_sources:
                if pending_keys:
                    restore_from(open_source(location, revision, token, on_progress))
            for dataset in (dataset for dataset, keys in usage if keys & pending_keys):
                try:
                    location = _get_source_location(dataset)
                    restore_from(open_source(location, dataset.notes.get("commit"), token, on_progress))
                except UserError as error:
                    notes.append(f"The source of {dataset.name} cannot be read: {error}")
        finally:
            if repaired_keys := invalid_keys - pending_keys:
                workspace.screenshots.flush_files(repaired_keys)
                dataset_ids = [dataset.id for dataset, keys in usage if keys & repaired_keys]
                invalidate_screenshot_analysis(workspace, repaired_keys, dataset_ids)
        delete_all_orphaned_data(workspace)
    return IntegrityReport(
        checked=len(all_keys),
        missing=missing_keys,
        damaged=damaged_keys,
        mended=sorted(invalid_keys - pending_keys),
        unmended=sorted(pending_keys),
        notes=notes,
        incomplete_datasets=[str(dataset.name) for dataset, keys in usage if keys & pending_keys],
    )


def _find_invalid_screenshots(
    workspace: Workspace, keys: list[str], on_progress: ProgressCallback
) -> tuple[list[str], list[str]]:
    """Return the missing keys and the damaged keys."""
    errors: dict[str, list[str]] = {"missing": [], "damaged": []}
    with ThreadPoolExecutor(HASH_THREAD_COUNT) as executor:
        results = executor.map(partial(read_verified_screenshot, workspace.screenshots), keys, buffersize=16)
        for index, result in enumerate(results):
            on_progress("Checking screenshots", index, len(keys))
            if isinstance(result, str):
                errors[result].append(keys[index])
    return errors["missing"], errors["damaged"]


def _restore_screenshots(
    workspace: Workspace, pending_keys: set[str], on_progress: ProgressCallback, source: Source
) -> None:
    """Save the screenshots of `source` that are in `pending_keys`, and remove them from that set.

    A key is a content hash, so any source that has it has the right file.
    """

    def save_screenshot(screenshot: Screenshot, data: memoryview) -> None:
        if screenshot.key in pending_keys:
            workspace.screenshots.save_file(screenshot, data)
            pending_keys.discard(screenshot.key)

    total = len(pending_keys)
    for split in source.splits:
        with closing(split.read_row_batches(ImageReader(save_screenshot))) as batches:
            for _ in batches:
                on_progress("Repairing screenshots", total - len(pending_keys), total)
                if not pending_keys:
                    return


def _get_source_location(dataset: Dataset) -> str:
    """Return `dataset.source` without its `#split` suffix."""
    if dataset.source.startswith("hf://"):
        return dataset.source.partition("#")[0]
    for path in map(Path, (dataset.source, dataset.source.rpartition("#")[0])):
        if path.is_absolute() and path.exists():
            return str(path)
    is_path = Path(dataset.source).is_absolute()
    raise UserError(f"{dataset.source} does not exist." if is_path else "the workspace stores no copy of it.")
