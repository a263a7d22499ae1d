"""Terminal output: lines, tables, JSON and progress bars, with control characters escaped."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from typing import Any

lazy import polars as pl
lazy from rich.cells import cell_len, set_cell_size
lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from pairsift.utils.progress import ProgressCallback
lazy from pairsift.utils.json_columns import encode_json_batches

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LOG_INTERVAL_S = 2
_JSON_BATCH_SIZE = 1000


def escape_control_characters(text: object) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: " " if match[0] in "\n\t" else ascii(match[0])[1:-1], str(text))


def print_line(line: str = "") -> None:
    print(escape_control_characters(line), flush=True)


def print_warning(line: str) -> None:
    print(escape_control_characters(line), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """`value` may contain response models and dataclasses."""
    print(json.dumps(value, allow_nan=False, default=_convert_model))


def print_json_rows(frame: pl.DataFrame) -> None:
    """Print the same text as `print_json(frame.to_dicts())`, without holding all of it in memory."""
    print("[", end="")
    for index, batch in enumerate(encode_json_batches(frame.to_struct(), _JSON_BATCH_SIZE)):
        print(", " if index else "", ", ".join(batch), sep="", end="")
    print("]")


def _convert_model(model: Any) -> object:
    return asdict(model) if is_dataclass(type(model)) else model.model_dump()


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], max_column_width: int = 60) -> None:
    """Print aligned plain text, which is fast at any row count and suits pipes."""
    table = [[escape_control_characters("" if value is None else value) for value in row] for row in (headers, *rows)]
    widths = [min(max_column_width, max(map(cell_len, column))) for column in zip(*table, strict=True)]
    for row in table if any(headers) else table[1:]:
        padded_values = (
            set_cell_size(value, width) if cell_len(value) <= width else set_cell_size(value, width - 1) + "…"
            for value, width in zip(row, widths, strict=True)
        )
        print("  ".join(padded_values).rstrip())


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Show progress on stderr: bars on a terminal, otherwise one line every `_LOG_INTERVAL_S`."""
    if not sys.stderr.isatty():
        yield _create_progress_logger()
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        tasks: dict[str, TaskID] = {}

        def on_progress(stage: str, done: int, total: int) -> None:
            if not stage:
                return
            if stage not in tasks:
                tasks[stage] = progress.add_task(escape_control_characters(stage))
            progress.update(tasks[stage], completed=done, total=total)

        yield on_progress


def _create_progress_logger() -> ProgressCallback:
    next_log_time = time.monotonic() + _LOG_INTERVAL_S

    def log_progress(stage: str, done: int, total: int) -> None:
        nonlocal next_log_time
        if stage and time.monotonic() >= next_log_time:
            next_log_time = time.monotonic() + _LOG_INTERVAL_S
            print_warning(f"{stage}: {done:,} of {total:,}")

    return log_progress
