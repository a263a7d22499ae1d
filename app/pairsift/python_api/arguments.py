"""Parsing and validating the arguments of the public methods."""

import operator
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from pairsift.core.exports.recipes import Recipe, read_recipe, validate_recipe
from pairsift.errors import UserError
from pairsift.utils.text import decode_utf8

type StrPath = str | os.PathLike[str]


def read_system_prompt(system_prompt: StrPath | None) -> str | None:
    """A `str` is the text, and a `Path` is its file."""
    if isinstance(system_prompt, os.PathLike):
        return decode_utf8(Path(system_prompt).expanduser().read_bytes(), str(system_prompt))
    # Otherwise a file's name would be written into every training prompt.
    if system_prompt and (len(system_prompt.split()) == 1 or os.path.isfile(system_prompt)):  # noqa: PTH113
        raise UserError(
            f"system_prompt={system_prompt!r} looks like a file name, but a str is the prompt's text. "
            f"Pass Path({system_prompt!r})."
        )
    return system_prompt


def load_recipe(recipe: StrPath | Mapping[str, Any] | None) -> Recipe:
    if recipe is None or isinstance(recipe, Mapping):
        return validate_recipe(recipe or {})
    return read_recipe(Path(recipe).expanduser().read_bytes())


def convert_frame(frame: Any) -> pl.DataFrame:
    try:
        return pl.DataFrame(frame, infer_schema_length=None)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise UserError(f"frame is not a table with one type for each column: {error}") from None


def parse_row(row: Any) -> int:
    """Accepts NumPy's integers. Rejects booleans, since the values of a mask would select rows 0 and 1."""
    if isinstance(row, bool) or not hasattr(row, "__index__"):
        raise UserError(f'A row must be an integer, as in frame["row"], not {type(row).__name__}.')
    return operator.index(row)


def parse_rows(rows: object) -> list[int]:
    if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
        raise UserError(f"rows={rows!r} is not a list of integers. Pass rows=[7], or a filter as where=.")
    return list(map(parse_row, rows))


def parse_run_ids(run_ids: object) -> list[str]:
    if isinstance(run_ids, str) or not isinstance(run_ids, Iterable):
        raise UserError(f'run_ids={run_ids!r} is not a list of strings. Pass a list, or frame["run_id"].')
    return [str(run_id).strip().lower() for run_id in run_ids]


def require_known_keywords(keywords: Iterable[str], arguments_type: type) -> None:
    """`Unpack` is checked only by type checkers, and a misspelled option must not be ignored."""
    names = list(arguments_type.__annotations__)
    for keyword in keywords:
        if keyword not in names:
            raise UserError(f"There is no option {keyword}. Choose from {', '.join(names)}.")
