"""Page routes for the review screen and its pair and decision status fragments."""

from typing import Any

from fastapi import APIRouter, Request, Response

from pairsift.core.audit.trajectory_signals import TRAJECTORY_SIGNALS
from pairsift.core.decisions.ledger import PRESET_REASONS
from pairsift.errors import UserError
from pairsift.services.review.assignment import QueueAssignment
from pairsift.services.review.decision_status import get_decision_status
from pairsift.services.review.learned_order import load_review_order
from pairsift.services.review.pair_view import PairView, build_pair_view
from pairsift.services.review.task_outcomes import load_pair_task_outcomes, load_unpaired_task_outcomes
from pairsift.services.review.unpaired_view import build_unpaired_view, load_review_row
from pairsift.services.scores.charts import build_step_score_chart
from pairsift.services.snapshots import PairRow
from pairsift.store.datasets import require_pair_layout
from pairsift.web.dependencies import CurrentAssignment, CurrentJobManager
from pairsift.web.templating import is_fragment_request, render_template
from pairsift.web.urls import build_dataset_path, create_redirect

router = APIRouter()


@router.get("/datasets/{name}/review")
def start_queue(request: Request, assignment: CurrentAssignment, q: str = "", sort: str = "") -> Response:
    requested_sort, sort, dataset = sort, sort or "suspect", assignment.dataset
    list_path = "/pairs" if dataset.has_pairs else "/runs"
    try:
        row = assignment.select_first_row(load_review_order(assignment, q, sort))
    except UserError:
        # The list shows the error next to the filter input.
        return create_redirect(request, build_dataset_path(dataset.name, list_path, q=q, sort=requested_sort))
    if row is None:
        return create_redirect(request, build_dataset_path(dataset.name, list_path, q=q))
    unit = "run" if assignment.subject == "run" else None
    return create_redirect(request, build_dataset_path(dataset.name, f"{list_path}/{row}", q=q, sort=sort, by=unit))


@router.get("/datasets/{name}/pairs/{row}")
def show_review_page(
    request: Request,
    job_manager: CurrentJobManager,
    assignment: CurrentAssignment,
    row: int,
    q: str = "",
    sort: str = "",
) -> Response:
    job_manager.idle_worker.pause_while_user_active()
    workspace, dataset = assignment.workspace, require_pair_layout(assignment.dataset)
    pair = build_pair_view(workspace, dataset, row, chosen_only=assignment.unit == "run")
    score_chart = build_step_score_chart(workspace, dataset, pair.stored)
    context = {"score_chart": score_chart, "task_outcomes": load_pair_task_outcomes(workspace, dataset, pair)}
    return _render_review(request, assignment, pair, q=q, sort=sort, **context)


@router.get("/datasets/{name}/runs/{row}")
def show_unpaired_review_page(
    request: Request,
    job_manager: CurrentJobManager,
    assignment: CurrentAssignment,
    row: int,
    q: str = "",
    sort: str = "",
) -> Response:
    job_manager.idle_worker.pause_while_user_active()
    table = assignment.load_visible_trajectories()
    view = build_unpaired_view(table, row)
    context = {"task_outcomes": load_unpaired_task_outcomes(table, view), "signals": TRAJECTORY_SIGNALS}
    return _render_review(request, assignment, view, q=q, sort=sort, score_chart=None, **context)


@router.get("/datasets/{name}/runs/{row}/standing")
@router.get("/datasets/{name}/pairs/{row}/standing")
def show_decision_status(request: Request, assignment: CurrentAssignment, row: int) -> Response:
    """Render only the elements that decisions change, to refresh a prefetched pair."""
    pair_row = load_review_row(assignment.workspace, assignment.dataset, row)
    return render_template(request, "review/status_slots.html", **_build_status_context(assignment, pair_row))


def _render_review(request: Request, assignment: QueueAssignment, pair: PairView[Any], **context: Any) -> Response:
    template = "review/pair.html" if is_fragment_request(request) else "review/page.html"
    context |= _build_status_context(assignment, pair.pair_row)
    return render_template(request, template, pair=pair, preset_reasons=PRESET_REASONS, **context)


def _build_status_context(assignment: QueueAssignment, pair_row: PairRow) -> dict[str, Any]:
    status = get_decision_status(assignment, pair_row)
    return {"dataset": assignment.dataset, "pair_row": pair_row, "unit": assignment.subject, "status": status}
