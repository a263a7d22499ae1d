"""Exporter base classes and `EXPORTERS`. This package imports lazily, because `pairsift export --help` loads it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

lazy import polars as pl

from pairsift.core.exports.step_pairs import CONTEXT_DESCRIPTIONS, STEP_PAIR_CAUSES
from pairsift.core.trajectories.models import SIDES, Side
from pairsift.core.trajectories.template_markers import TemplateMarkers
lazy from pairsift.core.exports.unpaired_selection import Outcomes
lazy from pairsift.formats.exports.dataset_card import LOAD_STATEMENT
lazy from pairsift.formats.parquet.parallel_writer import write_shards
lazy from pairsift.formats.parquet.row_groups import ParquetRecord, build_row_groups
lazy from pairsift.formats.parquet.shard_writer import ShardConfig
lazy from pairsift.services.exports.plan import ExportPlan
lazy from pairsift.services.exports.rows import ExportRow
lazy from pairsift.services.exports.step_pairs import StepPairSelector
lazy from pairsift.utils.progress import ProgressCallback

EXPORTERS: dict[str, type[Exporter]] = {}


def register_exporter[T: Exporter](exporter_class: type[T]) -> type[T]:
    if EXPORTERS.setdefault(exporter_class.name, exporter_class) is not exporter_class:
        raise ValueError(f"An exporter with name={exporter_class.name!r} is already registered.")
    return exporter_class


def list_exporters(has_pairs: bool = True) -> list[type[Exporter]]:
    """Return the formats for a dataset of pairs, which are all of them, or for one of unpaired runs."""
    exporter_classes = (exporter_class for exporter_class in EXPORTERS.values() if has_pairs or exporter_class.outcomes)
    return sorted(exporter_classes, key=lambda exporter_class: (exporter_class.sort_key, exporter_class.name))


class RecordSelector(NamedTuple):
    """The part of a row that one record contains. `side` and `step` are copied to the manifest."""

    side: Side | None = None
    step: int | None = None
    # True if the record's preferred response is the correction of `step` on `side`.
    is_correction: bool = False


class ManifestRecord(NamedTuple):
    """A result of `build_record`, with its entry in pairs.json."""

    record: Any
    manifest_entry: dict[str, Any]


class SplitTarget(NamedTuple):
    output_directory: Path
    split: str
    # The markers of the exported text, which retokenization can change.
    markers: TemplateMarkers
    # Receives the number of records that were taken but are not yet written.
    on_backlog: Callable[[int], None]


class Exporter(ABC):
    """An export format. Each instance serves one export or preview."""

    # The value of `--format`, its label in the form and in `--help`, and the card's paragraph about a record.
    name: ClassVar[str]
    description: ClassVar[str]
    card_text: ClassVar[str]
    sort_key: ClassVar[int] = 100
    # The explanation of each cause that `select_records` returns.
    causes: ClassVar[dict[str, str]] = {"repeated": "all that this format takes from it is in an earlier record"}
    # True if a record is an entire pair. Other formats never receive malformed pairs.
    writes_entire_pairs: ClassVar[bool] = False
    # False if the trainer applies its own chat template, so that `request.tokenizer` is rejected.
    writes_rendered_text: ClassVar[bool] = True
    # False if a record holds the run itself, so that runs without tokens need no system prompt.
    writes_prompts: ClassVar[bool] = True
    # The sides of a pair that records are taken from.
    exported_sides: ClassVar[tuple[Side, ...]] = SIDES
    # Which unpaired runs the format takes by default, or None if it needs pairs.
    outcomes: ClassVar[Outcomes | None] = None
    # True if `request.all` can write a malformed unpaired run.
    writes_malformed_runs: ClassVar[bool] = False
    uses_context: ClassVar[bool] = False
    # True if `build_record` handles `RecordSelector.is_correction`.
    writes_corrections: ClassVar[bool] = False
    # False omits provenance and decisions from the manifest, for formats with many records per pair.
    writes_provenance: ClassVar[bool] = True

    def __init__(self, plan: ExportPlan) -> None:
        self.plan = plan
        # The number of step pairs per context, and of "corrections" if there are any.
        has_contexts = self.uses_context and plan.dataset.has_pairs
        self.step_pair_counts: dict[str, int] = {context: 0 for context in CONTEXT_DESCRIPTIONS if has_contexts}
        self.get_screenshot_path = plan.workspace.screenshots.get_path

    @property
    def accepts_malformed_rows(self) -> bool:
        return self.writes_entire_pairs if self.plan.dataset.has_pairs else self.writes_malformed_runs

    def prepare_selection(self, on_progress: ProgressCallback) -> None:
        """Called once before any row is selected or counted, for a format that must first compare all rows."""
        return

    def select_records(self, row: ExportRow) -> list[RecordSelector] | str:
        """Return a selector for each record of `row`, or a key of `causes`. Called before retokenization."""
        return [RecordSelector()]

    def build_count_expression(self) -> pl.Expr | None:
        """Return each row's record count over `plan.included`. With None, a preview calls `select_records` instead."""
        return None

    def build_cause_expression(self) -> pl.Expr:
        """Return the key of `causes` for a row to which `build_count_expression` gives no record."""
        return pl.lit("repeated")

    @abstractmethod
    def build_record(self, row: ExportRow, selector: RecordSelector) -> Any: ...

    def order_records(self, records: Iterator[ManifestRecord], target: SplitTarget) -> Iterator[ManifestRecord]:
        """Return a split's records in the order in which they are written."""
        return records

    @abstractmethod
    def write_split(self, records: Iterator[Any], target: SplitTarget) -> None:
        """Write `records` to data/SPLIT.* or data/SPLIT-*, and verify the files."""

    def list_data_files(self, output_directory: Path, split: str) -> list[Path]:
        """Return the files that `write_split` wrote for the card's `configs`."""
        return sorted(output_directory.glob(f"data/{split}[-.]*"))

    def get_column_types(self) -> dict[str, str]:
        """Return each written column's `datasets` type, if the files have no schema."""
        return {}

    def render_extra_files(self, splits: list[str]) -> dict[str, str]:
        """Return the text of each additional file, by file name."""
        return {}

    def render_card_usage(self, model: str) -> str:
        """Return the card's code block that trains `model` on the export, or by default loads it."""
        return f"```python\nimport datasets\n\n{LOAD_STATEMENT}\n```"

    def write_parquet(self, records: Iterator[ParquetRecord], target: SplitTarget, config: ShardConfig) -> None:
        groups = build_row_groups(records, self.get_screenshot_path)
        write_shards(groups, target.output_directory / "data", target.split, config, target.on_backlog)


class TrajectoryExporter(Exporter):
    """A format that takes each distinct trajectory of `exported_sides`, and so unpaired runs too."""

    # The columns of `ExportPlan.list_trajectory_uses` in which two uses must differ to be exported both.
    distinct_columns: ClassVar[tuple[str, ...]] = ("side", "key")

    def select_records(self, row: ExportRow) -> list[RecordSelector] | str:
        sides = [side for side in row.sides if (row.index, side) in self._first_use_keys]
        return list(map(RecordSelector, sides)) or "repeated"

    def build_count_expression(self) -> pl.Expr | None:
        counts = self._first_uses.group_by("row").agg(count=pl.len())
        return pl.col("row").replace_strict(counts["row"], counts["count"], default=0, return_dtype=pl.Int64)

    @cached_property
    def _first_uses(self) -> pl.DataFrame:
        uses = self.plan.list_trajectory_uses()
        if self.plan.dataset.has_pairs:
            uses = uses.filter(pl.col("side").is_in(self.exported_sides))
        return uses.unique(self.distinct_columns, keep="first")

    @cached_property
    def _first_use_keys(self) -> set[tuple[int, Side]]:
        return set(self._first_uses.select("row", "side").iter_rows())


class StepPairExporter(Exporter):
    """A format with a record for each pair's divergence step, under `request.context`, and for each correction.

    `row.get_step_pair(selector.side)` returns a record's two trajectories.
    """

    causes = Exporter.causes | STEP_PAIR_CAUSES
    uses_context = True

    def __init__(self, plan: ExportPlan) -> None:
        super().__init__(plan)
        self._selector = StepPairSelector(plan)

    def select_records(self, row: ExportRow) -> list[RecordSelector] | str:
        selectors, cause = [], None
        for side, run in row.sides.items():
            if run.corrected_step is not None:
                selector = RecordSelector(side, run.decisions.error_step, is_correction=True)
                cause = self.find_incompatibility(row, selector) or self._selector.select_correction(run)
                selectors += [] if cause else [selector]
        if row.is_pair:
            if selectors:
                self.step_pair_counts["corrections"] = self.step_pair_counts.get("corrections", 0) + len(selectors)
            selector, cause = self._select_divergence(row)
            selectors += [] if cause else [selector]
        return selectors or cause or "no_correction"

    def _select_divergence(self, row: ExportRow) -> tuple[RecordSelector, str | None]:
        step, causes = self._selector.select_step(row)
        selector = RecordSelector(step=step)
        incompatibility = None if all(causes.values()) else self.find_incompatibility(row, selector)
        for context, cause in causes.items():
            self.step_pair_counts[context] += not (cause or incompatibility)
        return selector, causes[self.plan.request.context] or incompatibility

    def find_incompatibility(self, row: ExportRow, selector: RecordSelector) -> str | None:
        """Return a key of `causes` if the format cannot represent the step pair."""
        return None
