"""The step list page, and its dialog for bulk masks."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from pairsift.core.filters.parser import split_conjuncts
from pairsift.core.filters.step_facets import count_step_facets
from pairsift.errors import UserError
from pairsift.services.decisions.step_masks import preview_step_masks
from pairsift.services.review.assignment import QueueAssignment
from pairsift.services.review.blind_review import require_visible_matches
from pairsift.services.review.pair_view import load_trajectory_views
from pairsift.services.step_filter import StepTable, has_scanned_effects
from pairsift.web.dependencies import PairAssignment
from pairsift.web.pagination import PageQuery, compute_page
from pairsift.web.templating import is_fragment_request, render_template

router = APIRouter()

PAGE_SIZE = 50


@router.get("/datasets/{name}/steps")
def show_step_list(request: Request, assignment: PairAssignment, q: str = "", page: PageQuery = 1) -> Response:
    context: dict[str, Any] = {"dataset": assignment.dataset, "q": q, "sort": "", "error_message": ""}
    template = "steps/results.html" if is_fragment_request(request) else "steps/list.html"
    try:
        return render_template(request, template, **context, **_build_results_context(assignment, q, page))
    except UserError as error:
        if is_fragment_request(request):
            raise
        return render_template(request, template, 400, **context | {"error_message": str(error)})


@router.get("/datasets/{name}/steps/bulk")
def show_mask_form(
    request: Request, assignment: PairAssignment, action: Literal["mask", "unmask"], q: str = ""
) -> Response:
    workspace, dataset = assignment.workspace, assignment.dataset
    require_visible_matches(assignment, q, is_step_filter=True)
    preview = preview_step_masks(workspace, dataset, assignment.curator, q, clear=action == "unmask")
    return render_template(request, "steps/bulk.html", dataset=dataset, action=action, q=q, preview=preview)


def _build_results_context(assignment: QueueAssignment, q: str, page: int) -> dict[str, Any]:
    workspace, dataset = assignment.workspace, assignment.dataset
    steps = StepTable(workspace, dataset, assignment=assignment).find_steps(
        q, with_effects=has_scanned_effects(dataset)
    )
    pagination = compute_page(len(steps), page, PAGE_SIZE)
    records = steps[pagination.span].to_dicts()
    views = load_trajectory_views(workspace, dataset, [record["id"] for record in records])
    return {
        "match_count": len(steps),
        "run_count": steps["run_id"].n_unique(),
        "page": pagination,
        "records": [record | {"view": views[record["id"]].steps[record["step"]]} for record in records],
        "conjuncts": split_conjuncts(q),
        "facets": count_step_facets(steps),
    }
