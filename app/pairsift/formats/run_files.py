"""Finding and streaming `runs.jsonl` files, plain or gzipped."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from natsort import natsorted, ns

from pairsift.core.rollouts.tool_calls import RolloutParseError
from pairsift.core.trajectories.metadata import replace_surrogates
from pairsift.errors import UserError
from pairsift.formats.images import ImageReader
from pairsift.formats.importers.base import SkippedRow, SourceRun
from pairsift.formats.run_records import parse_run_record
from pairsift.formats.sources.file_listing import PARQUET_SUFFIXES, is_inside_source, walk_files
from pairsift.formats.sources.split_assignment import assign_splits

JSONL_NAME = re.compile(r".*\.(jsonl|ndjson)(\.gz)?", re.IGNORECASE)
GZIP_MAGIC = b"\x1f\x8b"
MAX_LINE_LENGTH = 64_000_000
SAMPLED_LINE_COUNT = 3
SAMPLED_BYTE_COUNT = 16_000_000


def find_run_files(path: Path) -> dict[str, list[Path]]:
    """Return the files by split name, or {} for another layout. Beside parquet files, only top-level ones count."""
    if path.is_file():
        return {"": [path]} if _is_run_file(path) else {}
    all_files = list(walk_files(path))
    files = [file for file in all_files if JSONL_NAME.fullmatch(file.name) and is_inside_source(file, path)]
    if any(file.suffix.lower() in (*PARQUET_SUFFIXES, ".arrow") for file in all_files):
        files = [file for file in files if file.parent == path and _has_run_records(file)]
    names = natsorted((file.relative_to(path).as_posix() for file in filter(_is_run_file, files)), alg=ns.PATH)
    for name in names:
        if f"{name}.gz" in names:
            raise UserError(f"{path} has both {name} and {name}.gz. Give the path of one of them.")
    groups = assign_splits(path, names) if names else {}
    return {split_name: [path / name for name in group] for split_name, group in groups.items()}


def read_run_file(file: Path, directory: Path, images: ImageReader) -> Iterator[SourceRun | SkippedRow]:
    """An origin is the file's path relative to `directory`, and a 1-based line number."""
    name = replace_surrogates(file.relative_to(directory).as_posix())
    for index, (line_number, line) in enumerate(_read_lines(file)):
        if not index and (line.startswith("[") or line == "{"):
            raise UserError(f"{file} is a JSON array or indented JSON. Write one run per line (`jq -c`).")
        origin = f"{name}:{line_number}"
        try:
            yield SourceRun(origin, parse_run_record(_decode_line(line), file.parent, file.parent, images))
        except RolloutParseError as error:
            yield SkippedRow(origin, str(error))


def estimate_run_count(file: Path) -> int:
    """Extrapolate from the first `SAMPLED_BYTE_COUNT` bytes. `read_run_file` reports an unreadable file."""
    with suppress(OSError, EOFError, zlib.error), file.open("rb") as raw_file:
        line_count = len(_decompress_file(raw_file).read(SAMPLED_BYTE_COUNT).splitlines())
        return round(line_count * file.stat().st_size / max(raw_file.tell(), 1))
    return 0


def _is_run_file(file: Path) -> bool:
    is_default_name = file.name.lower().removesuffix(".gz") == "runs.jsonl"
    return is_default_name or (JSONL_NAME.fullmatch(file.name) is not None and _has_run_records(file))


def _has_run_records(file: Path) -> bool:
    with suppress(UserError), closing(_read_lines(file)) as lines:
        for _, line in islice(lines, SAMPLED_LINE_COUNT):
            with suppress(RolloutParseError):
                record = _decode_line(line)
                if isinstance(record, dict) and {"instruction", "steps"} <= set(map(str.lower, record)):
                    return True
    return False


def _read_lines(file: Path) -> Generator[tuple[int, str]]:
    """Yield each non-empty line with its number. A damaged file raises `UserError`, since runs may be lost."""
    try:
        with file.open("rb") as raw_file:
            text = io.TextIOWrapper(_decompress_file(raw_file), "utf-8")
            for line_number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH), ""), 1):
                if len(line) == MAX_LINE_LENGTH:
                    raise UserError(f"Line {line_number} of {file} exceeds {MAX_LINE_LENGTH:,} characters.")
                # Concatenated files may each have a BOM.
                if stripped_line := line.removeprefix("\ufeff").strip():
                    yield line_number, stripped_line
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{file} is a truncated or damaged gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise UserError(f"{file} cannot be read ({error.strerror}).") from None


def _decompress_file(raw_file: io.BufferedReader) -> io.BufferedReader | gzip.GzipFile:
    return gzip.GzipFile(fileobj=raw_file) if raw_file.peek(2).startswith(GZIP_MAGIC) else raw_file


def _decode_line(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise RolloutParseError(f"it is not valid JSON ({error})") from None
