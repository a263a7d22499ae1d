"""Page routes for the review screen's correction dialog."""

from fastapi import APIRouter, Request, Response

from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.corrections import list_correction_kinds
from pairsift.core.trajectories.models import Side
from pairsift.schemas.steps import CorrectionRequest
from pairsift.services.decisions.steps import check_step, load_run, preview_correction
from pairsift.services.review.decision_status import get_decision_status
from pairsift.services.review.pair_view import build_trajectory_view
from pairsift.services.review.unpaired_view import load_review_row
from pairsift.web.dependencies import CurrentAssignment, CurrentDataset, CurrentWorkspace
from pairsift.web.templating import render_template

router = APIRouter()


@router.get("/datasets/{name}/corrections/form")
def show_correction_form(request: Request, assignment: CurrentAssignment, row: int, side: Side, step: int) -> Response:
    workspace, dataset = assignment.workspace, assignment.dataset
    trajectory = load_run(workspace, dataset, row, side).parse_trajectory(dataset)
    check_step(step, len(trajectory.steps), side)
    status = get_decision_status(assignment, load_review_row(workspace, dataset, row))
    own_error = next((error for error in status.errors[side] if error.curator == assignment.curator), None)
    correction = status.corrections[side].get(assignment.curator) if own_error and own_error.step == step else None
    return render_template(
        request,
        "corrections/form.html",
        dataset=dataset,
        row=row,
        side=side,
        step=build_trajectory_view(trajectory, CoordinateSystem(dataset.coordinates)).steps[step],
        kinds=list_correction_kinds(trajectory),
        own_error=own_error,
        correction=correction,
        response=own_error.response if own_error and correction else trajectory.stripped_responses[step],
    )


@router.post("/datasets/{name}/corrections/preview")
def show_correction_preview(
    request: Request, workspace: CurrentWorkspace, dataset: CurrentDataset, correction: CorrectionRequest
) -> Response:
    response, view = preview_correction(workspace, dataset, correction)
    return render_template(request, "corrections/preview.html", response=response, correction=view)
