"""Serialization and parsing of decision files, in JSON Lines or CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Literal, cast, get_args

from pydantic_core import to_json

from pairsift.core.decisions.ledger import (
    MAX_REASON_LENGTH,
    MAX_RESPONSE_LENGTH,
    MAX_RETURN,
    PAIR_ACTIONS,
    REQUIRED_STEP_ACTIONS,
    SIDELESS_ACTIONS,
    DecisionAction,
    normalize_reason,
)
from pairsift.core.decisions.merge import DecisionEntry
from pairsift.core.trajectories.metadata import parse_json_object, replace_surrogates
from pairsift.core.trajectories.models import SIDES, Side
from pairsift.errors import UserError
from pairsift.formats.csv_reader import read_csv_rows
from pairsift.utils.text import decode_utf8

DecisionFileFormat = Literal["jsonl", "csv"]

# Version 2 has the columns of version 1, and qualifies default curator names with a workspace id.
VERSION = 2
COLUMNS = (
    *("version", "task_id", "identity", "action", "side", "step", "value", "replacement"),
    *("curator", "decided_at", "reason", "response"),
)
ACTIONS = tuple(action for action in get_args(DecisionAction) if action != "undo")
MAX_NAME_LENGTH = 1000
MAX_STEP = 10**9
# An entry dated far in the future would supersede every later decision.
MAX_CLOCK_SKEW = timedelta(days=1)

_IDENTITY_PATTERN = re.compile("[0-9a-f]{32}")
# Text that a spreadsheet would evaluate. Already escaped text matches too, so that unescaping is exact.
_FORMULA_PATTERN = re.compile(r"'*\s*[=+\-@＝＋－＠]")
_DECIMAL_COMMA_PATTERN = re.compile(r"[+-]?(0,\d+|\d+,(?!\d{3}$)\d+)")


def serialize_decision_file(entries: Iterable[DecisionEntry], file_format: DecisionFileFormat) -> bytes:
    """The entries are sorted by subject, so that a new decision changes one line."""
    ordered = sorted(entries, key=lambda item: (item.task_id, item.identity, item.topic, item.curator, item.step or 0))
    rows = ((VERSION, *values) for values in map(attrgetter(*COLUMNS[1:]), ordered))
    if file_format == "jsonl":
        records = (
            {name: value for name, value in zip(COLUMNS, row, strict=True) if value not in (None, "")} for row in rows
        )
        return b"".join(to_json(record) + b"\n" for record in records)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(
        [_escape_formula(value) if value and isinstance(value, str) else value for value in row] for row in rows
    )
    # Excel detects UTF-8 by the byte order mark.
    return text.getvalue().encode("utf-8-sig")


def parse_decision_file(data: bytes) -> list[DecisionEntry]:
    """Parse either format. Raises `UserError` at the first invalid record."""
    text = decode_utf8(data, "The file")
    if not text.strip():
        return []
    if conflict := re.search("^<{7} ", text, re.MULTILINE):
        line = text.count("\n", 0, conflict.start()) + 1
        raise UserError(f"Line {line} is a git conflict marker. Keep both sides' lines and remove the markers.")
    is_json = _is_json(text)
    max_timestamp = datetime.now(UTC) + MAX_CLOCK_SKEW
    entries = []
    for number, values in _iterate_json_records(text) if is_json else _iterate_csv_records(data):
        try:
            entries.append(_parse_entry(values, max_timestamp))
        except ValueError as error:
            raise UserError(f"{'Line' if is_json else 'Row'} {number}: {error}. Nothing was imported.") from error
    return entries


def list_user_content(data: bytes) -> list[str]:
    """Describe the keys, columns and title rows of a valid decision file that `parse_decision_file` ignores."""
    text = decode_utf8(data, "The file")
    if _is_json(text):
        keys = dict.fromkeys(key for line in re.split("\r\n?|\n", text) for key in parse_json_object(line) or ())
        return [f"key {key!r}" for key in keys if _normalize_column_name(key) not in COLUMNS]
    descriptions: list[str] = []
    header: list[str] = []
    for number, values in enumerate(read_csv_rows(data, _is_header), 1):
        if _is_header(values):
            header = values
            descriptions += [
                f"column {name!r}" for name in header if _normalize_column_name(name) not in ("", *COLUMNS)
            ]
        elif values and not header:
            descriptions.append(f"title row {number}")
        else:
            cells = enumerate(zip(header, values, strict=False), 1)
            descriptions += [f"unnamed column {index}" for index, (name, value) in cells if value and not name]
    return list(dict.fromkeys(descriptions))


def _is_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "[{", "[\n", "[\r"))


def _iterate_json_records(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    for number, line in enumerate(re.split("\r\n?|\n", text), 1):
        if not line.strip():
            continue
        values = parse_json_object(line)
        if values is None:
            raise UserError(f"Line {number} is not a JSON object. JSON Lines requires one complete object per line.")
        texts = ("" if value is None else replace_surrogates(str(value)).strip() for value in values.values())
        yield number, dict(zip(map(_normalize_column_name, values), texts, strict=True))


def _iterate_csv_records(data: bytes) -> Iterator[tuple[int, dict[str, str]]]:
    header: list[str] = []
    for number, values in enumerate(read_csv_rows(data, _is_header), 1):
        if _is_header(values):
            keys = list(map(_normalize_column_name, values))
            if duplicate_columns := [name for name in COLUMNS if keys.count(name) > 1]:
                raise UserError(f"Row {number} has the column {duplicate_columns[0]!r} twice. Remove one.")
            header = keys
        elif header and values:
            if any(values[len(header) :]):
                raise UserError(
                    f"Row {number} has more values than the header. Quote text that contains the delimiter."
                )
            yield number, dict(zip(header, map(_unescape_formula, values), strict=False))
    if not header:
        raise UserError(
            "No header row has the columns 'identity' and 'action'. Check that this is a file of decisions."
        )


def _is_header(values: list[str]) -> bool:
    return {"identity", "action"} <= set(map(_normalize_column_name, values))


def _parse_entry(values: Mapping[str, str], max_timestamp: datetime) -> DecisionEntry:
    version, task_id, identity, action, side, step, value, replacement, name, timestamp, reason, response = (
        values.get(column, "") for column in COLUMNS
    )
    format_version = _parse_number("version", version) if version else 1
    if format_version not in (1, VERSION):
        raise ValueError(f"format version {version[:20]} is not 1 or {VERSION}. Update pairsift")
    action, side = action.lower(), side.lower() or "chosen"
    if action not in ACTIONS:
        raise ValueError(f"the action {action[:40]!r} is not one of {', '.join(ACTIONS)}")
    is_trajectory_action = action not in PAIR_ACTIONS
    if is_trajectory_action and (side not in SIDES or (action, side) == ("approve", "rejected")):
        raise ValueError(f"{action} does not accept side={side[:40]!r}")
    if action in REQUIRED_STEP_ACTIONS and not step:
        raise ValueError(f"action {action!r} requires a step")
    if len(response) > MAX_RESPONSE_LENGTH:
        raise ValueError(f"response exceeds {MAX_RESPONSE_LENGTH} characters")
    if len(reason) > MAX_REASON_LENGTH or len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"reason exceeds {MAX_REASON_LENGTH} characters, or curator exceeds {MAX_NAME_LENGTH}")
    return DecisionEntry(
        identity=_parse_identity("identity", identity),
        action=cast(DecisionAction, action),
        curator=name,
        decided_at=timestamp and _parse_timestamp(timestamp, max_timestamp),
        reason=normalize_reason(reason),
        side=cast(Side, side) if is_trajectory_action and action not in SIDELESS_ACTIONS else None,
        step=_parse_step(step) if step and is_trajectory_action and action != "unmark_error" else None,
        value=_parse_number("value", value) if value and action == "correct" else None,
        replacement=_parse_identity("replacement", replacement) if action == "repair" else None,
        task_id=task_id,
        has_unique_curator=format_version > 1 or not name,
        response=normalize_reason(response) if action == "mark_error" else "",
    )


def _parse_identity(column: str, text: str) -> str:
    if not _IDENTITY_PATTERN.fullmatch(text.lower()):
        raise ValueError(f"the {column} {text[:40]!r} is not 32 hexadecimal digits")
    return text.lower()


def _parse_number(column: str, text: str) -> float:
    plain = text.replace("−", "-")
    try:
        number = float(plain.replace(",", ".") if _DECIMAL_COMMA_PATTERN.fullmatch(plain) else plain)
    except ValueError:
        raise ValueError(f"the {column} {text[:40]!r} is not a plain number") from None
    if not abs(number) <= MAX_RETURN:
        raise ValueError(f"the {column} {text[:40]!r} is out of range")
    return number


def _parse_step(text: str) -> int:
    number = _parse_number("step", text)
    if not (number.is_integer() and 0 <= number < MAX_STEP):
        raise ValueError(f"the step {text[:40]!r} is not a non-negative integer")
    return int(number)


def _parse_timestamp(text: str, max_timestamp: datetime) -> str:
    try:
        timestamp = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
        timestamp = timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        raise ValueError(f"decided_at {text[:40]!r} is not an ISO 8601 timestamp like 2030-01-31T14:05:00Z") from None
    if timestamp > max_timestamp:
        raise ValueError(f"decided_at {text[:40]!r} is in the future")
    return timestamp.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _normalize_column_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _escape_formula(value: str) -> str:
    text = normalize_reason(value)
    return f"'{text}" if _FORMULA_PATTERN.match(text) else text


def _unescape_formula(value: str) -> str:
    return value[1:] if value.startswith("'") and _FORMULA_PATTERN.match(value) else value
