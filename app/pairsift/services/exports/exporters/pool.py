"""The `pool` export format: each distinct chosen or successful trajectory, for supervised training."""

from collections.abc import Iterator

from pairsift.core.trajectories.metadata import update_metadata_others
from pairsift.core.trajectories.template_markers import encode_markers
from pairsift.services.exports.exporters.base import RecordSelector, SplitTarget, TrajectoryExporter, register_exporter
lazy from pairsift.formats.arrow.pool import build_pool_column_values, join_pool_rows
lazy from pairsift.formats.exports.trl_records import render_sft_usage
lazy from pairsift.formats.parquet.row_groups import ParquetRecord
lazy from pairsift.formats.parquet.shard_writer import ShardConfig
lazy from pairsift.services.exports.rows import ExportRow, replace_column_values
lazy from pairsift.services.exports.transforms.step_fields import get_step_features


@register_exporter
class PoolExporter(TrajectoryExporter):
    name = "pool"
    description = "Each distinct chosen or successful run, for SFT"
    card_text = """\
A row is one run, by default a distinct chosen or successful one, for supervised training. Each of its `steps` has its
own `prompt` and `response`; `image_indices` point into the row's `processed_images`."""
    sort_key = 20
    exported_sides = ("chosen",)
    outcomes = "successes"
    writes_malformed_runs = True

    def build_record(self, row: ExportRow, selector: RecordSelector) -> ParquetRecord:
        source = row.sides[selector.side or "chosen"]
        run = source.drop_omitted_steps()
        metadata_text, task_id, column_values = run.metadata_text, run.record.task_id, row.column_values
        if row.is_pair or column_values is None:
            # A pool has no `task_id` column, so the metadata must carry it: the trajectory's identity depends on it.
            if run.trajectory.metadata.task_id != run.trajectory.source_task_id:
                metadata_text = update_metadata_others(metadata_text, task_id=task_id)
            column_values = build_pool_column_values(metadata_text)
        elif source.omitted_steps:
            column_values = replace_column_values(column_values, {"metadata": metadata_text})
        text_byte_count = run.content.steps.nbytes + column_values.nbytes
        return ParquetRecord((column_values, run.content), run.content.screenshots, text_byte_count, task_id)

    def write_split(self, records: Iterator[ParquetRecord], target: SplitTarget) -> None:
        dataset = self.plan.dataset
        features = (
            {"step_fields": get_step_features(dataset)} if dataset.has_pairs else dataset.notes.get("features", {})
        )
        config = ShardConfig(join_pool_rows, metadata=encode_markers(target.markers), features=features)
        self.write_parquet(records, target, config)

    def render_card_usage(self, model: str) -> str:
        return render_sft_usage(model, self.plan.has_images)
