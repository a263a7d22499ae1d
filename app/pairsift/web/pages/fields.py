"""The fields page: a chart for each of the user's own fields, and the form that imports more."""

from fastapi import APIRouter, Request, Response

from pairsift.services.fields.summaries import build_field_charts, list_fields
from pairsift.web.dependencies import PairAssignment
from pairsift.web.field_columns import get_pinned_fields
from pairsift.web.pagination import PageQuery, compute_page
from pairsift.web.templating import is_fragment_request, render_template

router = APIRouter()

PAGE_SIZE = 12


@router.get("/datasets/{name}/fields")
def show_fields(request: Request, assignment: PairAssignment, page: PageQuery = 1) -> Response:
    fields = list_fields(assignment)
    pagination = compute_page(len(fields), page, PAGE_SIZE)
    return render_template(
        request,
        "fields/charts.html" if is_fragment_request(request) else "fields/page.html",
        dataset=assignment.dataset,
        page=pagination,
        fields=fields[pagination.span],
        charts=build_field_charts(assignment, fields[pagination.span]),
        pinned_fields=get_pinned_fields(request),
    )
