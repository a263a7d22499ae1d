"""Atomic replacement of an export's output directory, which must be empty or hold an unedited export."""

import json
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from pairsift.errors import UserError
from pairsift.formats.exports import inventory
from pairsift.formats.exports.checksums import read_checksums
from pairsift.utils.files import copy_permissions, create_directory, flush_path, flush_tree
from pairsift.utils.text import format_names


def validate_output_directory(output_directory: Path, recorded_size: int | None = None) -> None:
    """Raise `UserError` if replacing `output_directory` would delete anything that the user wrote.

    `recorded_size` is the size of the last export to that directory. It identifies an export that has no checksums.
    """
    # The export is renamed into position. That fails on a mount point, and leaves a shell in a deleted directory.
    if output_directory.is_mount() or Path.cwd().is_relative_to(output_directory):
        raise UserError(f"{output_directory} is the current directory or a mount point. Choose a subdirectory.")
    if not output_directory.exists():
        return
    if not output_directory.is_dir():
        raise UserError(f"{output_directory} is a file, not a pairsift export. Choose a new or empty directory.")
    _require_unedited_export(output_directory, recorded_size)
    for directory, _, _ in output_directory.walk():
        if not directory.stat().st_mode & stat.S_IWUSR:
            raise UserError(f"{directory} is read-only. Make it writable, or choose another directory.")


def _require_unedited_export(directory: Path, recorded_size: int | None) -> None:
    generated_names = inventory.list_generated_files(directory)
    if generated_names is None:
        if names := [path.name for path in directory.iterdir() if not inventory.is_ignored_path(path.name)]:
            cause = f"{directory} is not a pairsift export: it contains {format_names(sorted(names))}"
            raise UserError(f"{cause}. Choose a new or empty directory.")
        return
    checksums = read_checksums(directory)
    losses = []
    if modified_names := inventory.find_modified_files(directory, checksums) if checksums else []:
        losses.append(f"the edits to {format_names(sorted(modified_names))}")
    if added_names := inventory.find_added_files(directory, generated_names):
        losses.append(f"what is not a pairsift export's: {format_names(sorted(added_names))}")
    if losses:
        raise UserError(
            f"Exporting to {directory} would delete {', and '.join(losses)}. "
            "Move those files elsewhere, or choose another directory."
        )
    if checksums is None and not inventory.matches_export_record(directory, recorded_size):
        raise UserError(
            f"The export in {directory} has no checksums, and these files may hold edits: "
            f"{format_names(sorted(generated_names))}. Move or delete the directory, or choose another one."
        )


def get_staging_directory(output_directory: Path, export_id: int) -> Path:
    """A sibling of `output_directory`, so that the final rename stays on one file system."""
    return output_directory.with_name(f".{output_directory.name[:60]}.partial-{export_id}")


@contextmanager
def stage_output_directory(output_directory: Path, export_id: int, recorded_size: int | None = None) -> Iterator[Path]:
    """Yield an empty directory that atomically and durably replaces `output_directory` when the block exits."""
    staging_directory = get_staging_directory(output_directory, export_id)
    new_directory, old_directory = staging_directory / "new", staging_directory / "old"
    create_directory(output_directory.parent)
    staging_directory.mkdir(mode=0o700)
    try:
        new_directory.mkdir()
        # Before writing too, so that new files inherit the setgid group and the default ACL.
        _preserve_permissions(output_directory, new_directory)
        yield new_directory
        _preserve_permissions(output_directory, new_directory)
        flush_tree(new_directory)
        validate_output_directory(output_directory, recorded_size)
        if output_directory.exists():
            output_directory.rename(old_directory)
        new_directory.rename(output_directory)
        flush_path(output_directory.parent)
    finally:
        delete_staging_directory(output_directory, export_id)


def _preserve_permissions(source: Path, target: Path) -> None:
    """Copy permissions recursively. A shard or image with a new name takes those of a replaced sibling."""
    try:
        if source.is_dir():
            _copy_tree_permissions(source, target, is_root=True)
    except PermissionError as error:
        raise UserError(
            f"Cannot give the new export the group and permissions of {source}: {error.strerror}. "
            "Join that group, or choose another directory."
        ) from error


def _copy_tree_permissions(source: Path, target: Path, is_root: bool = False) -> None:
    if target.is_dir():
        siblings = (path for path in source.iterdir() if not inventory.is_ignored_path(path.name))
        sibling = None if is_root else next(siblings, None)
        for child in target.iterdir():
            previous = source / child.name if (source / child.name).exists() else sibling
            if previous and previous.is_dir() == child.is_dir():
                _copy_tree_permissions(previous, child)
    copy_permissions(source, target)
    if target.is_dir():  # it must stay removable; validate_output_directory rejects a read-only source
        target.chmod(target.stat().st_mode | stat.S_IWUSR)


def delete_staging_directory(output_directory: Path, export_id: int) -> None:
    """Restore the previous export first, if it was moved aside and not replaced."""
    staging_directory = get_staging_directory(output_directory, export_id)
    if (staging_directory / "old").exists() and not output_directory.exists():
        (staging_directory / "old").rename(output_directory)
    shutil.rmtree(staging_directory, ignore_errors=True)


@contextmanager
def open_json_list_writer(path: Path) -> Iterator[Callable[[Any], None]]:
    """Yield a function that appends an entry to the JSON list in `path`, one entry per line."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        separators = chain(["\n"], repeat(",\n"))

        def write_entry(entry: Any) -> None:
            file.write(next(separators) + json.dumps(entry, ensure_ascii=False))

        file.write("[")
        yield write_entry
        file.write("\n]\n")
