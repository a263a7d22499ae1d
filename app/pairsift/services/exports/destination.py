"""Validation of an export's output directory against the workspace's datasets and earlier exports."""

import glob
import re
from pathlib import Path

from pairsift.errors import UserError
from pairsift.formats.exports.output_directory import validate_output_directory
from pairsift.store.datasets import list_datasets
from pairsift.store.exports import get_export_directory, list_exports
from pairsift.store.workspace import Workspace


def resolve_output_directory(workspace: Workspace, output_directory: Path) -> Path:
    """Return `output_directory` with symbolic links resolved. Raises `UserError` if an export must not use it."""
    output_directory = output_directory.expanduser().resolve()
    _check_outside_workspace(workspace, output_directory)
    _check_outside_sources(workspace, output_directory)
    _check_glob_matches(workspace, output_directory)
    validate_output_directory(output_directory, get_recorded_size(workspace, output_directory))
    return output_directory


def get_recorded_size(workspace: Workspace, output_directory: Path) -> int | None:
    """Return the size in bytes of the latest finished export to `output_directory`."""
    exports = (export for export in list_exports(workspace) if export.state == "done")
    sizes = (export.size for export in exports if get_export_directory(workspace, export) == output_directory)
    return next(sizes, None)


def has_glob_characters(path: Path) -> bool:
    return glob.escape(str(path)) != str(path)


def _check_outside_workspace(workspace: Workspace, output_directory: Path) -> None:
    # Deleting an export removes exports/ID recursively.
    is_reserved = output_directory.is_relative_to(workspace.exports_directory) and re.fullmatch(
        r"\.|\d+(/.*)?", output_directory.relative_to(workspace.exports_directory).as_posix()
    )
    if is_reserved or output_directory.is_relative_to(workspace.screenshots.root):
        raise UserError(f"{output_directory} is part of the workspace. Choose another directory.")


def _check_outside_sources(workspace: Workspace, output_directory: Path) -> None:
    for dataset in list_datasets(workspace):
        # A source is "PATH" or "PATH#SPLIT", and PATH can contain "#". Hub and upload sources are not absolute.
        paths = (Path(dataset.source), Path(dataset.source.rpartition("#")[0]))
        source = next((path.resolve() for path in paths if path.is_absolute() and path.exists()), None)
        if source and source.is_relative_to(output_directory):
            raise UserError(
                f"{output_directory} holds {source}, which is the source of {dataset.name}. Choose another directory."
            )
        if source and output_directory.is_relative_to(source):
            raise UserError(
                f"{output_directory} is inside {source}, which is the source of {dataset.name}, so its shards would "
                "be read as source rows. Choose a directory outside it."
            )


def _check_glob_matches(workspace: Workspace, output_directory: Path) -> None:
    """`datasets.load_dataset` treats a directory's path as a glob pattern: "out[1]" reads the shards in "out1"."""
    root = Path(output_directory.anchor)
    matches = root.glob(str(output_directory.relative_to(root))) if has_glob_characters(output_directory) else ()
    conflicts = [(output_directory, match) for match in matches]
    for directory in {get_export_directory(workspace, export) for export in list_exports(workspace)}:
        if has_glob_characters(directory) and output_directory.full_match(directory) and directory.is_dir():
            conflicts.append((directory, output_directory))
    for pattern, match in conflicts:
        if match != pattern and (match == output_directory or match.is_dir()):
            raise UserError(
                f"datasets.load_dataset treats {pattern} as a glob pattern, and would read the rows in {match}. "
                "Use directory names without [, * and ?."
            )
