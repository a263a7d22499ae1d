"""Export use cases: preview, start, cancel and delete an export."""

import shutil
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pairsift.core.exports.recipes import Recipe
from pairsift.core.trajectories.template_markers import TemplateMarkers
from pairsift.errors import ConflictError, UserError
from pairsift.formats.arrow.steps import decode_strings, get_step_fields
from pairsift.formats.exports.inventory import is_export_directory, list_export_files
from pairsift.formats.exports.output_directory import delete_staging_directory, stage_output_directory
from pairsift.formats.tokenization.model_paths import resolve_model_directory
from pairsift.formats.tokenization.tokenizers import load_tokenizer
from pairsift.schemas.exports import ExportPreview
from pairsift.services.exports.destination import get_recorded_size, resolve_output_directory
from pairsift.services.exports.pipeline import EXPORT_STAGE, ExportPipeline
from pairsift.services.exports.plan import ExportPlan, PairExportPlan, plan_export
from pairsift.services.exports.render_plan import MISSING_PROMPT_MESSAGE
from pairsift.services.exports.request import ExportRequest
from pairsift.services.exports.summary import find_problem, summarize_export
from pairsift.services.exports.transforms.retokenization import Retokenizer
from pairsift.services.exports.unpaired_plan import plan_unpaired_export
from pairsift.services.screenshots.scan import ensure_scanned
from pairsift.services.snapshots import load_snapshot
from pairsift.services.trajectories import TrajectoryTable
from pairsift.store import exports
from pairsift.store.datasets import require_dataset_record, require_ready_dataset
from pairsift.store.models.datasets import Dataset
from pairsift.store.models.exports import Export
from pairsift.store.pairs import load_trajectories
from pairsift.store.workspace import Workspace
from pairsift.utils.error_messages import format_error
from pairsift.utils.processes import TaskRunner, run_in_process
from pairsift.utils.progress import ProgressCallback, ignore_progress

# The number of rows from which the data's tool call syntax is detected.
SAMPLE_ROW_COUNT = 8


class CancelledError(UserError):
    pass


def create_export_plan(workspace: Workspace, dataset: Dataset, request: ExportRequest) -> ExportPlan:
    if dataset.has_pairs:
        return plan_export(load_snapshot(workspace, dataset), request)
    return plan_unpaired_export(TrajectoryTable(workspace, dataset), request)


def preview_export(
    workspace: Workspace,
    dataset: Dataset,
    request: ExportRequest,
    on_progress: ProgressCallback,
    on_scan_progress: ProgressCallback = ignore_progress,
) -> ExportPreview:
    """Return the exact summary of the export without writing it. `on_scan_progress` runs on another thread."""
    plan = _replan_after_scan(create_export_plan(workspace, dataset, request), on_scan_progress)
    summary = summarize_export(plan, ExportPipeline(plan, on_progress).count_records())
    return ExportPreview(**dict(summary), problem=find_problem(plan, summary))


class ExportJob:
    """The constructor validates `request`, snapshots the decisions and inserts the record. `run` writes the files."""

    def __init__(
        self, workspace: Workspace, dataset: Dataset, request: ExportRequest, output_directory: Path | None = None
    ):
        directory_text = str(resolve_output_directory(workspace, output_directory)) if output_directory else None
        self._workspace = workspace
        self._plan = plan = create_export_plan(workspace, require_ready_dataset(dataset), request)
        if plan.lacks_system_prompt:
            raise UserError(MISSING_PROMPT_MESSAGE)
        if not plan.is_waiting_for_scan:
            _require_rows(plan)
        self._retokenizer = _create_retokenizer(plan)
        delete_orphaned_staging(workspace)
        summary = summarize_export(plan).model_dump()
        summary |= {"all": request.all, "where": request.where, "recipe": request.recipe.to_toml(), "tokens": None}
        summary |= {"render_options": _dump_render_options(request)} if plan.rendering else {}
        self.export = Export(
            dataset_id=dataset.id,
            dataset=dataset.name or "",
            folder=directory_text,
            rows=len(plan.rows),
            summary=summary,
        )
        self._exit_stack = ExitStack()
        self._exit_stack.enter_context(exports.register_export(workspace, self.export))

    def run(self, on_progress: ProgressCallback = ignore_progress, task_runner: TaskRunner = run_in_process) -> Export:
        with self._exit_stack:
            try:
                return self._write_directory(partial(self._report_progress, on_progress), task_runner)
            except BaseException as error:
                state = "cancelled" if isinstance(error, CancelledError | KeyboardInterrupt) else "failed"
                # The update fails too on a full disk. `get_export` then reports the export as interrupted.
                with suppress(Exception):
                    self._update_record(state=state, error=format_error(error))
                raise

    def _write_directory(self, on_progress: ProgressCallback, task_runner: TaskRunner) -> Export:
        directory = exports.get_export_directory(self._workspace, self.export)
        recorded_size = get_recorded_size(self._workspace, directory)
        try:
            with stage_output_directory(directory, self.export.id, recorded_size) as staging:
                summary = task_runner(partial(_write_export, self._plan, self._retokenizer, staging), on_progress)
        except (UserError, OSError) as error:
            # Removing the dataset deletes its screenshots: report the removal instead of the missing files.
            if not isinstance(error, CancelledError):
                with self._workspace.open_read_session() as session:
                    require_dataset_record(session, self._plan.dataset)
            raise
        size, row_count = sum(path.stat().st_size for path in list_export_files(directory)), summary["rows"]
        summary = self.export.summary | summary
        return self._update_record(state="done", size=size, rows=row_count, rows_done=row_count, summary=summary)

    def _report_progress(self, on_progress: ProgressCallback, stage: str, done: int, total: int) -> None:
        on_progress(stage, done, total)
        if self._update_record(**{"rows_done": done, "rows": total} if stage == EXPORT_STAGE else {}).cancel_requested:
            raise CancelledError("The export was cancelled.")

    def _update_record(self, **values: Any) -> Export:
        self.export = exports.update_export(self._workspace, self.export.id, **values)
        return self.export


def _write_export(
    plan: ExportPlan, retokenizer: Retokenizer | None, output_directory: Path, on_progress: ProgressCallback
) -> dict[str, Any]:
    """Return the values for `Export.summary`. The server runs this in a subprocess."""
    plan = _replan_after_scan(plan, on_progress)
    _require_rows(plan)
    summary = ExportPipeline(plan, on_progress, retokenizer).write_files(output_directory)
    on_progress(EXPORT_STAGE, len(plan.rows), len(plan.rows))
    return summary.model_dump() | {"tokens": retokenizer.statistics.model_dump() if retokenizer else None}


def _replan_after_scan(plan: ExportPlan, on_progress: ProgressCallback) -> ExportPlan:
    """Finish the screenshot scan if the filters depend on it, and plan again under the same decisions."""
    if not plan.is_waiting_for_scan:
        return plan
    workspace = plan.workspace
    dataset = ensure_scanned(workspace, plan.dataset, on_progress)
    return plan_export(load_snapshot(workspace, dataset, plan.ledger), plan.request)


def _require_rows(plan: ExportPlan) -> None:
    if not len(plan.rows):
        causes = ", ".join(f"{count} {cause}" for cause, count in plan.count_exclusions().items())
        raise UserError(f"No {plan.unit} would go into the export ({causes}). Relax the filter, recipe or decisions.")


def _create_retokenizer(plan: ExportPlan) -> Retokenizer | None:
    exporter_class, dataset = plan.exporter_class, plan.dataset
    if plan.request.tokenizer and not exporter_class.writes_rendered_text:
        raise UserError(f"Format {exporter_class.name} contains unrendered messages. Export it without a tokenizer.")
    tokenizer = plan.rendering.tokenizer if plan.rendering else plan.request.tokenizer
    if not (tokenizer and exporter_class.writes_rendered_text):
        return None
    # The included rows are unknown, so the model must suit all of them.
    if isinstance(plan, PairExportPlan) and plan.is_waiting_for_scan:
        plan = plan_export(plan.snapshot, plan.request.model_copy(update={"where": "", "recipe": Recipe()}))
    ids = plan.included[f"{plan.side_prefixes[0]}id"].gather_every(len(plan.rows) // SAMPLE_ROW_COUNT + 1)
    sample = [stored.content.steps for stored in load_trajectories(plan.workspace, dataset, ids.to_list()).values()]
    responses = [text or "" for steps in sample for text in decode_strings(get_step_fields(steps)["response"])]
    markers = TemplateMarkers(**dataset.markers)
    return Retokenizer(load_tokenizer(tokenizer), markers, dataset.coordinates, plan.has_images, responses)


def _dump_render_options(request: ExportRequest) -> dict[str, Any]:
    """A tokenizer's directory becomes absolute, because the server may have another working directory."""
    directory = resolve_model_directory(request.tokenizer, "tokenizer") if request.tokenizer else None
    tokenizer = str(directory) if directory else request.tokenizer
    return request.model_dump(include={"system_prompt", "like", "window"}) | {"tokenizer": tokenizer}


def find_last_render_options(workspace: Workspace, dataset: Dataset) -> dict[str, Any]:
    """Return the options with which `dataset` was last rendered. Another dataset's export gives only its tokenizer."""
    rendered = [export for export in exports.list_exports(workspace) if "render_options" in export.summary]
    own_options = (export.summary["render_options"] for export in rendered if export.dataset == dataset.name)
    default = {"tokenizer": rendered[0].summary["render_options"]["tokenizer"]} if rendered else {}
    return next(own_options, default)


def cancel_export(workspace: Workspace, export_id: int) -> Export:
    export = exports.get_export(workspace, export_id)
    return exports.update_export(workspace, export_id, cancel_requested=True) if export.state == "running" else export


def delete_export(workspace: Workspace, export_id: int) -> None:
    """Delete the record, and the output directory if the workspace manages it."""
    export = exports.get_export(workspace, export_id)
    if export.state == "running":
        raise ConflictError(f"Export {export_id} is still running. Cancel it first.")
    directory = exports.get_export_directory(workspace, export)
    exports.update_export(workspace, export_id, state="failed", error="Its deletion was interrupted.")
    delete_staging_directory(directory, export_id)
    if export.folder is None and directory.exists():
        shutil.rmtree(directory)
    exports.delete_export_record(workspace, export_id)


def list_available_export_ids(workspace: Workspace) -> set[int]:
    """Return the finished exports whose directory still has their card, and was not replaced by a later export."""
    finished = [export for export in reversed(exports.list_exports(workspace)) if export.state == "done"]
    latest_ids = {exports.get_export_directory(workspace, export): export.id for export in finished}
    return {export_id for directory, export_id in latest_ids.items() if (directory / "README.md").exists()}


def get_finished_directory(workspace: Workspace, export: Export) -> Path:
    if export.state != "done":
        raise ConflictError(f"Export {export.id} is {export.state}, so it has no output directory to read.")
    directory = exports.get_export_directory(workspace, export)
    if export.id not in list_available_export_ids(workspace) or not is_export_directory(directory):
        raise ConflictError(f"The output directory of export {export.id} was moved or changed. Export again.")
    return directory


def delete_orphaned_staging(workspace: Workspace) -> None:
    """Delete the staging directories of killed exports."""
    for export in exports.list_exports(workspace):
        if export.state == "failed":
            delete_staging_directory(exports.get_export_directory(workspace, export), export.id)
