"""The comparison of two datasets or exports. It has its own URL, so that Back returns to it."""

from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Form, Request, Response

from pairsift.core.dataset_diff import DatasetDiff, RowDigest
from pairsift.jobs import pairing
from pairsift.services.comparison import Comparison
from pairsift.store.datasets import find_ready_dataset
from pairsift.store.lookups import locate_pairs
from pairsift.store.workspace import Workspace
from pairsift.web.dependencies import CurrentJobManager, CurrentWorkspace
from pairsift.web.pagination import PageQuery, compute_page
from pairsift.web.templating import is_fragment_request, render_template
from pairsift.web.urls import add_query_string, create_redirect

router = APIRouter()

PAGE_SIZE = 50


class Difference(NamedTuple):
    old: RowDigest | None
    new: RowDigest | None
    detail: str


@router.post("/comparisons")
def start_comparison(
    request: Request,
    workspace: CurrentWorkspace,
    job_manager: CurrentJobManager,
    before: Annotated[str, Form()],
    after: Annotated[str, Form()],
    dataset: Annotated[str, Form()] = "",
) -> Response:
    job = pairing.start_comparison(workspace, job_manager, before, after)
    return create_redirect(request, add_query_string(f"/comparisons/{job.id}", dataset=dataset))


@router.get("/comparisons/{job_id}")
def show_comparison(
    request: Request,
    workspace: CurrentWorkspace,
    job_manager: CurrentJobManager,
    job_id: int,
    dataset: str = "",
    page: PageQuery = 1,
) -> Response:
    """`dataset` only selects the navigation tabs."""
    job, comparison = pairing.get_comparison_result(workspace, job_manager, job_id)
    return render_template(
        request,
        "rebuild/comparison.html" if is_fragment_request(request) else "rebuild/comparison_page.html",
        dataset=find_ready_dataset(workspace, dataset),
        job=job,
        comparison=comparison,
        **(_build_page_context(workspace, comparison, page) if comparison else {}),
    )


def _build_page_context(workspace: Workspace, comparison: Comparison, page_number: int) -> dict[str, Any]:
    differences = _list_differences(comparison.diff)
    page = compute_page(len(differences), page_number, PAGE_SIZE)
    identities = (digest.identity for old, new, _ in differences[page.span] for digest in (old, new) if digest)
    # An export has no pages, so its rows link to the same pairs in the workspace.
    return {"page": page, "differences": differences[page.span], "locations": locate_pairs(workspace, identities)}


def _list_differences(diff: DatasetDiff) -> list[Difference]:
    return [
        *(Difference(None, new, "a duplicate" if is_duplicate else "") for new, is_duplicate in diff.added),
        *(Difference(old, None, "a duplicate" if is_duplicate else "") for old, is_duplicate in diff.removed),
        *(Difference(old, new, ", ".join(parts)) for old, new, parts in diff.changed),
    ]
