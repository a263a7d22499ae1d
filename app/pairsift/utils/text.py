"""UTF-8 decoding and formatting of counts and name lists."""

import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import islice

from pairsift.errors import UserError

MAX_LISTED_NAME_COUNT = 8


def decode_utf8(data: bytes, file_description: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{file_description} is not UTF-8 text. Save it as UTF-8.") from error


def format_count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def format_ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def format_names(names: Iterable[str], total_count: int | None = None) -> str:
    """Join the first names for an error message. With `total_count`, the other names are not consumed."""
    names = list(names) if total_count is None else list(islice(names, MAX_LISTED_NAME_COUNT))
    omitted_count = (total_count or len(names)) - MAX_LISTED_NAME_COUNT
    return ", ".join(names[:MAX_LISTED_NAME_COUNT]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def normalize_decimal(text: str) -> str:
    """Rewrite `20%` and `0,2` as `0.2`. Other text is unchanged, also the ambiguous `1,000`."""
    match = re.fullmatch(r"\s*(-?\d*\.?\d+|-?0,\d+|-?\d+,\d\d?)\s*([%％]?)\s*", text)
    if not match:
        return text
    number = match[1].replace(",", ".")
    return f"{Decimal(number) / 100:f}" if match[2] else number
