"""The Repairs page."""

from collections import Counter

from fastapi import APIRouter, Request, Response

from pairsift.core.decisions.repairs import OBSTACLES
from pairsift.errors import ConflictError
from pairsift.services.decisions.repairs import get_source_datasets, list_repair_cases
from pairsift.services.exports.transforms.table import load_required_trajectories
from pairsift.store.decisions import lock_ledger
from pairsift.web.dependencies import CuratorName, CurrentSnapshot
from pairsift.web.pagination import PageQuery, compute_page
from pairsift.web.templating import render_template

router = APIRouter()

PAGE_SIZE = 25
# On the page of one row, which shows every step of each candidate.
CANDIDATE_PAGE_SIZE = 10


@router.get("/datasets/{name}/repairs")
def render_repairs_page(
    request: Request, snapshot: CurrentSnapshot, curator: CuratorName, row: int | None = None, page: PageQuery = 1
) -> Response:
    try:
        cases, error_message = list_repair_cases(snapshot, row=row), ""
    except ConflictError as error:
        cases, error_message = [], str(error)
    if row is not None and cases:
        (case,) = page_cases = cases
        paging = compute_page(case.candidate_count, page, CANDIDATE_PAGE_SIZE)
        # The current replacement comes first: its use lowers its rank, which could move it to another page.
        current = case.pair_row["replacement"]
        candidates = [sorted(case.candidates, key=lambda item: item.trajectory.identity != current)[paging.span]]
    else:
        paging = compute_page(len(cases), page, PAGE_SIZE)
        # Stuck pairs come last. The others keep their positions when they are repaired.
        page_cases = sorted(cases, key=lambda case: case.state == "stuck")[paging.span]
        candidates = [[case.selected_candidate] if case.selected_candidate else [] for case in page_cases]
    with lock_ledger(snapshot.workspace) as ledger:
        ratings = [ledger.get_active_decisions("chosen", case.pair_row["chosen_identity"]) for case in page_cases]
        can_clear = [ledger.has_active_decision("repair", case.pair_row["identity"], curator) for case in page_cases]
    stored = load_required_trajectories(snapshot, [item.trajectory.id for items in candidates for item in items])
    return render_template(
        request,
        "repairs/page.html",
        dataset=snapshot.dataset,
        cases=list(zip(page_cases, candidates, ratings, can_clear, strict=True)),
        trajectories={id: trajectory.parse_trajectory(snapshot.dataset) for id, trajectory in stored.items()},
        state_counts=Counter(case.state for case in cases),
        source_datasets=get_source_datasets(snapshot),
        obstacles=OBSTACLES,
        error_message=error_message,
        row=row,
        page=paging,
    )
