"""Checks and corrections for a decision on one step."""

from pairsift.core.decisions.ledger import MAX_RESPONSE_LENGTH, Ledger, normalize_reason
from pairsift.core.decisions.steps import get_step_decisions
from pairsift.core.trajectories import corrections
from pairsift.core.trajectories.action_labels import format_action_label
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.models import Side, Trajectory
from pairsift.core.trajectories.responses import parse_response
from pairsift.core.trajectories.step_numbering import get_original_steps
from pairsift.errors import UserError
from pairsift.schemas.steps import CorrectionInput, CorrectionRequest
from pairsift.services.review.pair_view import StepView, build_trajectory_view
from pairsift.store.lookups import find_trajectory
from pairsift.store.models.datasets import Dataset, TrajectoryRecord
from pairsift.store.pairs import StoredTrajectory, load_pair, load_trajectories
from pairsift.store.trajectories import load_unpaired_row
from pairsift.store.workspace import Workspace


def load_run(
    workspace: Workspace, dataset: Dataset, row: int | None, side: Side, identity: str | None = None
) -> StoredTrajectory:
    """Return the run on `side` of a pair's `row`, an unpaired `row`, or else the run with `identity`."""
    if row is None:
        id = find_trajectory(workspace, dataset, (identity or "").strip().lower()).id
        return load_trajectories(workspace, dataset, [id])[id]
    if dataset.has_pairs:
        return load_pair(workspace, dataset, row).get_side(side)
    return load_unpaired_row(workspace, dataset, row).trajectory


def check_step(step: int | None, step_count: int, side: Side) -> None:
    if step is not None and not 0 <= step < step_count:
        valid_range = f"Its steps are 0 to {step_count - 1}." if step_count else "It has no steps."
        raise UserError(f"The {side} run has no step {step}. {valid_range}")


def check_mask(ledger: Ledger, record: TrajectoryRecord, step: int) -> None:
    decisions = get_step_decisions(ledger, record.identity, get_original_steps(record.steps, record.original_steps))
    if len({*decisions.masked_steps, step}) == record.steps:
        raise UserError("A run must keep at least one step, and this is its only unmasked one. Flag the run instead.")


def resolve_correction(trajectory: Trajectory, dataset: Dataset, step: int, request: CorrectionInput) -> str:
    """Return the checked response that `request` gives or describes, or "" if it has no correction."""
    if not request.has_correction:
        return ""
    if not trajectory.is_readable or trajectory.is_oversized:
        raise UserError("The run is malformed, so its steps cannot be corrected.")
    coordinates, text = CoordinateSystem(dataset.coordinates), request.response or ""
    if request.correction:
        action = corrections.CorrectionAction(**dict(request.correction))
        text = corrections.format_correction(trajectory, step, action, coordinates)
    response = trajectory.markers.strip_end_marker(normalize_reason(text))
    if len(response) > MAX_RESPONSE_LENGTH:
        raise UserError(f"The correction exceeds {MAX_RESPONSE_LENGTH:,} characters. Shorten it.")
    if problem := corrections.find_correction_problem(trajectory, step, response, coordinates):
        raise UserError(f"The correction is invalid: {problem}.")
    return response


def require_description(request: CorrectionInput, response: str) -> None:
    """Reject a `response` whose text is a point's coordinates: a step pair would teach that in place of the target."""
    if request.correction and not request.correction.description.strip():
        action = parse_response(response).actions[-1]
        if action.point and (label := format_action_label(action)) in response:
            raise UserError(
                f'Give a description of the action in the words of the run, or the model is trained to write "{label}".'
            )


def preview_correction(workspace: Workspace, dataset: Dataset, request: CorrectionRequest) -> tuple[str, StepView]:
    """Return the response that `mark_error` would record, and its view."""
    trajectory = load_run(workspace, dataset, request.row, request.side).parse_trajectory(dataset)
    check_step(request.step, len(trajectory.steps), request.side)
    if not (response := resolve_correction(trajectory, dataset, request.step, request)):
        raise UserError("Pass `response` or `correction`.")
    return response, build_correction_view(trajectory, dataset, request.step, response)


def build_correction_view(trajectory: Trajectory, dataset: Dataset, step: int, response: str) -> StepView:
    corrected = corrections.apply_correction(trajectory, step, response)
    return build_trajectory_view(corrected, CoordinateSystem(dataset.coordinates)).steps[step]
