"""Which files in a directory an export generated, and which the user added or modified."""

import re
from collections.abc import Container
from pathlib import Path, PurePosixPath

from pairsift.formats.exports.checksums import CHECKSUM_FILE, compute_checksums, read_checksums
from pairsift.formats.exports.dataset_card import LOADER_METADATA_FILE, read_signature

GENERATED_FILE_PATTERN = re.compile(
    r"README\.md|pairs\.json|left_out\.json|(runs|validation)\.jsonl"
    r"|data(/(train|validation)(-\d{5}-of-\d{5}\.parquet|\.jsonl))?"
    r"|images(/[0-9a-f]{2}(/[0-9a-f]{32}\.[a-z]{3,4})?)?"
)
# What file managers and Jupyter write into a directory that the user only views.
_IGNORED_PATH = re.compile(r"(?:^|/)(?:\.DS_Store|Thumbs\.db|desktop\.ini|\._[^/]*|\.ipynb_checkpoints)(?:/|$)")
# An export writes left_out.json, then the recipe and licences, then README.md, all within this interval.
METADATA_WRITE_SECONDS = 2


def is_ignored_path(relative_path: str) -> bool:
    return bool(_IGNORED_PATH.search(relative_path))


def is_export_directory(directory: Path) -> bool:
    """Whether `directory` holds an export, possibly edited, and no other files."""
    generated_names = list_generated_files(directory)
    return generated_names is not None and not find_added_files(directory, generated_names)


def is_generated_file(name: str, optional_names: Container[str]) -> bool:
    """Whether `name` is a standard export file, one of `optional_names`, or a file manager's metadata."""
    return is_ignored_path(name) or name in optional_names or bool(GENERATED_FILE_PATTERN.fullmatch(name))


def find_export_files(directory: Path) -> dict[str, Path]:
    """Return the regular files under `directory` by relative POSIX path."""
    paths = {path.relative_to(directory).as_posix(): path for path in sorted(directory.rglob("*"))}
    return {
        name: path for name, path in paths.items() if path.is_file(follow_symlinks=False) and not is_ignored_path(name)
    }


def list_export_files(directory: Path) -> list[Path]:
    return list(find_export_files(directory).values())


def list_generated_files(directory: Path) -> set[str] | None:
    """Return the relative paths that the export in `directory` wrote, or None if it holds no export."""
    if (checksums := read_checksums(directory)) is not None:
        return {*checksums, CHECKSUM_FILE}
    if not (signature := read_signature(directory)):
        return None
    optional_names = [LOADER_METADATA_FILE, CHECKSUM_FILE, *(signature["files"] or "").split()]
    return {name for name in find_export_files(directory) if is_generated_file(name, optional_names)}


def find_added_files(directory: Path, generated_names: set[str]) -> list[str]:
    """Return symbolic links and entries outside `generated_names`. An added directory is listed once."""
    expected_names = generated_names | {str(path) for name in generated_names for path in PurePosixPath(name).parents}
    added_names = []
    for path in directory.rglob("*"):
        name = path.relative_to(directory).as_posix()
        is_added = path.is_symlink() or (name not in expected_names and not is_ignored_path(name))
        if is_added and str(PurePosixPath(name).parent) in expected_names:
            added_names.append(name)
    return sorted(added_names)


def find_modified_files(directory: Path, checksums: dict[str, str]) -> list[str]:
    """Return the existing files whose content differs from `checksums`."""
    actual_checksums = compute_checksums(directory, list_export_files(directory))
    return [name for name, checksum in actual_checksums.items() if checksums.get(name, checksum) != checksum]


def matches_export_record(directory: Path, recorded_size: int | None) -> bool:
    """Whether an export without checksums has its `recorded_size` and the modification times of a single run."""
    statuses = {name: path.stat() for name, path in find_export_files(directory).items()}
    if sum(status.st_size for status in statuses.values()) != recorded_size:
        return False
    times = {name: status.st_mtime for name, status in statuses.items()}
    return max(times.values()) == times["README.md"] <= times.get("left_out.json", 0) + METADATA_WRITE_SECONDS
