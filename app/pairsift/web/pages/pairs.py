"""The pair list page, its bulk decision dialog, and the task lists page."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from pairsift.core.decisions.ledger import PRESET_REASONS
from pairsift.core.exports.selection import EXCLUSION_CAUSES
from pairsift.core.filters.compiler import filter_needs_screenshots, parse_sort_key
from pairsift.core.filters.facets import FACET_HEADINGS, count_facets
from pairsift.core.filters.parser import split_conjuncts
from pairsift.errors import UserError
from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.bulk import resolve_filter_targets
from pairsift.services.review.blind_review import require_visible_matches
from pairsift.services.saved_filters import summarize_task_lists
from pairsift.services.screenshots.scan import is_scanned
from pairsift.services.snapshots import Snapshot
from pairsift.store.models.saved_filters import SavedView
from pairsift.store.saved_filters import list_saved_filters
from pairsift.web.dependencies import CurrentSnapshot, PairAssignment
from pairsift.web.field_columns import build_field_context
from pairsift.web.pagination import PageQuery, compute_page
from pairsift.web.templating import is_fragment_request, render_template

router = APIRouter()

PAGE_SIZE = 50
# The list shows the first of these columns that has a value.
SCORE_HEADINGS = {"reward_margin": "Reward margin", "logp_margin": "Log-p margin"}


@router.get("/datasets/{name}/pairs")
def show_pair_list(
    request: Request, snapshot: CurrentSnapshot, q: str = "", sort: str = "", page: PageQuery = 1
) -> Response:
    context: dict[str, Any] = {"dataset": snapshot.dataset, "q": q, "sort": sort, "error_message": ""}
    template = "pairs/results.html" if is_fragment_request(request) else "pairs/list.html"
    try:
        return render_template(request, template, **context, **_build_results_context(request, snapshot, q, sort, page))
    except UserError as error:
        template = "pairs/filter_error.html" if is_fragment_request(request) else template
        context |= {"error_message": str(error), "corrected_filter": snapshot.corrector.correct_filter(q)}
        return render_template(request, template, 400, **context)


@router.get("/datasets/{name}/bulk")
def show_bulk_form(
    request: Request, assignment: PairAssignment, action: Literal["keep", "veto", "clear"], q: str = ""
) -> Response:
    workspace, dataset, curator = assignment.workspace, assignment.dataset, assignment.curator
    require_visible_matches(assignment, q)
    bulk = resolve_filter_targets(workspace, dataset, curator, DecisionRequest(action=action, where=q))
    counts = {"match_count": len(bulk.subjects), "row_count": bulk.affected_row_count, "notices": bulk.notices}
    presets = PRESET_REASONS.get(action, ())
    return render_template(request, "pairs/bulk.html", dataset=dataset, action=action, q=q, presets=presets, **counts)


@router.get("/datasets/{name}/task-lists")
def show_task_lists(request: Request, snapshot: CurrentSnapshot) -> Response:
    template = "pairs/saved_lists.html" if is_fragment_request(request) else "pairs/task_lists.html"
    return render_template(request, template, dataset=snapshot.dataset, task_lists=summarize_task_lists(snapshot))


def _build_results_context(request: Request, snapshot: Snapshot, q: str, sort: str, page: int) -> dict[str, Any]:
    mask = snapshot.compute_mask(q)
    rows = snapshot.sort_rows(mask, sort)
    sort_column, is_descending = parse_sort_key(sort, snapshot.fields)
    facets = count_facets(snapshot.pairs, mask, snapshot.dataset.has_tokens)
    pagination = compute_page(len(rows), page, PAGE_SIZE)
    notices = snapshot.list_notices(q)
    return {
        "match_count": len(rows),
        "page": pagination,
        "pair_rows": snapshot.get_pair_rows(rows[pagination.span]),
        "sort_column": sort_column,
        "is_descending": is_descending,
        "conjuncts": split_conjuncts(q),
        "facets": {FACET_HEADINGS[name]: values for name, values in facets.items() if values},
        **build_field_context(request, snapshot.pairs, mask, q, sort),
        "causes": EXCLUSION_CAUSES,
        "score_column": next((name for name in SCORE_HEADINGS if snapshot.pairs[name].count()), None),
        "score_headings": SCORE_HEADINGS,
        "views": list_saved_filters(snapshot.workspace, SavedView),
        "notices": notices,
        "corrected_filter": snapshot.corrector.correct_filter(q) if notices else None,
        "is_partial": not is_scanned(snapshot.dataset) and (filter_needs_screenshots(q) or sort_column == "suspicion"),
    }
