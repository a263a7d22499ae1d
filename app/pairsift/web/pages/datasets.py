"""The Datasets page with the import form, and a dataset's settings page."""

from fastapi import APIRouter, Request, Response

from pairsift.formats.importers import list_importers
from pairsift.services.datasets import compute_removal_loss
from pairsift.services.imports.rollout_config import DEFAULT_TOKENIZER
from pairsift.services.snapshots import load_snapshot
from pairsift.store.datasets import list_datasets
from pairsift.web.dependencies import CurrentDataset, CurrentJobManager, CurrentWorkspace
from pairsift.web.templating import is_fragment_request, render_template

router = APIRouter()


@router.get("/")
def render_datasets_page(request: Request, workspace: CurrentWorkspace, job_manager: CurrentJobManager) -> Response:
    # Jobs first: a job that ends between the two reads causes one more poll instead of being missed.
    is_importing, jobs = job_manager.is_importing, job_manager.list_unresolved_imports()
    template = "datasets/table.html" if is_fragment_request(request) else "datasets/home.html"
    context = {"datasets": list_datasets(workspace), "jobs": jobs, "is_importing": is_importing, "workspace": workspace}
    return render_template(
        request, template, **context, importers=list_importers(), default_tokenizer=DEFAULT_TOKENIZER
    )


@router.get("/datasets/{name}/settings")
def render_settings_page(request: Request, workspace: CurrentWorkspace, dataset: CurrentDataset) -> Response:
    student = load_snapshot(workspace, dataset).student if dataset.has_pairs else dataset.card["tokenized_for"]
    removal_effects = compute_removal_loss(workspace, dataset).describe_effects()
    return render_template(
        request, "datasets/settings.html", dataset=dataset, student=student, removal_effects=removal_effects
    )


@router.get("/datasets/{name}/status")
def render_dataset_status(request: Request, dataset: CurrentDataset) -> Response:
    return render_template(request, "parts/status.html", dataset=dataset)
