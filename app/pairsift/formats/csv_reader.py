"""Reads CSV and TSV files as spreadsheets save them, detecting the delimiter."""

import csv
import io
from collections import Counter
from collections.abc import Callable
from math import inf

from pairsift.errors import UserError
from pairsift.utils.text import decode_utf8

DELIMITERS = "\t;,"
SAMPLE_LENGTH = 100_000


def read_csv_rows(data: bytes, is_header: Callable[[list[str]], bool] = lambda _: False) -> list[list[str]]:
    """Return each row's trimmed values. A blank row is [], so that row numbers match the spreadsheet's."""
    text = decode_utf8(data, "The file")
    if "\0" in text:
        raise UserError("The file is not UTF-8 text. Save it as CSV UTF-8.")
    sample = text[:SAMPLE_LENGTH]
    delimiter = max(DELIMITERS, key=lambda candidate: _score_delimiter(_parse_rows(sample, candidate), is_header))
    # Excel's delimiter directive.
    if text[:4].lower() == "sep=" and text[4:5] in tuple(DELIMITERS + "|"):
        delimiter, text = text[4], text[5:]
    rows = _parse_rows(text, delimiter)
    if _parse_rows(text + "\nend", delimiter)[-1] != ["end"]:
        raise UserError(f'Row {len(rows)} opens a quote (") that is never closed. Close it or remove it.')
    return rows


def _parse_rows(text: str, delimiter: str) -> list[list[str]]:
    rows = []
    try:
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True):
            trimmed = [value.strip() for value in row]
            rows.append(trimmed if any(trimmed) else [])
    except csv.Error as error:
        raise UserError(f"Row {len(rows) + 1} is not valid CSV: {error}. Check it for an unbalanced quote.") from error
    return rows


def _score_delimiter(rows: list[list[str]], is_header: Callable[[list[str]], bool]) -> tuple[float, int, int]:
    """Rank by earliest header, then by the most common column count. `csv.Sniffer` fails on a title row."""
    header_index = next((index for index, row in enumerate(rows) if is_header(row)), inf)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return -header_index, *max(((count, width) for width, count in widths.items()), default=(0, 0))
