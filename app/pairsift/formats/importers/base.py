"""The `Importer` base classes and the `register_importer` decorator.

Help texts and every import load all importer modules, so these use `lazy import` for everything but this module.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, islice
from pathlib import Path
from typing import Any

lazy import pyarrow as pa

lazy from pairsift.core.rollouts.tool_calls import RolloutParseError
lazy from pairsift.core.rollouts.transcripts import Rollout
lazy from pairsift.core.runs.conversion import convert_run
lazy from pairsift.core.runs.models import Run
lazy from pairsift.core.trajectories.metadata import parse_metadata
lazy from pairsift.core.trajectories.models import Screenshot
lazy from pairsift.core.trajectories.template_markers import TemplateMarkers
lazy from pairsift.core.trajectories.validation import ValidationProblem, validate_pairing_metadata
lazy from pairsift.formats.images import ImageReader
lazy from pairsift.formats.sources.batch_reader import read_text_batches
lazy from pairsift.formats.sources.split import Split

# Each conversion to Arrow has a fixed cost of about a millisecond.
RUN_BATCH_SIZE = 16


@dataclass(frozen=True)
class SkippedRow:
    """A row that an importer cannot read. It is reported, and the import continues."""

    origin: str
    reason: str


# `dataclass` resolves a lazy import in an annotation, even a quoted one, but not in a type alias.
type LazyRun = Run


@dataclass(frozen=True)
class SourceRun:
    """A run, and its file or directory relative to the source."""

    origin: str
    run: LazyRun


class Importer[Row](ABC):
    """Recognizes, reads and validates one source layout.

    `Row` is `SourcePair` if `has_pairs`, `Rollout` if `needs_rendering`, and otherwise `PoolRow`.
    """

    name: str
    description: str
    has_pairs = False
    needs_rendering = False
    # Whether it reads `SourceOptions.tasks`, and `SourceOptions.coordinates`.
    accepts_tasks = accepts_coordinates = False
    # The keys of `CHECK_DESCRIPTIONS` that apply.
    checks: Sequence[str]
    # Glob patterns of the files to download from the Hub, besides parquet, Arrow and JSON files.
    download_patterns: Sequence[str] = ()

    @abstractmethod
    def find_splits(self, path: Path) -> list[Split]:
        """Return the splits of the file or directory `path`, or [] if it has another layout."""

    @abstractmethod
    def read_row_batches(self, split: Split, images: ImageReader) -> Generator[Sequence[Row | SkippedRow]]:
        """Yield the rows, passing each screenshot through `images`. The first batch determines the coordinates."""

    @abstractmethod
    def validate_row(self, row: Row) -> list[ValidationProblem]: ...


class TableImporter[Row](Importer[Row]):
    """A layout of parquet or `save_to_disk` shards with `steps` and `processed_images`, recognized by its columns."""

    checks: Sequence[str] = (
        *("placeholders", "prompt_end", "response_end", "image_gap", "image_index", "metadata"),
        *("image", "fields", "size", "no_tokens", "tokens"),
    )

    @property
    @abstractmethod
    def schema(self) -> pa.Schema:
        """The required columns, with the types that shards are cast to."""

    @abstractmethod
    def matches_columns(self, names: set[str]) -> bool:
        """Should accept an incomplete set, so that the error names the missing columns."""

    @abstractmethod
    def parse_rows(
        self, batch: pa.RecordBatch, screenshots: Sequence[Screenshot | None], markers: TemplateMarkers
    ) -> Iterable[Row]: ...

    def find_splits(self, path: Path) -> list[Split]:
        """Shards are discovered once for all table importers, if no other importer claims `path`."""
        return []

    def read_row_batches(self, split: Split, images: ImageReader) -> Generator[Sequence[Row]]:
        for batch, screenshots, markers in read_text_batches(split, images):
            yield list(self.parse_rows(batch, screenshots, markers))


class RolloutImporter(Importer["Rollout"]):
    """A layout without rendered prompts. Its coordinates are converted to the grid."""

    needs_rendering = True
    checks: Sequence[str] = ("rollout", "metadata", "pairable")

    def validate_row(self, row: Rollout) -> list[ValidationProblem]:
        metadata = parse_metadata(row.metadata_text)
        if not metadata.is_valid:
            return [ValidationProblem("metadata", f"{row.origin}: metadata is not a JSON object")]
        problems = validate_pairing_metadata(row.task_id, metadata)
        return [replace(problem, message=f"{row.origin}: {problem.message}") for problem in problems]


class RunImporter(RolloutImporter):
    """The output of a harness. A subclass implements `find_splits` and `read_runs`."""

    checks = ("rollout", "pairable")

    @abstractmethod
    def read_runs(self, split: Split, images: ImageReader) -> Iterator[SourceRun | SkippedRow]:
        """Yield the runs one at a time, loading each screenshot with `load_screenshot`."""

    def read_row_batches(self, split: Split, images: ImageReader) -> Generator[Sequence[Rollout | SkippedRow]]:
        """The first batch has one run, so that a page can show it early."""
        rows = (_convert_source_run(row, split.options.model) for row in self.read_runs(split, images))
        yield from batched(islice(rows, 1), 1, strict=False)
        yield from batched(rows, RUN_BATCH_SIZE, strict=False)


def _convert_source_run(row: SourceRun | SkippedRow, model: str | None) -> Rollout | SkippedRow:
    if isinstance(row, SkippedRow):
        return row
    try:
        return convert_run(row.run.model_copy(update={"model": model}) if model else row.run, row.origin)
    except RolloutParseError as error:
        return SkippedRow(row.origin, str(error))


IMPORTERS: dict[str, Importer[Any]] = {}


def register_importer[ImporterClass: type[Importer[Any]]](importer_class: ImporterClass) -> ImporterClass:
    """Add an instance to `IMPORTERS`. Worker processes unpickle it, so its module must be importable."""
    if importer_class.name in IMPORTERS:
        raise ValueError(f"An importer named {importer_class.name!r} is already registered.")
    IMPORTERS[importer_class.name] = importer_class()
    return importer_class
