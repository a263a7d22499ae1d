"""The `trl-kto` export format: the steps of each distinct trajectory, labelled true or false, for TRL's KTOTrainer."""

from collections.abc import Iterator
from functools import cached_property

lazy import polars as pl

from pairsift.services.exports.exporters.base import (
    ManifestRecord,
    RecordSelector,
    SplitTarget,
    TrajectoryExporter,
    register_exporter,
)
lazy from pairsift.formats.exports.shuffle import shuffle_records
lazy from pairsift.formats.exports.trl_records import (
    build_trl_record,
    create_trl_shard_config,
    get_completion,
    render_trl_usage,
)
lazy from pairsift.formats.parquet.row_groups import ParquetRecord
lazy from pairsift.services.exports.kto_steps import list_kto_steps
lazy from pairsift.services.exports.rows import ExportRow
lazy from pairsift.utils.progress import ProgressCallback


@register_exporter
class TrlKtoExporter(TrajectoryExporter):
    name = "trl-kto"
    description = "Each step, labelled good or bad, for TRL's KTOTrainer"
    card_text = """\
A row is one step of a distinct run: its `prompt`, its `completion`, and a `label` that is true for a chosen run or
an unpaired success. No step has both labels. A rejected run's steps are left out where it shares them with a chosen
run, and before its marked error. A marked error is false, and its correction true. `shared` marks steps taken before a
pair's runs part. The chat template is already applied, and the rows are shuffled, because TRL reads them in order."""
    sort_key = 40
    causes = TrajectoryExporter.causes | {"no_label": "none of its steps can be labelled without a contradiction"}
    outcomes = "labelled"
    writes_provenance = False
    writes_corrections = True

    def prepare_selection(self, on_progress: ProgressCallback) -> None:
        self._steps = list_kto_steps(self.plan, self._first_uses, on_progress)

    def select_records(self, row: ExportRow) -> list[RecordSelector] | str:
        start, end = self._steps["row"].search_sorted(pl.Series([row.index, row.index + 1]), side="left")
        selectors = [RecordSelector(*values) for values in self._steps[start:end].drop("row").iter_rows()]
        return selectors or ("no_label" if row.index in self._first_use_rows else "repeated")

    def build_count_expression(self) -> pl.Expr:
        counts = self._steps.group_by("row").len()
        return pl.col("row").replace_strict(counts["row"], counts["len"], default=0, return_dtype=pl.Int64)

    def build_cause_expression(self) -> pl.Expr:
        has_first_use = pl.col("row").is_in(self._first_uses["row"].implode())
        return pl.when(has_first_use).then(pl.lit("no_label")).otherwise(pl.lit("repeated"))

    @cached_property
    def _first_use_rows(self) -> set[int]:
        return set(self._first_uses["row"])

    def build_record(self, row: ExportRow, selector: RecordSelector) -> ParquetRecord:
        run, step = row.sides[selector.side or "chosen"], selector.step or 0
        trajectory = run.corrected_trajectory if selector.is_correction else run.trajectory
        is_error = step == run.decisions.error_step
        is_shared = row.is_pair and (row.divergence_step is None or step < row.divergence_step)
        values = {
            "completion": get_completion(trajectory, step, self.plan.has_images),
            "label": selector.is_correction if is_error else selector.side == "chosen",
            "task_id": trajectory.task_id,
            "step": step,
            "shared": is_shared and not is_error,
        }
        return build_trl_record(trajectory, step, values)

    def order_records(self, records: Iterator[ManifestRecord], target: SplitTarget) -> Iterator[ManifestRecord]:
        def get_label(item: ManifestRecord) -> bool:
            values, _ = item.record.content
            return bool(values["label"])

        return shuffle_records(records, get_label, self.plan.request.seed, target.output_directory)

    def write_split(self, records: Iterator[ParquetRecord], target: SplitTarget) -> None:
        self.write_parquet(records, target, create_trl_shard_config(self.plan.has_images))

    def render_card_usage(self, model: str) -> str:
        return render_trl_usage("KTO", model)
