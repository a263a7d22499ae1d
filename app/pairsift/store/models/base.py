"""Options and defaults that several tables use."""

from datetime import UTC, datetime

# Ids of datasets, decisions and exports are never reused: caches, open tabs and undo refer to them.
AUTOINCREMENT = {"sqlite_autoincrement": True}


def get_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
