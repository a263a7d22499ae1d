"""The export pipeline: read and transform rows, select records, retokenize, validate, and write the files."""

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import polars as pl
from polars import col

from pairsift.core.trajectories.prompts import TemplateRenderError
from pairsift.core.trajectories.template_markers import TemplateMarkers
from pairsift.core.trajectories.validation import validate_pair, validate_trajectory
from pairsift.errors import UserError
from pairsift.formats.arrow.steps import get_step_fields
from pairsift.formats.exports.checksums import write_checksums
from pairsift.formats.exports.output_directory import open_json_list_writer
from pairsift.schemas.exports import ExportSummary
from pairsift.services.exports.dataset_card import write_card_files
from pairsift.services.exports.exporters.base import ManifestRecord, RecordSelector, SplitTarget
from pairsift.services.exports.manifest import build_manifest_entry, write_excluded_rows
from pairsift.services.exports.plan import ExportPlan
from pairsift.services.exports.row_reader import read_export_rows
from pairsift.services.exports.rows import ExportRow
from pairsift.services.exports.summary import ExportCounts, require_records, summarize_export
from pairsift.services.exports.transforms.retokenization import Retokenizer
from pairsift.utils.progress import ProgressCallback, throttle_progress

EXPORT_STAGE = "Exporting"


class ExportPipeline:
    """Single use: call either `count_records` or `write_files`."""

    def __init__(self, plan: ExportPlan, on_progress: ProgressCallback, retokenizer: Retokenizer | None = None) -> None:
        self._plan, self._retokenizer, self._exporter = plan, retokenizer, plan.exporter_class(plan)
        self._markers = retokenizer.markers if retokenizer else TemplateMarkers(**plan.dataset.markers)
        self._counts = ExportCounts(step_pairs_by_context=self._exporter.step_pair_counts)
        self._on_progress, self._stage = throttle_progress(on_progress), EXPORT_STAGE
        self._read_row_count = self._done_row_count = self._pending_record_count = self._taken_record_count = 0

    def count_records(self) -> ExportCounts:
        """Return the record counts and dropped rows of the export, without writing it."""
        plan, counts, self._stage = self._plan, self._counts, "Counting"
        self._exporter.prepare_selection(self._on_progress)
        if (record_count := self._exporter.build_count_expression()) is None:
            for split in plan.split_rows:
                deque(self._select_records(split), maxlen=0)
            return counts
        cause = pl.when("malformed").then(pl.lit("malformed")).otherwise(self._exporter.build_cause_expression())
        pairs = plan.table.lazy().filter(plan.causes.is_null()).select("row", cause=cause, count=record_count).collect()
        for split, rows in plan.split_rows.items():
            counts.records_by_split[split] = int(pairs["count"].filter(pairs["row"].is_in(rows.implode())).sum())
        counts.dropped_rows.update(pairs.filter(col("count") == 0).select("row", "cause").iter_rows())
        return counts

    def write_files(self, output_directory: Path) -> ExportSummary:
        self._exporter.prepare_selection(self._on_progress)
        with open_json_list_writer(output_directory / "pairs.json") as add_manifest_entry:
            for split in self._plan.split_rows:
                target = SplitTarget(output_directory, split, self._markers, self._report_progress)
                self._exporter.write_split(self._build_records(target, add_manifest_entry), target)
        summary = summarize_export(self._plan, self._counts)
        require_records(summary)
        write_excluded_rows(output_directory / "left_out.json", self._plan, self._counts.dropped_rows)
        tokens = self._retokenizer.statistics if self._retokenizer else None
        write_card_files(output_directory, self._exporter, summary, self._counts, tokens)
        write_checksums(output_directory)
        return summary

    def _build_records(self, target: SplitTarget, add_manifest_entry: Callable[[Any], None]) -> Iterator[Any]:
        plan, exporter, split = self._plan, self._exporter, target.split
        records = (
            ManifestRecord(exporter.build_record(row, selector), build_manifest_entry(plan, row, split, selector))
            for row, selector in self._select_records(split)
        )
        for record, manifest_entry in exporter.order_records(records, target):
            add_manifest_entry(manifest_entry)
            self._taken_record_count += 1
            yield record

    def _select_records(self, split: str) -> Iterator[tuple[ExportRow, RecordSelector]]:
        for row in read_export_rows(self._plan, self._plan.split_rows[split]):
            self._report_progress(self._pending_record_count)
            self._read_row_count += 1
            is_supported = self._exporter.accepts_malformed_rows or not row.stored.record.malformed
            selectors = self._exporter.select_records(row) if is_supported else "malformed"
            if isinstance(selectors, str):
                self._counts.dropped_rows[row.index] = selectors
                continue
            row = self._retokenize_and_validate(row)
            self._counts.records_by_split[split] += len(selectors)
            for side, trajectory in row.sides.items():
                tokens = get_step_fields(trajectory.drop_omitted_steps().content.steps)["response_tokens"]
                self._counts.tokens_by_side[side] += len(tokens.flatten())
            yield from ((row, selector) for selector in selectors)

    def _retokenize_and_validate(self, source: ExportRow) -> ExportRow:
        row, remedy = source, f"Exclude it with the filter -row:{source.index}, or choose another model or recipe."
        if self._retokenizer:
            try:
                row = self._retokenizer.retokenize_row(source)
            except TemplateRenderError as error:
                name = self._retokenizer.tokenizer.name
                raise UserError(f"Row {row.index} cannot be rendered for {name}: {error}. {remedy}") from error
        if (row.changes or row is not source) and not row.stored.record.malformed:
            trajectory = next(iter(row.sides.values())).trajectory
            for problem in validate_pair(row.pair) if row.is_pair else validate_trajectory(trajectory):
                if problem.is_malformed:
                    raise UserError(f"Row {row.index} is invalid after its transforms: {problem.message}. {remedy}")
        return row

    def _report_progress(self, pending_record_count: int) -> None:
        """Report written rows, which trail the read rows by up to two shards. Pending records count proportionally."""
        self._pending_record_count = pending_record_count
        record_count = max(self._counts.records_by_split.total(), 1)
        if self._stage == EXPORT_STAGE:  # a shuffle holds records back before the writer takes them
            pending_record_count += self._counts.records_by_split.total() - self._taken_record_count
        pending_row_count = pending_record_count * self._read_row_count // record_count
        self._done_row_count = max(self._done_row_count, self._read_row_count - pending_row_count)
        self._on_progress(self._stage, self._done_row_count, len(self._plan.rows))
