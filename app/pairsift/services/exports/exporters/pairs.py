"""The `pairs` export format: entire rows in the source's layout."""

from collections.abc import Iterator

lazy import polars as pl

from pairsift.core.trajectories.template_markers import encode_markers
from pairsift.services.exports.exporters.base import Exporter, RecordSelector, SplitTarget, register_exporter
lazy from pairsift.formats.arrow.pairs import join_pair_rows
lazy from pairsift.formats.parquet.row_groups import ParquetRecord
lazy from pairsift.formats.parquet.shard_writer import ShardConfig
lazy from pairsift.services.exports.rows import ExportRow


@register_exporter
class PairsExporter(Exporter):
    name = "pairs"
    description = "Whole pairs, in the source's layout"
    card_text = """\
A row is a chosen and a rejected run of one task. `steps[:n_chosen_steps]` are the chosen run's steps and the rest the
rejected run's; `image_indices` point into the row's `processed_images`. A side's score is the **sum** of the
log-probabilities of its `response_tokens` over all its steps, each after its own `prompt`."""
    sort_key = 10
    writes_entire_pairs = True

    def build_count_expression(self) -> pl.Expr:
        return pl.repeat(1, pl.len())

    def build_record(self, row: ExportRow, selector: RecordSelector) -> ParquetRecord:
        return ParquetRecord(row.content, row.content.screenshots, row.content.text_byte_count, row.content.task_id)

    def write_split(self, records: Iterator[ParquetRecord], target: SplitTarget) -> None:
        features = self.plan.dataset.notes.get("features", {})
        config = ShardConfig(join_pair_rows, metadata=encode_markers(target.markers), features=features)
        self.write_parquet(records, target, config)

    def render_card_usage(self, model: str) -> str:
        return f"```sh\npairsift train path/of/this/dataset --model {model} --lora 16 --out adapter\n```"
