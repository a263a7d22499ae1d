"""`Dataset`: reading, auditing and exporting one dataset, and adding fields to it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import polars as pl

from pairsift.core.filters.step_fields import STEP_FLAGS
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.models import SIDES, Side
from pairsift.errors import UserError
from pairsift.python_api import frames
from pairsift.python_api.arguments import StrPath, convert_frame, load_recipe, parse_row, read_system_prompt
from pairsift.python_api.decisions import DecisionMethods
from pairsift.python_api.errors import translate_errors, warn_notices
from pairsift.python_api.judge import JudgeMethods
from pairsift.python_api.records import Pair, Run, build_pair, build_run
from pairsift.python_api.session import get_dataset_name
from pairsift.schemas.audit import AuditResponse
from pairsift.schemas.datasets import DatasetResponse
from pairsift.schemas.exports import ExportResponse, ExportSummary
from pairsift.schemas.fields import FieldImportResult
from pairsift.schemas.trajectory_audit import TrajectoryAudit
from pairsift.services.review.pair_view import build_pair_view, build_trajectory_view
from pairsift.services.screenshots.scan import ensure_scanned, is_scanned
from pairsift.services.snapshots import load_snapshot
from pairsift.services.step_filter import StepTable
from pairsift.services.steps import build_step_table
from pairsift.services.trajectories import TrajectoryTable
from pairsift.store.datasets import require_pair_layout
from pairsift.store.trajectories import load_unpaired_row
from pairsift.utils.text import format_count
lazy from pairsift.services.audit import build_audit
lazy from pairsift.services.exports.destination import resolve_output_directory
lazy from pairsift.services.exports.request import ExportRequest
lazy from pairsift.services.exports.service import ExportJob, preview_export
lazy from pairsift.services.fields.service import add_fields
lazy from pairsift.services.trajectory_audit import build_trajectory_audit


class Dataset(JudgeMethods, DecisionMethods):
    """Pairs or unpaired runs. `where` is a filter on the dataset's rows, and each call reads the current decisions."""

    def __repr__(self) -> str:
        record = self._last_record
        size = format_count(record.rows + record.runs, "pair" if record.has_pairs else "unpaired run")
        return f"<pairsift.Dataset {record.name}: {size}>"

    @property
    def name(self) -> str:
        return str(self._last_record.name)

    @property
    def has_pairs(self) -> bool:
        return self._last_record.has_pairs

    @translate_errors
    def get_info(self) -> DatasetResponse:
        """Return the dataset's source, state, sizes and skipped runs."""
        return DatasetResponse.from_dataset(self._load_record())

    @translate_errors
    def list_pairs(self, where: str = "", *, sort: str = "row") -> pl.DataFrame:
        """`sort` is a field, -field, "suspect" or "random"."""
        require_pair_layout(self._last_record)
        pairs = self._select_pairs(where, sort)
        if not is_scanned(self._last_record) and pairs["chosen_images"].sum():
            warn_notices(["`signals` and `suspicion` omit findings in screenshots until you call scan_screenshots()."])
        return frames.build_pair_frame(pairs)

    @translate_errors
    def list_runs(self, where: str = "", *, sort: str = "row") -> pl.DataFrame:
        """Return the unpaired runs that match, or else the distinct runs of the pairs that match."""
        return self._select_runs(where, sort).drop("id")

    @translate_errors
    def list_steps(self, where: str = "", *, sort: str = "row") -> pl.DataFrame:
        """`where` is a filter of steps, which can have the terms of the dataset's rows too. `sort` orders the runs."""
        runs, workspace = self._select_runs("", sort), self._session.workspace
        run_key = ["id", "side"] if self.has_pairs else ["id"]
        with self._session.show_progress() as on_progress:
            matches = StepTable(workspace, self._last_record, on_progress).find_steps(where)
            runs = runs.select(*run_key, "run_id", "task_id", "model").unique(
                run_key, keep="first", maintain_order=True
            )
            runs = runs.join(matches, on=run_key, how="semi", maintain_order="left")
            steps = build_step_table(workspace, self._last_record, runs, on_progress).drop("repeated")
        states = matches.select(*run_key, "step", "row", *STEP_FLAGS)
        return steps.join(states, on=[*run_key, "step"], maintain_order="left").select("row", pl.exclude("row", "id"))

    @translate_errors
    def get_pair(self, row: int) -> Pair:
        workspace, record, row = self._session.workspace, self._load_ready_record(), parse_row(row)
        view = build_pair_view(workspace, record, row)
        pairs = load_snapshot(workspace, record).pairs.slice(row, 1)
        chosen, rejected = (
            build_run(workspace, frames.build_side_run_frame(pairs, side).row(0, named=True), view.sides[side])
            for side in SIDES
        )
        return build_pair(frames.build_pair_frame(pairs).row(0, named=True), chosen, rejected, view)

    @translate_errors
    def get_run(self, row: int, side: Side | None = None) -> Run:
        """`side` is required in a dataset of pairs."""
        if side not in (SIDES if self.has_pairs else [None]):
            expected = (
                'pairs, so pass side="chosen" or side="rejected"' if self.has_pairs else "unpaired runs, so omit side"
            )
            raise UserError(f"{self.name} holds {expected}.")
        if side:
            pair = self.get_pair(row)
            return pair.chosen if side == "chosen" else pair.rejected
        workspace, record, row = self._session.workspace, self._load_ready_record(), parse_row(row)
        trajectory = load_unpaired_row(workspace, record, row).trajectory.parse_trajectory(record)
        runs = frames.build_unpaired_run_frame(TrajectoryTable(workspace, record).trajectories.slice(row, 1))
        view = build_trajectory_view(trajectory, CoordinateSystem(record.coordinates))
        return build_run(workspace, runs.row(0, named=True), view)

    @translate_errors
    def add_fields(self, frame: Any) -> FieldImportResult:
        """Store each column of a Polars, pandas or Arrow table as a field, matched by its `run_id` or `pair_id`."""
        result = add_fields(self._session.workspace, self._load_ready_record(), convert_frame(frame))
        if result.unmatched:
            unmatched = f"{format_count(result.unmatched_count, 'id')}, such as {result.unmatched[0]}"
            warn_notices([f"No {result.subject} matches {unmatched}. The result's `unmatched` lists them."])
        warn_notices(result.notices)
        return result

    @translate_errors
    def scan_screenshots(self) -> None:
        """Decode each screenshot once, for the signals that need them. A filter that needs them does this itself."""
        with self._session.show_progress() as on_progress:
            self._last_record = ensure_scanned(self._session.workspace, self._load_ready_record(), on_progress)

    @translate_errors
    def audit_pairs(self, *, exported: bool = False, scan: bool = True) -> AuditResponse:
        """Audit all pairs, or with `exported` those of the default export. Without `scan`, it may be `partial`."""
        require_pair_layout(self._last_record)
        if scan:
            self.scan_screenshots()
        snapshot = load_snapshot(self._session.workspace, self._load_ready_record())
        return build_audit(snapshot, "exported" if exported else "all")

    @translate_errors
    def audit_runs(self) -> TrajectoryAudit:
        """Return the success rates of unpaired runs by model, task and app, and the pairs that they can give."""
        if self.has_pairs:
            raise UserError(f"{self.name} holds pairs, not unpaired runs. Call audit_pairs().")
        return build_trajectory_audit(self._session.workspace, self._load_ready_record())

    @translate_errors
    def export_to(
        self,
        directory: StrPath,
        *,
        format: str | None = None,
        where: str = "",
        recipe: StrPath | Mapping[str, Any] | None = None,
        all: bool = False,
        tokenizer: StrPath | None = None,
        system_prompt: StrPath | None = None,
        like: str | Dataset | None = None,
        window: int | None = None,
        context: Literal["strict", "chosen"] = "strict",
        validation: float = 0,
        seed: int = 0,
        dry_run: bool = False,
    ) -> ExportSummary:
        """Write the curated dataset, and return its counts. The options are those of `pairsift export`."""
        values = {
            "format": format,
            "where": where,
            "recipe": load_recipe(recipe),
            "all": all,
            "tokenizer": tokenizer and os.fspath(tokenizer),
            "system_prompt": read_system_prompt(system_prompt),
            "like": like and get_dataset_name(like),
            "window": window,
            "context": context,
            "validation": validation,
            "seed": seed,
        }
        request = ExportRequest.model_validate({name: value for name, value in values.items() if value is not None})
        workspace, record = self._session.workspace, self._load_ready_record()
        with self._session.show_progress() as on_progress:
            if dry_run:
                resolve_output_directory(workspace, Path(directory))
                preview = preview_export(workspace, record, request, on_progress, on_progress)
                if preview.problem and preview.rows:  # all-zero counts are returned, not rejected
                    raise UserError(preview.problem)
                summary: ExportSummary = preview
            else:
                summary = ExportResponse.from_export(
                    ExportJob(workspace, record, request, Path(directory)).run(on_progress)
                )
        warn_notices(summary.notices or ())
        return summary

    def _select_pairs(self, where: str, sort: str) -> pl.DataFrame:
        snapshot = load_snapshot(self._session.workspace, self._load_record_for_filter(where))
        pairs = snapshot.pairs[snapshot.find_rows(where, sort)]
        warn_notices(snapshot.list_notices(where))
        return pairs

    def _select_runs(self, where: str, sort: str) -> pl.DataFrame:
        if self.has_pairs:
            return frames.build_paired_run_frame(self._select_pairs(where, sort))
        table = TrajectoryTable(self._session.workspace, self._load_ready_record())
        trajectories = table.find_rows(where, sort).collect()
        warn_notices(table.list_notices(where))
        return frames.build_unpaired_run_frame(trajectories)
