"""Infers the types of a CSV file's text columns, as spreadsheets of any locale format them."""

from collections.abc import Sequence

import polars as pl

from pairsift.core.fields.values import MAX_EXACT_INTEGER
from pairsift.errors import UserError

# These are null in a column of numbers or booleans.
MISSING_VALUES = ["na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "–", "—", "inf", "-inf", "#div/0!"]
SAMPLE_SIZE = 100
BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}
_ASCII_FORMS = dict(zip("０１２３４５６７８９．，％＋－−–", "0123456789.,%+---", strict=True))
_GROUP_SEPARATORS = " \u00a0\u202f'’"


def infer_column_types(columns: Sequence[pl.Series], has_semicolons: bool) -> list[pl.Series]:
    """A column that only one decimal separator fits decides the separator of the ambiguous ones, such as 1,234."""
    values = [column.set(column.str.to_lowercase().is_in(MISSING_VALUES), None) for column in columns]
    readings = [
        {mark: numbers for mark in ".," if (numbers := _parse_numbers(column, mark)) is not None} for column in values
    ]
    marks = {mark for reading in readings if len(reading) == 1 for mark in reading}
    typed_columns = []
    for original, column, reading in zip(columns, values, readings, strict=True):
        if not column.count():
            typed_columns.append(original)
        elif column.str.to_lowercase().is_in(list(BOOLEANS)).all():
            typed_columns.append(column.str.to_lowercase().replace_strict(BOOLEANS, return_dtype=pl.Boolean))
        elif reading:
            typed_columns.append(_select_reading(column, reading, marks, has_semicolons))
        else:
            typed_columns.append(original)
    return typed_columns


def _select_reading(
    column: pl.Series, reading: dict[str, pl.Series], marks: set[str], has_semicolons: bool
) -> pl.Series:
    if len(reading) == 1 or reading["."].equals(reading[","]):
        return next(iter(reading.values()))
    if len(marks) == 1:
        return reading[next(iter(marks))]
    if not (marks or has_semicolons or column.str.contains(",").any()):
        return reading["."]
    index = (reading["."] != reading[","]).arg_true()[0]
    raise UserError(
        f"The value {column[index]} of column {column.name} is ambiguous: it is {reading['.'][index]:g} or "
        f"{reading[','][index]:g}. Save the file with commas between columns, decimal points and no digit grouping."
    )


def _parse_numbers(column: pl.Series, decimal_mark: str) -> pl.Series | None:
    """Return None unless every value is a number. With a leading zero, as in 007, a value is a code."""
    # Most text columns fail this much cheaper test.
    if not column.head(SAMPLE_SIZE).str.contains(r"\d").all():
        return None
    separators = f"[{_GROUP_SEPARATORS}{'.' if decimal_mark == ',' else ','}]"
    integer = rf"(?:0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:{separators}[0-9]{{3}})+)"
    number = rf"(?:{integer}(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?"
    text = column.str.replace_many(_ASCII_FORMS).str.replace_all(r"\s?\p{Sc}\s?", "")
    # Accounting formats write a negative number as (5) or 5-.
    text = text.str.replace(r"^(?:\((.+)\)|(.+)-)$", "-${1}${2}")
    if not text.str.contains(rf"^[+-]?{number}\s?%?$").all():
        return None
    plain = text.str.replace_all(separators, "").str.replace(",", ".").str.strip_prefix("+")
    if plain.str.contains("^-?[0-9]+$").all():
        is_exact = (plain.cast(pl.Float64).abs() < MAX_EXACT_INTEGER).all()
        return plain.cast(pl.Int64) if is_exact else None
    # An exponent scales a percentage exactly, which a division does not.
    numbers = plain.str.replace("%", "e-2").cast(pl.Float64, strict=False)
    return numbers if numbers.count() == column.count() and numbers.is_finite().all() else None
