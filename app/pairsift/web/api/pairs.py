"""API routes for the pair list and a single pair."""

from fastapi import APIRouter

from pairsift.schemas.pairs import SideSummary, summarize_pairs
from pairsift.schemas.review import CallDetails, PairDetails, PairPage, SideDetails, StepDetails
from pairsift.services.review.pair_view import TrajectoryView, build_pair_view
from pairsift.services.screenshots.scan import is_scanned
from pairsift.store.pairs import require_row
from pairsift.web.dependencies import CurrentSnapshot, FilterQuery, SortQuery
from pairsift.web.pagination import LimitQuery, OffsetQuery

router = APIRouter(tags=["pairs"])


@router.get("/datasets/{name}/pairs")
def list_pairs(
    snapshot: CurrentSnapshot,
    q: FilterQuery = "",
    sort: SortQuery = "",
    offset: OffsetQuery = 0,
    limit: LimitQuery = 100,
) -> PairPage:
    """The pairs that match `q`. `partial` is true until the import and the screenshot scan have finished."""
    rows = snapshot.find_rows(q, sort)
    pairs = list(summarize_pairs(snapshot.pairs[rows.slice(offset, limit)]))
    is_partial, notices = not is_scanned(snapshot.dataset), snapshot.list_notices(q)
    return PairPage(total=len(rows), offset=offset, limit=limit, is_partial=is_partial, notices=notices, pairs=pairs)


@router.get("/datasets/{name}/pairs/{row}", name="show_pair")
def get_pair(snapshot: CurrentSnapshot, row: int) -> PairDetails:
    """A pair with each side's steps, their alignment and the row's validation problems."""
    require_row(snapshot.dataset, row)
    view = build_pair_view(snapshot.workspace, snapshot.dataset, row)
    (summary,) = summarize_pairs(snapshot.pairs[[row]])
    sides = {side: _build_side_details(getattr(summary, side), side_view) for side, side_view in view.sides.items()}
    details = {"problems": view.stored.problems, "alignment": view.columns}
    return PairDetails.model_validate(dict(summary) | sides | details)


def _build_side_details(summary: SideSummary, view: TrajectoryView) -> SideDetails:
    timeline = [
        StepDetails(
            response=step.response,
            text=step_view.response.text,
            token_count=step.token_count,
            screenshot_url=f"/screenshots/{step_view.screenshot.key}" if step_view.screenshot else None,
            calls=[
                CallDetails(kind=overlay.action.kind, label=overlay.label, raw_text=overlay.action.raw_text)
                for overlay in step_view.overlays
            ],
        )
        for step, step_view in zip(view.trajectory.steps, view.steps, strict=True)
    ]
    return SideDetails(**dict(summary), metadata=view.trajectory.metadata_text, timeline=timeline)
