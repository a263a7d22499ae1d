"""The Agreement page, where curators resolve their disagreements."""

from fastapi import APIRouter, Request, Response

from pairsift.services.decisions.agreement import build_agreement_report
from pairsift.services.decisions.revoked_curators import list_revoked_curators
from pairsift.store.datasets import list_datasets
from pairsift.web.dependencies import CuratorName, CurrentWorkspace
from pairsift.web.pagination import PageQuery, compute_page
from pairsift.web.templating import is_fragment_request, render_template

router = APIRouter()

PAGE_SIZE = 50


@router.get("/team/agreement")
def render_agreement_page(
    request: Request, workspace: CurrentWorkspace, curator: CuratorName, page: PageQuery = 1
) -> Response:
    report = build_agreement_report(workspace)
    # Those in which `curator` takes part come first.
    ordered = sorted(report.disagreements, key=lambda item: all(other.curator != curator for other in item.decisions))
    paging = compute_page(len(ordered), page, PAGE_SIZE)
    template = "agreement/report.html" if is_fragment_request(request) else "agreement/page.html"
    return render_template(
        request,
        template,
        report=report,
        disagreements=ordered[paging.span],
        page=paging,
        unpaired_names={dataset.name for dataset in list_datasets(workspace) if not dataset.has_pairs},
        revoked_curators=list_revoked_curators(workspace),
    )
