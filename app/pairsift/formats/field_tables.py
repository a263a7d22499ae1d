"""Reads a table of fields from CSV, JSON Lines or parquet."""

import io
import json
import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from pairsift.core.fields.values import ID_COLUMNS, MAX_FIELD_COUNT, build_series, flatten_object, normalize_field_name
from pairsift.errors import UserError
from pairsift.formats.csv_reader import read_csv_rows
from pairsift.formats.number_parsing import infer_column_types
from pairsift.utils.text import decode_utf8

MAX_TABLE_BYTES = 128 << 20
MISSING_ID_MESSAGE = (
    "The table has no run_id or pair_id column. Add one with the `identity` of `pairsift runs --json` or "
    "`pairsift list --json`."
)
# An object or an array of them, or an object on the second line, so that the first gets a JSON error.
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{|.*\n\{"\w')
# These are text even if they look like numbers.
_TEXT_COLUMNS = (*ID_COLUMNS, "task_id")


def read_field_table(data: bytes) -> pl.DataFrame:
    """Detect the format from `data`. Column names are normalized."""
    if len(data) > MAX_TABLE_BYTES:
        raise UserError(f"The table is larger than {MAX_TABLE_BYTES >> 20} MB. Split it, or drop its largest columns.")
    if data.startswith(b"PAR1"):
        try:
            return normalize_columns(pl.read_parquet(io.BytesIO(data)))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise UserError(f"The parquet file cannot be read ({error}). Write it again.") from error
    text = decode_utf8(data, "The table")
    if not text.strip():
        raise UserError("The table is empty. Check that it is the right file.")
    return _read_json(text) if _JSON_START.match(text) else _read_csv(data, text)


def normalize_columns(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.rename(dict(zip(frame.columns, _normalize_names(frame.columns), strict=True)))


def _normalize_names(headings: Sequence[str]) -> list[str]:
    if len(headings) > MAX_FIELD_COUNT + 1:
        raise UserError(f"The table has more than {MAX_FIELD_COUNT} fields ({len(headings) - 1}). Drop some columns.")
    names = list(map(_normalize_heading, headings))
    for heading, name in zip(headings, names, strict=True):
        if not name:
            raise UserError(f"The column name {heading!r} has no letter or digit. Rename it.")
    for name, count in Counter(names).items():
        if count > 1:
            raise UserError(f"{count} columns have the name {name}, ignoring case and punctuation. Rename one.")
    return names


def _normalize_heading(heading: str) -> str:
    name = normalize_field_name(heading)
    return {"runid": "run_id", "pairid": "pair_id"}.get(name, name)


def _read_json(text: str) -> pl.DataFrame:
    is_array = text.lstrip().startswith("[")
    records = []
    for number, line in enumerate([text] if is_array else re.split("\r\n?|\n", text), 1):
        if not line.strip():
            continue
        location = "The file" if is_array else f"Line {number}"
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{location} is not valid JSON ({error}). Write one object per line.") from error
        for record in value if is_array else [value]:
            if not isinstance(record, dict):
                raise UserError(f"{location} has a value that is not a JSON object. Write one object per line.")
            records.append(dict(flatten_object(record)))
    keys = list(dict.fromkeys(key for record in records for key in record))
    table = pl.DataFrame(
        build_series([record.get(key) for record in records]).alias(name)
        for key, name in zip(keys, _normalize_names(keys), strict=True)
    )
    return _infer_types(table, has_semicolons=False)


def _is_header(row: list[str]) -> bool:
    return len(row) > 1 and any(len(value) < 20 and _normalize_heading(value) in ID_COLUMNS for value in row)


def _read_csv(data: bytes, text: str) -> pl.DataFrame:
    rows = read_csv_rows(data, _is_header)
    header_index = next((index for index, row in enumerate(rows) if _is_header(row)), None)
    if header_index is None:
        raise UserError(MISSING_ID_MESSAGE)
    header = rows[header_index]
    indices = [index for index, heading in enumerate(header) if heading]
    # pandas writes its index as a first column without a heading.
    allowed_indices = {0, *indices}
    body = []
    for number, row in enumerate(rows[header_index + 1 :], header_index + 2):
        if not row or row == header:
            continue
        if len(row) > len(header) or len(indices) < len(header):
            for index, value in enumerate(row):
                if value and index not in allowed_indices:
                    raise UserError(
                        f"Row {number} has the value {value[:40]!r} in column {index + 1}, which has no heading. "
                        "Name the column, or quote values that contain the separator."
                    )
        body.append(row + [""] * (len(header) - len(row)))
    names = _normalize_names([header[index] for index in indices])
    table = pl.DataFrame(
        pl.Series(name, [row[index] or None for row in body], pl.String)
        for name, index in zip(names, indices, strict=True)
    )
    # A row of units or totals must not turn numbers into text. It keeps its id, and is reported as skipped.
    id_column = pl.col(next(name for name in names if name in ID_COLUMNS))
    is_data = ~id_column.str.to_lowercase().is_in(["total", "totals"])
    table = table.with_columns(pl.when(is_data).then(pl.exclude(*ID_COLUMNS)))
    return _infer_types(table, has_semicolons=text.count(";") > len(body))


def _infer_types(table: pl.DataFrame, has_semicolons: bool) -> pl.DataFrame:
    columns = [column for column in table if column.dtype == pl.String and column.name not in _TEXT_COLUMNS]
    return table.with_columns(infer_column_types(columns, has_semicolons))
