"""Durable and atomic file writes, and file hashes."""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

# Concurrent fsync calls share journal commits.
FLUSH_THREAD_COUNT = 16


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def flush_path(path: Path) -> None:
    """Flush a file, or a directory's entries, to disk.

    Never pass an open SQLite database: closing any descriptor of that file releases SQLite's locks.
    """
    if os.name != "posix" and path.is_dir():  # Windows cannot open a directory
        return
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and FUSE file systems do not implement fsync for directories.
        if not (error.errno in (errno.EINVAL, errno.ENOTSUP) and path.is_dir()):
            raise
    finally:
        os.close(descriptor)


def start_writeback(file: BinaryIO) -> None:
    """Start writing `file` to disk without waiting, so that its later flush is short. Linux does so on this advice."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def flush_paths(paths: Iterable[Path]) -> None:
    """Flush files and directories concurrently. A new file's name is durable only once its directory is flushed."""
    with ThreadPoolExecutor(FLUSH_THREAD_COUNT) as executor:
        for _ in executor.map(flush_path, paths, buffersize=4 * FLUSH_THREAD_COUNT):
            pass


def flush_tree(directory: Path) -> None:
    """Flush `directory` and every file and directory under it, but not its entry in its parent."""
    flush_paths([*directory.rglob("*"), directory])


def create_directory(directory: Path) -> None:
    """Create `directory` and its missing parents, and flush their directory entries."""
    missing_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    flush_paths(path.parent for path in missing_directories)


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the owner, group, mode and extended attributes (ACLs) of `source`, but not its timestamps.

    Raises `PermissionError` if the group cannot be set, since the mode would then apply to another group.
    """
    source_status, target_status = source.stat(), target.stat()
    if source_status.st_gid != target_status.st_gid:
        os.chown(target, -1, source_status.st_gid)
    if hasattr(os, "removexattr"):
        for name in ("system.posix_acl_access", "system.posix_acl_default"):  # inherited from the parent directory
            with suppress(OSError):
                os.removexattr(target, name)
    shutil.copystat(source, target)
    # Caches detect a changed file by its modification time.
    os.utime(target, ns=(target_status.st_atime_ns, target_status.st_mtime_ns))
    if source_status.st_uid != target_status.st_uid:
        with suppress(PermissionError):  # only root can change the owner
            os.chown(target, source_status.st_uid, -1)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is flushed and then renamed to `path`.

    An existing file keeps its permissions, and a symbolic link keeps pointing to it.
    """
    path = path.resolve()
    temporary_path = path.with_name(f".{path.name}.partial")
    try:
        yield temporary_path
        if path.exists():
            copy_permissions(path, temporary_path)
        flush_path(temporary_path)
        temporary_path.replace(path)
        flush_path(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)
