"""The History page: the list of decisions, undo, and the upload of a decision file."""

from typing import Annotated

from fastapi import APIRouter, Form, Path, Request, Response, UploadFile

from pairsift.services.decisions.history import describe_entry
from pairsift.services.decisions.import_export import import_decision_file
from pairsift.services.decisions.revoked_curators import list_revoked_curators, undo_revoked_decision
from pairsift.services.decisions.service import undo_decision
from pairsift.store.datasets import list_datasets
from pairsift.store.decision_history import count_decisions, load_history
from pairsift.web.dependencies import CuratorName, CurrentBlindReview, CurrentUser, CurrentWorkspace
from pairsift.web.pagination import PageQuery, compute_page
from pairsift.web.templating import is_fragment_request, render_template

router = APIRouter()

PAGE_SIZE = 100
DecisionId = Annotated[int, Path(ge=1, lt=1 << 63)]


@router.get("/history")
def render_history_page(
    request: Request,
    workspace: CurrentWorkspace,
    curator: CuratorName,
    blind_review: CurrentBlindReview,
    dataset: str = "",
    page: PageQuery = 1,
) -> Response:
    """Decisions belong to the workspace; `dataset` only selects the navigation tabs."""
    datasets = {other.name: other for other in list_datasets(workspace)}
    hidden_ids = blind_review.find_hidden_decision_ids()
    decision_count = count_decisions(workspace, hidden_ids)
    paging = compute_page(decision_count, page, PAGE_SIZE)
    return render_template(
        request,
        "history/list.html" if is_fragment_request(request) else "history/page.html",
        dataset=datasets.get(dataset),
        datasets=datasets,
        entries=load_history(workspace, offset=paging.span.start, limit=PAGE_SIZE, hidden_ids=hidden_ids),
        hidden_count=len(hidden_ids),
        describe=describe_entry,
        curator=curator,
        revoked_curators=list_revoked_curators(workspace),
        decision_count=decision_count,
        page=paging,
    )


@router.post("/history/file")
def upload_decision_file(
    request: Request,
    workspace: CurrentWorkspace,
    user: CurrentUser,
    file: UploadFile,
    same_curator: Annotated[bool, Form()] = False,
) -> Response:
    data = file.file.read()
    result = import_decision_file(
        workspace, data, user.name, importer_only=not user.is_owner, same_curator=same_curator
    )
    headers = {"HX-Trigger": "decided"}
    return render_template(request, "history/import_result.html", 200, headers, result=result, file_name=file.filename)


@router.post("/history/{decision_id}/undo")
def submit_undo(workspace: CurrentWorkspace, curator: CuratorName, decision_id: DecisionId) -> Response:
    undo_decision(workspace, curator, decision_id)
    return Response(headers={"HX-Refresh": "true"})


@router.post("/history/{decision_id}/lift")
def submit_lift(workspace: CurrentWorkspace, owner: CuratorName, decision_id: DecisionId, curator: str) -> Response:
    undo_revoked_decision(workspace, owner, curator, decision_id)
    return Response(headers={"HX-Refresh": "true"})
