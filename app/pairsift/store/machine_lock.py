"""Locks a workspace on a network file system to one machine at a time.

SQLite's WAL index is in shared memory, so two machines that open the database at once corrupt it.
"""

import os
import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote
lazy import fcntl

from filelock import FileLock

from pairsift.errors import UserError


def get_kernel_id() -> str:
    """Containers on one machine share memory and this id, although their host names differ."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text("ascii").strip()
    return "unknown"  # a host name is no substitute: macOS changes it with the network


def acquire_machine_lock(lock_directory: Path) -> Callable[[], None]:
    """Mark the workspace as open on this machine, and return the function that releases the mark.

    Raises `UserError` if another machine holds its lock. Each locks before it checks, so two cannot both succeed.
    """
    if sys.platform == "win32":
        return lambda: None
    path = lock_directory / f"machine-{get_kernel_id()}@{quote(platform.node(), safe='')}"
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        with suppress(OSError):  # the file system has no locks
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        require_no_other_machine(lock_directory)
    except BaseException:
        os.close(descriptor)
        raise
    return lambda: os.close(descriptor)


def require_no_other_machine(lock_directory: Path) -> None:
    for path in lock_directory.glob("machine-*"):
        kernel_id, _, host_name = path.name.removeprefix("machine-").partition("@")
        if kernel_id != get_kernel_id() and _is_locked(path):
            raise UserError(
                f"The workspace {lock_directory.parent} is open on the machine {unquote(host_name)}, and using it "
                "from two machines at once would corrupt its database. Run this there, stop pairsift there, "
                "or give a --workspace on a local disk."
            )


def _is_locked(path: Path) -> bool:
    if sys.platform == "win32":
        return False
    # Checking takes the lock for a moment, so processes check one at a time.
    with suppress(OSError), FileLock(path.with_name("checking-machines")), path.open("r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
