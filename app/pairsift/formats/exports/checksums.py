"""Checksums of an export's files, which distinguish generated content from the user's edits."""

import hashlib
import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import xxhash

# Hidden, so that loaders do not read it as data.
CHECKSUM_FILE = ".pairsift-checksums.json"
HASH_THREAD_COUNT = 4


def compute_checksums(directory: Path, paths: Iterable[Path]) -> dict[str, str]:
    """Return each file's checksum, keyed and sorted by its POSIX path relative to `directory`."""
    paths_by_name = dict(sorted((path.relative_to(directory).as_posix(), path) for path in paths))
    with ThreadPoolExecutor(HASH_THREAD_COUNT) as executor:
        checksums = executor.map(_compute_checksum, paths_by_name.values(), buffersize=4 * HASH_THREAD_COUNT)
        return dict(zip(paths_by_name, checksums, strict=True))


def compute_data_digest(directory: Path, data_paths: Iterable[Path]) -> str:
    """Return one digest of an export's data files. Records name image files by their content hash."""
    checksums = compute_checksums(directory, data_paths)
    return xxhash.xxh3_128_hexdigest(json.dumps(checksums).encode())


def write_checksums(directory: Path) -> None:
    checksums = compute_checksums(directory, filter(Path.is_file, directory.rglob("*")))
    (directory / CHECKSUM_FILE).write_bytes(json.dumps({"xxh3_128": checksums}, indent=2).encode() + b"\n")


def read_checksums(directory: Path) -> dict[str, str] | None:
    """Return the recorded checksums, or None if `CHECKSUM_FILE` is missing or invalid."""
    try:
        return dict(json.loads((directory / CHECKSUM_FILE).read_bytes())["xxh3_128"])
    except OSError, ValueError, KeyError, TypeError:
        return None


def _compute_checksum(path: Path) -> str:
    status = path.stat()
    return _hash_file(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=1 << 12)
def _hash_file(path: Path, _version: tuple[int, ...]) -> str:
    """Cached, because an export checks its destination before and after it writes the shards."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
