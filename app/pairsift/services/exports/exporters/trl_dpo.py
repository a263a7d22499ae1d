"""The `trl-dpo` export format: each pair's divergence step, for TRL's DPOTrainer."""

from collections.abc import Iterator

from pairsift.services.exports.exporters.base import RecordSelector, SplitTarget, StepPairExporter, register_exporter
lazy from pairsift.formats.exports.trl_records import (
    build_trl_record,
    create_trl_shard_config,
    get_completion,
    render_trl_usage,
)
lazy from pairsift.formats.parquet.row_groups import ParquetRecord
lazy from pairsift.services.exports.rows import ExportRow


@register_exporter
class TrlDpoExporter(StepPairExporter):
    name = "trl-dpo"
    description = "The step where the sides part, for TRL's DPOTrainer"
    card_text = """\
A row is the step at which a pair's two runs part, or a step that a curator corrected: one `prompt`, and a `chosen`
and a `rejected` response. The chat template is already applied.
Without `max_length=None`, TRL truncates the prompts."""
    sort_key = 30
    outcomes = "corrections"
    writes_corrections = True

    def build_record(self, row: ExportRow, selector: RecordSelector) -> ParquetRecord:
        sides, step = row.get_step_pair(selector.side), selector.step or 0
        chosen, rejected = (get_completion(side, step, self.plan.has_images) for side in sides)
        values = {"chosen": chosen, "rejected": rejected, "task_id": sides[0].task_id, "step": step}
        return build_trl_record(sides[0], step, values)

    def write_split(self, records: Iterator[ParquetRecord], target: SplitTarget) -> None:
        self.write_parquet(records, target, create_trl_shard_config(self.plan.has_images))

    def render_card_usage(self, model: str) -> str:
        return render_trl_usage("DPO", model)
