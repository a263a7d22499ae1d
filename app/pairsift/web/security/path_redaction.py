"""Redaction of the server's file system paths for users other than the owner."""

import copy
import re

from pairsift.core.roles import User

PATH_FIELDS = ("source", "tokenizer", "folder", "error")
# Matches up to the last slash on the line, since a directory name may contain spaces.
_DIRECTORY_PATTERN = re.compile(r"""(?<![^\s'"(])(?:/|[A-Z]:[/\\]).*[/\\]""")


def redact_text(user: User | None, text: str) -> str:
    """Reduce each absolute path in `text` to its last component, unless `user` is the owner."""
    return text if user and user.is_owner else _DIRECTORY_PATTERN.sub("…/", text)


def redact_paths[Model](user: User, model: Model) -> Model:
    """Return a copy of a response model or dataclass with its top-level `PATH_FIELDS` redacted for `user`."""
    changes = {name: redact_text(user, text) for name in PATH_FIELDS if (text := getattr(model, name, None))}
    return copy.replace(model, **changes)  # type: ignore[arg-type]
