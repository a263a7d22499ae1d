"""Copies of an export's metadata files without curators' names, reasons and notes."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

import tomlkit

from pairsift.errors import UserError
from pairsift.formats.exports.output_directory import open_json_list_writer

# An allowlist, so that a field added to decisions later is private by default.
PUBLIC_DECISION_KEYS = ("action", "step")
NOTES_KEY = re.compile(r"(\w+_)?notes?")
# A POSIX, home-relative or Windows path. The group is its last component.
LOCAL_PATH = re.compile(r"(?:file://|~|[A-Za-z]:)?[/\\][^\n]*[/\\]([^/\\\n]+)[/\\]?")


def write_redacted_files(export_directory: Path, output_directory: Path) -> dict[str, Path]:
    """Write the redacted copies to `output_directory`, and return their paths by file name."""
    writers = {"pairs.json": _redact_manifest, "left_out.json": _redact_manifest, "recipe.toml": _redact_recipe}
    paths = {name: output_directory / name for name in writers if (export_directory / name).is_file()}
    for name, path in paths.items():
        try:
            writers[name]((export_directory / name).read_text(encoding="utf-8-sig"), path)
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{export_directory / name} cannot be parsed ({error}), so its notes cannot be removed. "
                "Correct the file or export again."
            ) from error
    return paths


def _redact_manifest(text: str, path: Path) -> None:
    entries = json.loads(text)
    if not isinstance(entries, list):
        raise ValueError("expected a JSON list")
    with open_json_list_writer(path) as add_entry:
        for entry in entries:
            add_entry(_redact_value(entry))


def _redact_recipe(text: str, path: Path) -> None:
    """Keep the rules and drop the comments."""
    path.write_bytes(tomlkit.dumps(tomllib.loads(text)).encode())


def _redact_value(value: Any, in_source_entry: bool = False) -> Any:
    """Recursive, because `changes` holds decisions and `source_entry` can hold an earlier export's entry."""
    match value:
        case {"curator": _}:
            return {key: value[key] for key in PUBLIC_DECISION_KEYS if key in value}
        case dict():
            return {
                key: _redact_value(item, in_source_entry or key == "source_entry")
                for key, item in value.items()
                if not NOTES_KEY.fullmatch(key)
            }
        case list():
            return [_redact_value(item, in_source_entry) for item in value]
        case str() if in_source_entry and (path_match := LOCAL_PATH.fullmatch(value)):
            return path_match[1]
    return value
