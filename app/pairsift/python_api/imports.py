"""The import of a source with the keyword arguments of `Workspace.import_dataset`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypedDict

from pairsift.errors import UserError
from pairsift.python_api.arguments import StrPath, read_system_prompt, require_known_keywords
from pairsift.python_api.errors import translate_errors, warn_notices
from pairsift.python_api.session import DatasetHandle, Session, get_dataset_name
from pairsift.store.models.datasets import Dataset
from pairsift.utils.text import format_count
lazy from pairsift.formats.sources.options import SourceOptions
lazy from pairsift.schemas.imports import ImportRequest
lazy from pairsift.services.imports.dataset_writer import ImportResult
lazy from pairsift.services.imports.rollout_config import RolloutOptions
lazy from pairsift.services.imports.service import ImportOptions, import_source
lazy from pairsift.services.imports.sources import open_source


class ImportArguments(TypedDict, total=False):
    """The options of `pairsift import`."""

    layout: str | None
    tasks: StrPath | None
    model: str | None
    tokenizer: StrPath | None
    system_prompt: StrPath | None
    like: str | DatasetHandle | None
    window: int
    coordinates: Literal["grid", "pixels"] | None
    revision: str | None
    token: str | None


@translate_errors
def import_records(
    session: Session, source: StrPath, name: str | None, arguments: ImportArguments, allows_splits: bool
) -> list[Dataset]:
    """Return one record for each split. Without `allows_splits`, several are rejected before anything is stored."""
    require_known_keywords(arguments, ImportArguments)
    options, tasks = _build_import_options(name, arguments), arguments.get("tasks")
    tasks_directory = Path(tasks).expanduser() if tasks else None
    source_options = SourceOptions(arguments.get("layout"), tasks_directory, arguments.get("model"))
    with session.show_progress() as on_progress:
        revision, token = arguments.get("revision"), arguments.get("token")
        opened_source = open_source(os.fspath(source), revision, token, on_progress, source_options)
        splits = opened_source.splits
        if len(splits) > 1 and not allows_splits:
            names = ", ".join(str(split.name) for split in splits)
            raise UserError(f"{source} has the splits {names}. Call import_splits(), which returns a dataset for each.")
        results = import_source(session.workspace, opened_source, options, on_progress)
    if options.rollouts != RolloutOptions() and not any(split.importer.needs_rendering for split in splits):
        warn_notices(["The source is rendered already, so system_prompt, like and window were not used."])
    warn_notices(notice for result in results for notice in _list_import_notices(result))
    return [result.dataset for result in results]


def _build_import_options(name: str | None, arguments: ImportArguments) -> ImportOptions:
    request = ImportRequest.model_validate(
        {key: arguments.get(key) for key in arguments.keys() & {"window", "coordinates"}}
    )
    tokenizer, like = arguments.get("tokenizer"), arguments.get("like")
    system_prompt = read_system_prompt(arguments.get("system_prompt"))
    rollouts = RolloutOptions(system_prompt, get_dataset_name(like) if like else None, request.window)
    return ImportOptions(name, request.coordinates, os.fspath(tokenizer) if tokenizer else None, rollouts=rollouts)


def _list_import_notices(result: ImportResult) -> Iterator[str]:
    name = result.dataset.name
    if result.malformed_count:
        yield f'{name}: {format_count(result.malformed_count, "row")} malformed. List them with where="is:malformed".'
    if skipped := result.dataset.notes.get("skipped"):
        first = f"{skipped[0]['file']}: {skipped[0]['reason']}"
        yield f"{name}: skipped {format_count(len(skipped), 'run')}; see get_info().skipped. The first, {first}."
