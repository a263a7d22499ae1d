"""The Rebuild page: the pairing form, its preview, and the form that starts a comparison."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from pairsift.core.audit.findings import format_percent
from pairsift.core.audit.shortcuts import TRAIT_LABELS, is_shortcut
from pairsift.core.filters.parser import quote_value
from pairsift.core.name_validation import find_unused_name, sanitize_name
from pairsift.errors import UserError
from pairsift.jobs import pairing
from pairsift.schemas.pairing import PairingRequest
from pairsift.services.exports.service import list_available_export_ids
from pairsift.services.pairing.plan import plan_pairing
from pairsift.store.datasets import find_dataset, list_datasets
from pairsift.store.exports import list_exports
from pairsift.store.lookups import has_task
from pairsift.store.models.datasets import Dataset
from pairsift.store.trajectories import have_common_instruction, list_models
from pairsift.store.workspace import Workspace
from pairsift.web.dependencies import CancelOnDisconnect, CurrentDataset, CurrentJobManager, CurrentWorkspace
from pairsift.web.templating import render_template
from pairsift.web.urls import build_dataset_path, create_redirect

router = APIRouter()


@router.get("/datasets/{name}/rebuild")
def show_pairing_page(request: Request, workspace: CurrentWorkspace, dataset: CurrentDataset) -> Response:
    datasets = list_datasets(workspace)
    ready_datasets = [other for other in datasets if other.state == "ready"]
    if dataset.from_pairing and dataset.state == "failed":
        form = PairingRequest(**dataset.notes["pairing"], name=str(dataset.name))
    else:
        name = find_unused_name(sanitize_name(f"{dataset.name}-pairs"), {other.name for other in datasets})
        form = PairingRequest(datasets=_suggest_sources(workspace, dataset, ready_datasets), name=name)
    export_ids = list_available_export_ids(workspace) if dataset.has_pairs else set()
    return render_template(
        request,
        "rebuild/page.html",
        dataset=dataset,
        datasets=ready_datasets,
        comparable=[other for other in ready_datasets if other.has_pairs == dataset.has_pairs],
        exports=[export for export in list_exports(workspace) if export.id in export_ids],
        form=form,
        models=_list_form_models(workspace, form),
    )


@router.get("/datasets/{name}/rebuild/preview")
def show_pairing_preview(
    request: Request,
    workspace: CurrentWorkspace,
    dataset: CurrentDataset,
    form: Annotated[PairingRequest, Query()],
    on_progress: CancelOnDisconnect,
) -> Response:
    context = {"dataset": dataset, "form": form, "models": _list_form_models(workspace, form)}
    try:
        _require_datasets(form)
        summary = plan_pairing(workspace, form.datasets, form.rules, on_progress).summary
    except UserError as error:
        return render_template(request, "rebuild/preview.html", **context, error=str(error))
    helpers = {"shortcut_labels": TRAIT_LABELS, "is_shortcut": is_shortcut, "format_percent": format_percent}
    return render_template(request, "rebuild/preview.html", **context, **helpers, error=None, summary=summary)


@router.get("/datasets/{name}/rebuild/task")
def open_unpaired_task(
    request: Request,
    workspace: CurrentWorkspace,
    dataset: CurrentDataset,
    id: str,
    source: Annotated[list[str], Query()],
) -> Response:
    """Redirect to the task's rows in the first of the datasets `source` that has it, preferably `dataset`."""
    sources = (find_dataset(workspace, name) for name in sorted(source, key=lambda name: name != dataset.name))
    target = next((other for other in sources if has_task(workspace, other, id)), dataset)
    suffix = "/pairs" if target.has_pairs else "/runs"
    return create_redirect(request, build_dataset_path(target.name, suffix, q=f"task:{quote_value(id)}"))


@router.post("/pairings")
def start_pairing(
    request: Request,
    workspace: CurrentWorkspace,
    job_manager: CurrentJobManager,
    form: Annotated[PairingRequest, Form()],
) -> Response:
    _require_datasets(form)
    job = pairing.start_pairing(workspace, job_manager, form)
    # The replaced dataset stays visible until the new one is ready, so the dataset list shows the progress.
    return create_redirect(request, "/" if form.replace else build_dataset_path(job.title, "/pairs"))


def _suggest_sources(workspace: Workspace, dataset: Dataset, ready_datasets: list[Dataset]) -> tuple[str, ...]:
    """A harness writes each model's runs separately, so add the other such datasets that have tasks of `dataset`."""
    unrendered = [other for other in ready_datasets if not other.has_pairs and not other.has_tokens]
    if all(other.id != dataset.id for other in unrendered):
        return (str(dataset.name),)
    return tuple(
        str(other.name)
        for other in unrendered
        if other.id == dataset.id or have_common_instruction(workspace, dataset, other)
    )


def _list_form_models(workspace: Workspace, form: PairingRequest) -> list[str]:
    """Include the selected models, so that they can be deselected."""
    sources = [dataset for dataset in list_datasets(workspace) if dataset.name in form.datasets]
    models = {model for source in sources for model in list_models(workspace, source)}
    return sorted({*models, *form.chosen_models, *form.rejected_models})


def _require_datasets(form: PairingRequest) -> None:
    if not form.datasets:
        raise UserError("Tick a dataset to take runs from.")
