"""The list of unpaired trajectories."""

from functools import partial

from fastapi import APIRouter, Request, Response

from pairsift.core.filters.facets import TRAJECTORY_FACET_HEADINGS, count_trajectory_facets
from pairsift.core.filters.parser import split_conjuncts
from pairsift.errors import UserError
from pairsift.web.dependencies import CurrentDataset, PairAssignment
from pairsift.web.field_columns import build_field_context
from pairsift.web.pagination import PageQuery, compute_page
from pairsift.web.templating import is_fragment_request, render_template
from pairsift.web.urls import build_dataset_path, create_redirect

router = APIRouter()

PAGE_SIZE = 50


@router.get("/datasets/{name}/runs")
def show_trajectory_list(
    request: Request,
    assignment: PairAssignment,
    dataset: CurrentDataset,
    q: str = "",
    sort: str = "",
    page: PageQuery = 1,
) -> Response:
    if dataset.has_pairs:
        return create_redirect(request, build_dataset_path(dataset.name, "/pairs"))
    template = "runs/results.html" if is_fragment_request(request) else "runs/list.html"
    render_list = partial(render_template, request, template, dataset=dataset, q=q, sort=sort)
    table = assignment.load_visible_trajectories()
    try:
        matches = table.find_rows(q, sort).collect()
    except UserError as error:
        corrected_filter, empty_page = table.corrector.correct_filter(q), compute_page(0, 1, PAGE_SIZE)
        return render_list(400, error=str(error), notices=[], corrected_filter=corrected_filter, page=empty_page)
    notices = table.list_notices(q)
    current_page = compute_page(len(matches), page, PAGE_SIZE)
    return render_list(
        **build_field_context(
            request, table.trajectories, table.trajectories["row"].is_in(matches["row"].implode()), q, sort
        ),
        facets={TRAJECTORY_FACET_HEADINGS[name]: values for name, values in count_trajectory_facets(matches).items()},
        conjuncts=split_conjuncts(q),
        error=None,
        notices=notices,
        corrected_filter=table.corrector.correct_filter(q) if notices else None,
        page=current_page,
        records=matches[current_page.span].to_dicts(),
        match_count=len(matches),
        task_count=matches["task_id"].n_unique(),
    )
