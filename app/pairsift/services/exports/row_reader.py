"""Reading an export's rows from the store, with repairs, corrections, loop truncation, rendering and masks applied."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched

import pyarrow as pa

from pairsift.core.rollouts.rendering import PromptConfig, render_steps
from pairsift.core.runs.unrendered import extract_rollout
from pairsift.core.trajectories.corrections import apply_correction
from pairsift.core.trajectories.models import SIDES, Side
from pairsift.core.trajectories.template_markers import TemplateMarkers
from pairsift.formats.arrow.pairs import SideContent
from pairsift.formats.arrow.schema import STEP
from pairsift.formats.arrow.steps import deserialize_batch, replace_step_fields
from pairsift.services.exports.manifest import build_decision_entries
from pairsift.services.exports.plan import ExportPlan, PairExportPlan
from pairsift.services.exports.render_plan import RenderPlan
from pairsift.services.exports.rows import ExportRow, ExportTrajectory
from pairsift.services.exports.transforms.rows import transform_pair, transform_unpaired_row
from pairsift.store.pairs import StoredTrajectory, load_pairs
from pairsift.store.trajectories import load_unpaired_rows
lazy from pairsift.services.exports.exporters import Exporter

ROW_BATCH_SIZE = 64
# No count depends on the system prompt's text, so a preview can do without it.
_PREVIEW_PROMPTS = {"desktop": "desktop", "mobile": "mobile"}


def read_export_rows(plan: ExportPlan, rows: Iterable[int]) -> Iterator[ExportRow]:
    for batch in batched(rows, ROW_BATCH_SIZE, strict=False):
        for row in _read_pairs(plan, batch) if isinstance(plan, PairExportPlan) else _read_unpaired_rows(plan, batch):
            rendered = _render_row(row, plan.rendering, plan.exporter_class) if plan.rendering else row
            yield _apply_step_decisions(rendered, plan) if plan.steps.decisions else rendered


def _read_pairs(plan: PairExportPlan, rows: Sequence[int]) -> Iterator[ExportRow]:
    markers = TemplateMarkers(**plan.dataset.markers)
    for source in load_pairs(plan.workspace, plan.dataset, rows):
        pair, changes = transform_pair(plan, source)
        record, column_values = pair.record, pair.content.column_values
        sides = {
            side: _convert_trajectory(pair.get_side(side), episode_return, markers)
            for side, episode_return in zip(SIDES, (record.pos_return, record.neg_return), strict=True)
        }
        yield ExportRow(record.row, pair, changes, record.diverges_at, sides, column_values)


def _read_unpaired_rows(plan: ExportPlan, rows: Sequence[int]) -> Iterator[ExportRow]:
    markers = TemplateMarkers(**plan.dataset.markers)
    for source in load_unpaired_rows(plan.workspace, plan.dataset, rows):
        stored, changes = transform_unpaired_row(plan, source)
        record = stored.record
        side: Side = plan.table["side"][record.row]
        trajectory = _convert_trajectory(stored.trajectory, plan.table["return"][record.row], markers)
        column_values = deserialize_batch(record.cells) if record.cells else None
        yield ExportRow(record.row, stored, changes, None, {side: trajectory}, column_values)


def _convert_trajectory(
    stored: StoredTrajectory, episode_return: float | None, markers: TemplateMarkers
) -> ExportTrajectory:
    return ExportTrajectory(stored.record, episode_return, stored.content, stored.metadata_text, markers)


def _apply_step_decisions(row: ExportRow, plan: ExportPlan) -> ExportRow:
    sides, changes = {}, list(row.changes)
    for side, source in row.sides.items():
        prefix, label = (f"{side}_", {"side": side}) if row.is_pair else ("", {})
        decisions = plan.steps.get_decisions(source.record.id, len(source.content.steps))
        run = replace(source, decisions=decisions)
        if plan.table[f"{prefix}masked_steps"][row.index]:
            run = replace(run, omitted_steps=sorted({*run.omitted_steps, *decisions.masked_steps}))
            changes.append({"change": "mask", **label, "steps": decisions.masked_steps})
        if plan.table[f"{prefix}has_error"][row.index]:
            change = "correct_step" if decisions.correction else "mark_error"
            entries = build_decision_entries(plan.ledger, "error", run.record.identity)
            changes.append({"change": change, **label, "step": decisions.error_step, "decisions": entries})
            if decisions.correction and (step := decisions.error_step) is not None:
                response = apply_correction(source.trajectory, step, decisions.correction).steps[step].response
                values = {"response": [response], "response_tokens": [[]]}
                fields = {
                    name: pa.array(value, run.content.steps.type.field(name).type) for name, value in values.items()
                }
                run = replace(run, corrected_step=replace_step_fields(run.content.steps.take([step]), **fields))
        sides[side] = run
    return replace(row, sides=sides, changes=changes)


def _render_row(row: ExportRow, rendering: RenderPlan, exporter_class: type[Exporter]) -> ExportRow:
    """Render the text with Qwen3-VL's template. The pipeline then tokenizes it, for that model or another."""
    config = PromptConfig(rendering.config.system_prompts or _PREVIEW_PROMPTS, rendering.config.window)
    sides, changes = {}, list(row.changes)
    for side, source in row.sides.items():
        steps = pa.array(render_steps(extract_rollout(source.trajectory), config), STEP)
        # A screenless step gives no step pair, and does not change that of another step.
        is_written = not exporter_class.uses_context and (side in exporter_class.exported_sides or not row.is_pair)
        omitted_steps = rendering.list_omitted_steps(source.trajectory) if is_written else []
        sides[side] = replace(
            source, content=SideContent(steps, source.content.screenshots), omitted_steps=omitted_steps
        )
        if omitted_steps:
            changes.append({"change": "omit_steps", **({"side": side} if row.is_pair else {}), "steps": omitted_steps})
    return replace(row, sides=sides, changes=changes)
