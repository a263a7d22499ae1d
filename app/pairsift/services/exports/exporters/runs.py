"""The `runs` export format: `runs.jsonl` with its screenshots, which needs no system prompt and no tokenizer."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

lazy import polars as pl

from pairsift.core.trajectories.coordinates import CoordinateSystem, get_model_coordinates
from pairsift.core.trajectories.metadata import update_metadata_others
from pairsift.core.trajectories.models import Screenshot
from pairsift.services.exports.exporters.base import RecordSelector, SplitTarget, TrajectoryExporter, register_exporter
lazy from pairsift.core.runs.models import Run, dump_run
lazy from pairsift.core.runs.unrendered import extract_run, get_metadata_fields
lazy from pairsift.formats.arrow.schema import POOL_SCHEMA
lazy from pairsift.formats.exports.json_lines import ColumnTypes, write_json_lines
lazy from pairsift.formats.exports.screenshots import copy_screenshot, get_image_path
lazy from pairsift.services.exports.plan import ExportPlan
lazy from pairsift.services.exports.rows import ExportRow
lazy from pairsift.services.imports.rollout_config import DEFAULT_TOKENIZER


@register_exporter
class RunsExporter(TrajectoryExporter):
    name = "runs"
    description = "Each run as runs.jsonl, without prompts or tokens"
    card_text = """\
A row is one run, with its `instruction`, `return` and `steps`, and without prompts or tokens. Failures are included,
so select by `return` before you train. A step's `screenshot` is the screen before its `actions`."""
    sort_key = 25
    causes = TrajectoryExporter.causes | {"not_runs": "a run has no task id or no instruction"}
    writes_rendered_text = writes_prompts = False
    outcomes = "any"
    distinct_columns = ("key",)

    def __init__(self, plan: ExportPlan) -> None:
        super().__init__(plan)
        self._column_types = ColumnTypes()

    def get_column_types(self) -> dict[str, str]:
        return self._column_types

    def render_card_usage(self, model: str) -> str:
        # An import moves points to the grid, and names each of several splits NAME-SPLIT.
        model = DEFAULT_TOKENIZER if get_model_coordinates(model) == CoordinateSystem.pixels else model
        dataset_name = "runs-train" if len(self.plan.split_rows) > 1 else "runs"
        return f"""\
```sh
pairsift import path/of/this/dataset --name runs
pairsift pair pairs --dataset {dataset_name}
pairsift export pairs/ --dataset pairs --system-prompt system.txt --tokenizer {model}
pairsift train pairs/ --model {model} --lora 16 --out adapter
```"""

    def select_records(self, row: ExportRow) -> list[RecordSelector] | str:
        is_complete = all(run.record.task_id and run.record.instruction for run in row.sides.values())
        return super().select_records(row) if is_complete else "not_runs"

    def build_count_expression(self) -> pl.Expr | None:
        is_missing = pl.any_horizontal(pl.col("^(task_id|(chosen_|rejected_)?instruction)$") == "")
        return None if self.plan.included.select(is_missing.any()).item() else super().build_count_expression()

    def build_record(self, row: ExportRow, selector: RecordSelector) -> Run:
        run = row.sides[selector.side or "chosen"]
        trajectory = replace(run.trajectory, task_id=run.trajectory.source_task_id)
        others: dict[str, Any] = {}
        # A pair's columns hold its returns, which its metadata may lack.
        if trajectory.metadata.episode_return is None and run.episode_return is not None:
            others["episode_return"] = run.episode_return
        if columns := _extract_extra_columns(row):
            others["fields"] = get_metadata_fields(run.metadata_text) | columns
        if others:
            trajectory = replace(trajectory, metadata_text=update_metadata_others(run.metadata_text, **others))
        return extract_run(trajectory, CoordinateSystem(self.plan.dataset.coordinates))

    def write_split(self, records: Iterator[Run], target: SplitTarget) -> None:
        def copy_image(screenshot: Screenshot) -> str:
            path = get_image_path(screenshot.key)
            copy_screenshot(self.get_screenshot_path(screenshot.key), target.output_directory / path)
            return path

        def build_json_record(run: Run) -> dict[str, Any]:
            record = dump_run(run, copy_image)
            self._column_types.add_record(record)
            return record

        (path,) = self.list_data_files(target.output_directory, target.split)
        write_json_lines(path, map(build_json_record, records))

    def list_data_files(self, output_directory: Path, split: str) -> list[Path]:
        """At the top level, because a run's screenshots must be inside the directory of its file."""
        return [output_directory / f"{'runs' if split == 'train' else split}.jsonl"]


def _extract_extra_columns(row: ExportRow) -> dict[str, Any]:
    """Return a pool's extra columns as JSON values. Bytes and NaN, which JSON lacks, become null."""
    if row.is_pair or row.column_values is None:
        return {}
    names = [name for name in row.column_values.schema.names if name not in POOL_SCHEMA.names]
    values = {name: row.column_values[name][0].as_py() for name in names}
    text = json.dumps(values, default=lambda value: None if isinstance(value, bytes) else str(value))
    return dict(json.loads(text, parse_constant=lambda _: None))
