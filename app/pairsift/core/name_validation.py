"""Validation of dataset, member and view names, which also appear in URLs and file names."""

import re
from collections.abc import Container
from itertools import chain, count

from pairsift.errors import UserError

MAX_NAME_LENGTH = 120
_FORBIDDEN_CHARACTERS = re.compile(r"[/\\\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def validate_name(name: str) -> None:
    is_trimmed = name == name.strip()
    if not (name.strip(". ") and is_trimmed) or _FORBIDDEN_CHARACTERS.search(name) or len(name) > MAX_NAME_LENGTH:
        raise UserError(
            f"{name[:40]!r} cannot be a name. Use 1 to {MAX_NAME_LENGTH} characters, "
            "without slashes, control characters or outer spaces."
        )


def sanitize_name(text: str) -> str:
    """Return a valid name that leaves 30 characters for a split name and a numeric suffix."""
    return _FORBIDDEN_CHARACTERS.sub("-", text)[: MAX_NAME_LENGTH - 30].strip(". ") or "dataset"


def find_unused_name(base_name: str, existing_names: Container[str | None]) -> str:
    candidates = chain([base_name], (f"{base_name}-{suffix}" for suffix in count(2)))
    return next(name for name in candidates if name not in existing_names)
