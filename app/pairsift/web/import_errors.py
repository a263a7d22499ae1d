"""Rewrites an import's errors for the import form, which has no command-line options and no server paths."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pairsift.errors import UserError
from pairsift.store.workspace import Workspace

_FIELD_LABELS = {
    "coordinates": "Coordinates",
    "layout": "Layout",
    "like": "Or take it from",
    "model": "Model id",
    "system-prompt": "System prompt",
    "tasks": "OSWorld task files",
    "tokenizer": "Tokenizer",
    "window": "Window",
}
_OPTION = re.compile(rf"(?<![\w-])--({'|'.join(_FIELD_LABELS)})(?![\w-])(?: FILE| DATASET)?")


@contextmanager
def translate_import_errors(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        upload_directory = re.escape(str(workspace.uploads_directory)) + r"[/\\][\w-]+"
        message = re.sub(upload_directory, "The upload", re.sub(upload_directory + r"[/\\]", "", str(error)))
        raise type(error)(_OPTION.sub(lambda option: f"“{_FIELD_LABELS[option[1]]}”", message)) from error
