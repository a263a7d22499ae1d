"""Export pages: the form with its recipe and live preview, and the list of past exports."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.datastructures import UploadFile

from pairsift.core.audit.comparison import compare_signal_counts, compare_statistics
from pairsift.core.audit.statistics import compute_statistics
from pairsift.core.exports.recipes import MAX_RECIPE_LENGTH, Recipe, read_recipe
from pairsift.core.exports.step_pairs import CONTEXT_DESCRIPTIONS
from pairsift.core.filters.compiler import format_suggestion
from pairsift.errors import UserError
from pairsift.formats.exports.inventory import is_export_directory
from pairsift.schemas.exports import ExportResponse
from pairsift.services.exports import summary as summaries
from pairsift.services.exports.exporters import list_exporters
from pairsift.services.exports.pipeline import ExportPipeline
from pairsift.services.exports.plan import CHANGE_DESCRIPTIONS, ExportPlan, PairExportPlan
from pairsift.services.exports.service import (
    ExportJob,
    create_export_plan,
    find_last_render_options,
    list_available_export_ids,
)
from pairsift.services.imports.rollout_config import DEFAULT_TOKENIZER
from pairsift.services.review.blind_review import is_export_revealing
from pairsift.services.saved_filters import find_unmatched_task_ids
from pairsift.services.screenshots.scan import is_scanned
from pairsift.services.snapshots import load_snapshot
from pairsift.services.trajectories import load_table
from pairsift.store.datasets import list_datasets
from pairsift.store.exports import get_export_directory, list_exports
from pairsift.store.models.datasets import Dataset
from pairsift.store.models.saved_filters import TaskList
from pairsift.store.saved_filters import list_saved_filters
from pairsift.store.trajectories import list_models
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback
from pairsift.web import export_form
from pairsift.web.dependencies import (
    CancelOnDisconnect,
    CurrentDataset,
    CurrentJobManager,
    CurrentWorkspace,
    PairAssignment,
)
from pairsift.web.export_form import FormFields, PostedForm
from pairsift.web.templating import is_fragment_request, render_template

router = APIRouter()

# `fresh` discards the rules that the browser tab has stored.
QUERY_KEYS = (*Recipe.model_fields, "task_list", "fresh")


@router.get("/datasets/{name}/export")
def show_export_page(request: Request, workspace: CurrentWorkspace, dataset: CurrentDataset) -> Response:
    for key in sorted(request.query_params.keys() - set(QUERY_KEYS)):
        raise UserError(f"A recipe has no key {key}. {format_suggestion(key, QUERY_KEYS)}")
    fields = export_form.merge_recipe_fields(workspace, request.query_params.multi_items())
    choices: dict[str, Any] = {"exporters": list_exporters(dataset.has_pairs), "contexts": CONTEXT_DESCRIPTIONS}
    choices |= {} if dataset.has_tokens else _build_render_context(workspace, dataset)
    return render_template(request, "exports/page.html", **_build_recipe_context(workspace, dataset, fields), **choices)


@router.post("/datasets/{name}/export/rules")
def show_recipe_fields(
    request: Request, workspace: CurrentWorkspace, dataset: CurrentDataset, form: PostedForm
) -> Response:
    """Render the recipe's fields from an uploaded TOML file, or else from the merged form values."""
    if isinstance(upload := form.get("file"), UploadFile):
        fields = export_form.format_recipe_fields(read_recipe(upload.file.read(4 * MAX_RECIPE_LENGTH + 1)))
    else:
        fields = export_form.merge_recipe_fields(workspace, form.multi_items())
    return render_template(request, "exports/rules.html", **_build_recipe_context(workspace, dataset, fields))


@router.post("/datasets/{name}/export/recipe")
def download_recipe(workspace: CurrentWorkspace, dataset: CurrentDataset, form: PostedForm) -> Response:
    recipe = export_form.parse_recipe_form(form)
    load_table(workspace, dataset).compile_filter(recipe.where)
    headers = {"Content-Disposition": 'attachment; filename="recipe.toml"'}
    return Response(recipe.to_toml(), headers=headers, media_type="application/toml")


@router.post("/datasets/{name}/export/preview")
def show_export_preview(
    request: Request, assignment: PairAssignment, form: PostedForm, on_progress: CancelOnDisconnect
) -> Response:
    workspace, dataset, is_revealed = assignment.workspace, assignment.dataset, "reveal" in form
    render = partial(render_template, request, dataset=dataset, is_revealed=is_revealed)
    try:
        export_request = export_form.parse_export_form(form)
        if not is_revealed and is_export_revealing(assignment, export_request.recipe.where):
            return render("exports/blind_review.html")
        context = _build_preview_context(create_export_plan(workspace, dataset, export_request), on_progress)
    except UserError as error:
        context = {"error": str(error)}
    return render("exports/preview.html", **context)


@router.post("/datasets/{name}/export")
def start_export(
    request: Request,
    workspace: CurrentWorkspace,
    job_manager: CurrentJobManager,
    dataset: CurrentDataset,
    form: PostedForm,
) -> Response:
    job_manager.start_export(ExportJob(workspace, dataset, export_form.parse_export_form(form)))
    return show_export_list(request, workspace)


@router.get("/exports")
def show_export_list(request: Request, workspace: CurrentWorkspace) -> Response:
    exports = list_exports(workspace)
    directories = {export.id: get_export_directory(workspace, export) for export in exports}
    available_ids = list_available_export_ids(workspace)
    return render_template(
        request,
        "exports/list.html" if is_fragment_request(request) else "exports/all.html",
        exports=list(map(ExportResponse.from_export, exports)),
        directory_literals={export_id: repr(str(directory)) for export_id, directory in directories.items()},
        describe_export=summaries.describe_export,
        available_ids=available_ids,
        downloadable_ids={export_id for export_id in available_ids if is_export_directory(directories[export_id])},
    )


def _build_recipe_context(workspace: Workspace, dataset: Dataset, fields: FormFields) -> dict[str, Any]:
    if dataset.has_pairs:
        models = list(filter(None, load_snapshot(workspace, dataset).pairs["chosen_model"].unique().sort()))
    else:
        models = list_models(workspace, dataset)
    task_lists = [task_list.name for task_list in list_saved_filters(workspace, TaskList)]
    return {"dataset": dataset, "fields": fields, "models": models, "task_lists": task_lists}


def _build_render_context(workspace: Workspace, dataset: Dataset) -> dict[str, Any]:
    return {
        "render_options": find_last_render_options(workspace, dataset),
        "like_names": [other.name for other in list_datasets(workspace) if other.has_tokens and other.state == "ready"],
        "default_tokenizer": dataset.tokenizer or DEFAULT_TOKENIZER,
    }


def _build_preview_context(plan: ExportPlan, on_progress: ProgressCallback) -> dict[str, Any]:
    counts = ExportPipeline(plan, on_progress).count_records()
    summary = summaries.summarize_export(plan, counts)
    return {
        "error": None,
        "plan": plan,
        "summary": summary,
        "has_row_records": summaries.has_row_records(summary),
        "problem": summaries.find_problem(plan, summary),
        "explain_exclusion": summaries.explain_exclusion,
        "rules": plan.request.recipe.model_dump(exclude_defaults=True),
        "change_descriptions": CHANGE_DESCRIPTIONS,
        "notes": summaries.describe_export(summary),
        "is_partial": False,
        "unmatched_task_ids": [],
        "statistics": [],
    } | (_build_audit_context(plan, list(counts.dropped_rows)) if isinstance(plan, PairExportPlan) else {})


def _build_audit_context(plan: PairExportPlan, dropped_rows: list[int]) -> dict[str, Any]:
    snapshot, recipe = plan.snapshot, plan.request.recipe
    is_exported = plan.causes.is_null() & ~plan.table["row"].is_in(dropped_rows)
    before, after = compute_statistics(snapshot.pairs), compute_statistics(plan.table, is_exported)
    return {
        "unmatched_task_ids": find_unmatched_task_ids(snapshot, snapshot.resolve_recipe(recipe).evaluation_tasks),
        "statistics": compare_statistics(before, after),
        "signals": compare_signal_counts(before, after),
        "is_partial": bool(before["images"]) and not is_scanned(snapshot.dataset),
    }
