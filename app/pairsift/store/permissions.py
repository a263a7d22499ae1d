"""File permissions that make a workspace private to its owner. Screenshots show people's mail and chats."""

import stat
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

DATA_DIRECTORIES = ("screenshots", "index", "exports", "uploads", "locks")
DATA_FILES = ("pairsift.sqlite*", "before-upgrade-from-*.sqlite", "public-url", "last-address", "token-[0-9]*")
OTHER_ENTRIES = ("demo", "pairsift-backup.json", ".*.partial", "lost+found")


def restrict_workspace(root: Path, database: Path) -> None:
    """Remove other users' access to the workspace, and create `database` if it is missing.

    The group keeps its access if `database` is group-writable, which SQLite never sets: the owner chose that.
    """
    with suppress(FileExistsError):
        database.touch(mode=0o600, exist_ok=False)  # SQLite gives its -wal and -shm files the same mode
    mask = stat.S_IRWXO if database.stat().st_mode & stat.S_IWGRP else stat.S_IRWXO | stat.S_IRWXG
    paths = list(root.iterdir())
    has_unrelated_files = not all(
        _matches_any_pattern(path, *DATA_DIRECTORIES, *DATA_FILES, *OTHER_ENTRIES) for path in paths
    )
    if not has_unrelated_files and remove_permissions(root, mask):
        return
    # `root` has other uses or another owner, so it keeps its mode and each entry is restricted instead.
    for name in DATA_DIRECTORIES:
        (root / name).mkdir(mode=0o700, exist_ok=True)
    for path in paths:
        if _matches_any_pattern(path, *DATA_DIRECTORIES, *DATA_FILES):
            remove_permissions(path, mask)


def remove_permissions(path: Path, mask: int = stat.S_IRWXO | stat.S_IRWXG) -> bool:
    """Clear the mode bits in `mask`. Returns False if `path` is another user's or its file system has no modes."""
    with suppress(OSError):
        if (mode := stat.S_IMODE(path.stat().st_mode)) & mask:
            path.chmod(mode & ~mask)
        return not path.stat().st_mode & mask
    return False


def _matches_any_pattern(path: Path, *patterns: str) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in patterns)
