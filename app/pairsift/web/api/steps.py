"""API routes for the list of steps, and for previews of bulk masks and corrections."""

from fastapi import APIRouter

from pairsift.core.filters.completion import Completion
from pairsift.schemas.steps import CorrectionPreview, CorrectionRequest, MaskPreview, StepPage
from pairsift.services.decisions.step_masks import preview_step_masks
from pairsift.services.decisions.steps import preview_correction
from pairsift.services.review.blind_review import require_visible_matches
from pairsift.services.step_filter import StepTable, build_step_page
from pairsift.web.api.filters import FilterPrefix
from pairsift.web.dependencies import CurrentDataset, CurrentWorkspace, FilterQuery, PairAssignment
from pairsift.web.pagination import LimitQuery, OffsetQuery

router = APIRouter(tags=["steps"])


@router.get("/datasets/{name}/steps")
def list_steps(
    assignment: PairAssignment, q: FilterQuery = "", offset: OffsetQuery = 0, limit: LimitQuery = 100
) -> StepPage:
    """The steps that match `q`, a filter of steps."""
    table = StepTable(assignment.workspace, assignment.dataset, assignment=assignment)
    return build_step_page(table.find_steps(q), offset, limit)


@router.get("/datasets/{name}/steps/completions")
def get_step_completions(assignment: PairAssignment, typed: FilterPrefix) -> Completion:
    """The fields or values that complete `typed`, a filter of steps up to the caret."""
    return StepTable(assignment.workspace, assignment.dataset, assignment=assignment).complete_filter(typed)


@router.get("/datasets/{name}/masks/preview")
def preview_masks(assignment: PairAssignment, q: FilterQuery = "", clear: bool = False) -> MaskPreview:
    """What the decision `mask`, or with `clear` the decision `unmask`, would change with `where` set to `q`."""
    require_visible_matches(assignment, q, is_step_filter=True)
    return preview_step_masks(assignment.workspace, assignment.dataset, assignment.curator, q, clear)


@router.post("/datasets/{name}/corrections/preview")
def check_correction(
    workspace: CurrentWorkspace, dataset: CurrentDataset, correction: CorrectionRequest
) -> CorrectionPreview:
    """Check a correction, and return the response that the decision `mark_error` would record."""
    response, view = preview_correction(workspace, dataset, correction)
    return CorrectionPreview(response=response, label=view.label)
