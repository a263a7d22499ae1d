"""User-facing messages for expected errors: invalid input, a full disk, missing permissions, SQLite failures."""

import errno
import sqlite3
from collections.abc import Mapping
from typing import Any

from pairsift.errors import UserError

DISK_FULL_MESSAGE = "The disk is full. Free some space and try again; nothing that was saved is lost."
# By pydantic's error type.
_NUMERIC_REQUIREMENTS = {
    "greater_than": "above {gt}",
    "greater_than_equal": "at least {ge}",
    "less_than": "below {lt}",
    "less_than_equal": "at most {le}",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "an integer"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "a number"),
}


def format_expected_error(error: BaseException) -> str | None:
    """Return one line with the cause and the next step, or None if `error` is a bug."""
    cause = getattr(error, "orig", None) or error  # SQLAlchemy wraps the driver's errors
    message = None
    if isinstance(cause, UserError):
        message = str(cause)
    elif isinstance(cause, KeyboardInterrupt):
        message = "It was interrupted."
    elif callable(get_details := getattr(cause, "errors", None)):  # duck-typed, since pydantic is slow to import
        message = "; ".join(
            f"{(detail['loc'] or ['input'])[-1]}: {describe_violation(detail)}" for detail in get_details()
        )
    elif isinstance(cause, sqlite3.Error):
        message = _format_sqlite_error(cause)
    elif isinstance(cause, OSError):
        message = _format_os_error(cause)
    return " ".join(message.split("\n")) if message else None


def describe_violation(detail: Mapping[str, Any]) -> str:
    """Rephrase one entry of pydantic's `errors()`. Only numeric input is quoted, since text may be a secret."""
    if requirement := _NUMERIC_REQUIREMENTS.get(detail["type"]):
        return f"it must be {requirement.format_map(detail.get('ctx', {}))}, not {str(detail['input'])[:40]}"
    return str(detail["msg"]).removeprefix("Value error, ").replace("Input should", "it must", 1)


def format_error(error: BaseException) -> str:
    return format_expected_error(error) or f"Unexpected {type(error).__name__}: {error}"


def _format_sqlite_error(error: sqlite3.Error) -> str | None:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_FULL:
            return DISK_FULL_MESSAGE
        case sqlite3.SQLITE_IOERR:
            return "The workspace's disk failed a read or write; it may be full. Free some space and try again."
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN:
            return "The workspace is read-only. Make it writable, or choose another with --workspace."
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            return "The workspace's database is damaged. Restore a backup, or choose another with --workspace."
        case sqlite3.SQLITE_BUSY:
            return "Another program has locked the workspace's database for minutes. Close it and try again."
    return None


def _format_os_error(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return DISK_FULL_MESSAGE
    file_name = error.filename or "A file"
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return f"{file_name} is read-only or not accessible ({error.strerror}). Change its permissions or the path."
    return f"{file_name} could not be used: {error.strerror or error}. Check the path and try again."
