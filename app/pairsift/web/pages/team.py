"""The team page."""

from fastapi import APIRouter, Request, Response

from pairsift.store.team import get_blind_fraction, list_members
from pairsift.web.dependencies import CurrentWorkspace
from pairsift.web.templating import is_fragment_request, render_template

router = APIRouter()


@router.get("/team")
def show_team_page(request: Request, workspace: CurrentWorkspace) -> Response:
    template = "team/members.html" if is_fragment_request(request) else "team/page.html"
    blind_percent = get_blind_fraction(workspace) * 100
    return render_template(request, template, members=list_members(workspace), blind_percent=blind_percent)
