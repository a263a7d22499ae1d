"""The judge page: its form, the preview of what is sent, and the job's progress."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from pairsift.errors import UserError
from pairsift.jobs import judge
from pairsift.schemas.judge import JudgeRequest
from pairsift.services.judge.plan import plan_judging
from pairsift.services.judge.sending import require_base_url
from pairsift.services.judge.summary import summarize_judge
from pairsift.web.dependencies import (
    CancelOnDisconnect,
    CurrentDataset,
    CurrentJobManager,
    CurrentUser,
    CurrentWorkspace,
    PairAssignment,
)
from pairsift.web.templating import is_fragment_request, render_template

router = APIRouter()

JudgeForm = Annotated[JudgeRequest, Form()]


@router.get("/datasets/{name}/judge")
def show_judge_page(request: Request, assignment: PairAssignment, user: CurrentUser, q: str = "") -> Response:
    job = judge.find_latest_job(assignment.workspace, assignment.dataset) if user.is_owner else None
    form = job.request if job else JudgeRequest.model_construct(model_id="")
    return render_template(
        request,
        "judge/status.html" if is_fragment_request(request) else "judge/page.html",
        dataset=assignment.dataset,
        job=job,
        form=form.model_copy(update={"where": q}) if q else form,
        judge=summarize_judge(assignment),
    )


@router.post("/datasets/{name}/judge/preview")
def show_judge_preview(
    request: Request,
    workspace: CurrentWorkspace,
    dataset: CurrentDataset,
    form: JudgeForm,
    on_progress: CancelOnDisconnect,
) -> Response:
    try:
        require_base_url(form)
        preview = plan_judging(workspace, dataset, form, on_progress).preview
    except UserError as error:
        return render_template(request, "judge/preview.html", error=str(error))
    return render_template(request, "judge/preview.html", error=None, dataset=dataset, form=form, preview=preview)


@router.post("/datasets/{name}/judge")
def submit_judge_form(
    workspace: CurrentWorkspace, job_manager: CurrentJobManager, dataset: CurrentDataset, form: JudgeForm
) -> Response:
    judge.start_judging(workspace, job_manager, dataset, form)
    return Response(headers={"HX-Refresh": "true"})
