"""The task page: a task's trajectories and the pairs between them."""

from fastapi import APIRouter, Request, Response
from polars import col

from pairsift.core.trajectories.models import SIDES
from pairsift.errors import NotFoundError
from pairsift.services.review.decision_status import get_decision_status
from pairsift.services.review.pair_view import load_trajectory_views
from pairsift.web.dependencies import CurrentSnapshot, PairAssignment
from pairsift.web.templating import render_template

router = APIRouter()

MAX_PAIR_COUNT = 200
# With more rejected trajectories the pairs are listed, because a matrix has a cell for every combination.
MAX_MATRIX_COLUMN_COUNT = 12


@router.get("/datasets/{name}/task")
def show_task_page(request: Request, assignment: PairAssignment, snapshot: CurrentSnapshot, id: str = "") -> Response:
    """`id` is a query parameter because task ids may contain slashes and dots."""
    dataset, rows = snapshot.dataset, (snapshot.pairs["task_id"] == id).arg_true()
    if not len(rows):
        raise NotFoundError(f"{dataset.name} has no task {id}.")
    pairs = snapshot.pairs[rows.head(MAX_PAIR_COUNT)]
    # For each side, the first row that uses each distinct trajectory.
    first_rows = {side: pairs.filter(col(f"{side}_key").is_first_distinct()).to_dicts() for side in SIDES}
    trajectory_ids = [pair_row[f"{side}_id"] for side in SIDES for pair_row in first_rows[side]]
    views = load_trajectory_views(snapshot.workspace, dataset, trajectory_ids)
    statuses = {
        pair_row["row"]: get_decision_status(assignment, pair_row) for side in SIDES for pair_row in first_rows[side]
    }
    context = {"dataset": dataset, "pair_rows": pairs.to_dicts(), "pair_count": len(rows), "first_rows": first_rows}
    is_matrix = len(first_rows["rejected"]) <= MAX_MATRIX_COLUMN_COUNT
    return render_template(request, "tasks/page.html", views=views, statuses=statuses, is_matrix=is_matrix, **context)
