"""Reading the text and JSON files of a run. Each failure is a `RolloutParseError` that names the file."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

from pairsift.core.rollouts.tool_calls import RolloutParseError
from pairsift.core.trajectories.actions import parse_number
from pairsift.formats.sources.file_listing import is_inside_source
from pairsift.formats.sources.split import Split

MAX_FILE_BYTES = 1 << 30
HEAD_BYTES = 1 << 18


def read_head(path: Path) -> bytes:
    """Return the first bytes, by which a layout is recognized, or b"" if `path` cannot be read."""
    try:
        return _read_bytes(path, HEAD_BYTES)
    except RolloutParseError:
        return b""


def read_text(path: Path, root: Path) -> str:
    if not is_inside_source(path, root):
        raise RolloutParseError(f"{path.name} leads outside the source directory")
    if len(data := _read_bytes(path, MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise RolloutParseError(f"{path.name} is larger than {MAX_FILE_BYTES >> 20:,} MB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise RolloutParseError(f"{path.name} is not UTF-8 text") from None


def read_json[T](path: Path, root: Path, expected_type: type[T]) -> T:
    return parse_json(read_text(path, root), path.name, expected_type)


def parse_json[T](text: str | bytes, subject: str, expected_type: type[T]) -> T:
    try:
        value = json.loads(text)
    except ValueError, RecursionError:
        raise RolloutParseError(f"{subject} is {'truncated or not JSON' if text.strip() else 'empty'}") from None
    if not isinstance(value, expected_type):
        raise RolloutParseError(f"{subject} is not a JSON {'array' if expected_type is list else 'object'}")
    return value


def parse_score(text: str, subject: str) -> float:
    """Some checkers return a boolean."""
    score = {"true": 1.0, "false": 0.0}.get(text.strip().lower(), parse_number(text))
    if score is None:
        raise RolloutParseError(f"{subject} has no score ({text.strip()[:40]!r})")
    return score


def select_scalars(values: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of `values` that can be fields."""
    return {key: value for key, value in values.items() if isinstance(value, int | float | str) and value != ""}


def format_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def derive_model_id(directory: Path, split: Split) -> str:
    """Return the id of the model whose runs `directory` holds: its path in the source, or "" if it is outside."""
    if directory == split.directory:
        return split.directory_name
    return directory.relative_to(split.directory).as_posix() if directory.is_relative_to(split.directory) else ""


def _read_bytes(path: Path, max_byte_count: int) -> bytes:
    try:
        if not path.is_file():
            raise RolloutParseError(f"{path.name} is missing")
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as compressed_file:
                return compressed_file.read(max_byte_count)
        with path.open("rb") as file:
            return file.read(min(max_byte_count, path.stat().st_size))
    except gzip.BadGzipFile, zlib.error, EOFError:
        raise RolloutParseError(f"{path.name} is a truncated or damaged gzip file") from None
    except OSError as error:
        raise RolloutParseError(f"{path.name} cannot be read ({error.strerror})") from None
