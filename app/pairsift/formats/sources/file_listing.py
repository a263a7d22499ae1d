"""Listing the files of a source directory, and checking where its symlinks point."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted, ns

from pairsift.errors import UserError
from pairsift.utils.text import format_names

PARQUET_MAGIC = b"PAR1"
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
WORKSPACE_DATABASE = "pairsift.sqlite"
# The names that browsers, download tools and the upload endpoint give a file until it is complete.
INCOMPLETE_FILE = re.compile(
    r".*\.(incomplete|(parquet|parq|pq)\.(part|partial|crdownload|download|aria2))", re.IGNORECASE
)


def walk_directories(directory: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """Like `os.walk`, for visible names. Raises `UserError` for an incomplete transfer or unreadable directory."""
    visited = set()
    for parent, child_names, file_names in os.walk(directory, onerror=_raise_listing_error, followlinks=True):
        if WORKSPACE_DATABASE in file_names and Path(parent) != directory:
            child_names.clear()  # a workspace's exports and caches are not source data
            continue
        names = list(filter(is_visible, file_names))
        if incomplete_names := list(filter(INCOMPLETE_FILE.fullmatch, names)):
            raise UserError(
                f"{parent} contains incomplete transfers ({format_names(incomplete_names)}). "
                "Finish or repeat the transfer, or delete these files if they are stale."
            )
        visited.add(get_inode(parent))
        child_names[:] = [
            name for name in filter(is_visible, child_names) if get_inode(f"{parent}/{name}") not in visited
        ]
        yield parent, child_names, names


def walk_files(directory: Path) -> Iterator[Path]:
    """Yield the visible files at any depth."""
    return (Path(parent, name) for parent, _, names in walk_directories(directory) for name in names)


def get_inode(directory: str) -> tuple[int, int] | str:
    """Identify a directory, whichever symlinks lead to it. Some network file systems have no inode numbers."""
    status = os.stat(directory)  # noqa: PTH116
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(directory)


def list_parquet_files(directory: Path) -> list[str]:
    """Return paths relative to `directory`, in natural order."""
    files = [path.relative_to(directory).as_posix() for path in walk_files(directory) if _is_parquet_file(path)]
    return natsorted(files, alg=ns.PATH | ns.IGNORECASE)


def is_visible(name: str) -> bool:
    return not name.startswith((".", "__")) and name not in ("_metadata", "_common_metadata")


def is_inside_source(path: Path, directory: Path) -> bool:
    """Whether `path` resolves into `directory`, or into the `blobs` directories that the Hub cache links it to."""
    # Resolving both paths takes longer than reading a screenshot.
    text, prefix = str(path), f"{directory}{os.sep}"
    if text.startswith(prefix) and ".." not in text[len(prefix) :]:
        while len(text) > len(prefix) and not os.path.islink(text):  # noqa: PTH114
            text = text.rpartition(os.sep)[0]
        if len(text) <= len(prefix):
            return True
    directory = directory.resolve()
    repositories = [ancestor for ancestor in (directory, *directory.parents) if ancestor.name.startswith("datasets--")]
    blob_directories = [parent / "blobs" for repository in repositories for parent in (repository, repository.parent)]
    return any(map(path.resolve().is_relative_to, (directory, *blob_directories)))


def _is_parquet_file(path: Path) -> bool:
    if path.suffix or not path.is_file():
        return path.suffix.lower() in PARQUET_SUFFIXES
    with path.open("rb") as file:
        return file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC


def _raise_listing_error(error: OSError) -> None:
    if Path(error.filename).name != "lost+found":
        raise UserError(
            f"{error.filename} cannot be listed ({error.strerror}), so shards may be missing. Check its permissions."
        )
