"""Trajectory alignment: find the divergence step of a pair, and align the steps of its two sides."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, zip_longest

lazy import numpy as np

from pairsift.core.trajectories.actions import Action, ActionKind
from pairsift.core.trajectories.comparison import UNTARGETED_KINDS, are_steps_equal
from pairsift.core.trajectories.coordinates import GRID_SIZE
from pairsift.core.trajectories.responses import ParsedResponse

_Responses = Sequence[ParsedResponse]
_GRID_EXTENT = GRID_SIZE, GRID_SIZE

# Maximum (x, y) distance between two clicks on the same control, as fractions of the screen: less than the spacing of
# icons or rows. A phone's text field spans the screen, so its x tolerance is larger.
_PHONE_TOLERANCE, _DESKTOP_TOLERANCE = (0.08, 0.025), (0.02, 0.012)
_PHONE_TEXT_FIELD_TOLERANCE = 0.35
_DESKTOP_ACTION_NAMES = frozenset({"left_click", "left_single", "left_double", "right_single", "hotkey"})

# A match scores higher the less likely it is to be coincidental.
_TEXT_MATCH_SCORE, _TARGETED_MATCH_SCORE, _DEFAULT_MATCH_SCORE = 14, 9, 3
_MATCH_SCORES = dict.fromkeys((ActionKind.type, ActionKind.open, ActionKind.answer), _TEXT_MATCH_SCORE)
_MATCH_SCORES |= dict.fromkeys((ActionKind.terminate, ActionKind.other), _TARGETED_MATCH_SCORE)
# Below the cost of opening a gap, so it only affects a gap's position.
_PARTIAL_MATCH_SCORE = 2
_GAP_OPEN_PENALTY, _GAP_EXTEND_PENALTY, _MAX_GAP_PENALTY = 4, 1, 16


@dataclass(frozen=True, slots=True)
class AlignmentColumn:
    """The 0-based step of each side (None for a gap), and whether the two steps match."""

    chosen: int | None
    rejected: int | None
    same: bool


def find_divergence_step(
    chosen: _Responses, rejected: _Responses, extent: tuple[float, float] = _GRID_EXTENT
) -> int | None:
    """Return the first 0-based step at which the sides differ, or None. `extent` is the screen size in coordinates."""
    divergence_step = _StepMatcher(chosen, rejected, extent).count_common_prefix()
    return None if divergence_step == len(chosen) == len(rejected) else divergence_step


def align_steps(
    chosen: _Responses, rejected: _Responses, extent: tuple[float, float] = _GRID_EXTENT
) -> list[AlignmentColumn]:
    """Return every step of both sides once, in order. The first column that is not `same` is the divergence step."""
    matcher = _StepMatcher(chosen, rejected, extent)
    prefix_length = matcher.count_common_prefix()
    matches = _find_best_matches(matcher.build_score_matrix(prefix_length))
    anchors = [(0, 0), *((prefix_length + row, prefix_length + column) for row, column in matches)]
    # The steps from each anchor to the next are paired by position.
    return [
        AlignmentColumn(left, right, left is not None and right is not None and matcher.is_match(left, right))
        for start, stop in pairwise([*anchors, (len(chosen), len(rejected))])
        for left, right in zip_longest(range(start[0], stop[0]), range(start[1], stop[1]))
    ]


class _StepMatcher:
    """Compares chosen steps with rejected steps, using the tolerances of their platform."""

    def __init__(self, chosen: _Responses, rejected: _Responses, extent: tuple[float, float]) -> None:
        self._chosen, self._rejected = chosen, rejected
        is_desktop = _is_desktop(chosen, rejected, default=extent[0] > extent[1])
        x_fraction, y_fraction = _DESKTOP_TOLERANCE if is_desktop else _PHONE_TOLERANCE
        self._tolerance = x_fraction * extent[0], y_fraction * extent[1]
        # On a desktop, clicks along a row followed by typing may target different spreadsheet cells.
        text_field_fraction = x_fraction if is_desktop else _PHONE_TEXT_FIELD_TOLERANCE
        self._text_field_tolerance = text_field_fraction * extent[0], self._tolerance[1]

    def is_match(self, chosen_step: int, rejected_step: int) -> bool:
        chosen, rejected = self._chosen[chosen_step], self._rejected[rejected_step]
        # The next steps are read last, because reading a step may parse it.
        return are_steps_equal(chosen, rejected, self._text_field_tolerance) and (
            are_steps_equal(chosen, rejected, self._tolerance)
            or (_is_typing(self._chosen, chosen_step + 1) and _is_typing(self._rejected, rejected_step + 1))
        )

    def count_common_prefix(self) -> int:
        min_step_count = min(len(self._chosen), len(self._rejected))
        return next((step for step in range(min_step_count) if not self.is_match(step, step)), min_step_count)

    def build_score_matrix(self, start: int) -> list[list[int]]:
        """Return the score of aligning each chosen step (row) with each rejected step (column), from step `start`."""
        rejected_keys = list(enumerate(map(_get_kind_and_y, self._rejected[start:]), start))
        matrix = []
        for step, response in enumerate(self._chosen[start:], start):
            matrix.append(scores := [0] * len(rejected_keys))
            # A repeated step scores 0, or two long scroll sequences would outweigh any real match.
            if step and are_steps_equal(response, self._chosen[step - 1], self._tolerance):
                continue
            match_score = max(map(_get_match_score, response.actions), default=_DEFAULT_MATCH_SCORE)
            kind, y = _get_kind_and_y(response)
            # Different steps match partially if they target the same row or are text actions of the same kind.
            partial_score = _PARTIAL_MATCH_SCORE if y or kind in _MATCH_SCORES else 0
            for rejected_step, (rejected_kind, rejected_y) in rejected_keys:
                if rejected_kind is kind and abs(rejected_y - y) <= self._tolerance[1]:
                    scores[rejected_step - start] = match_score if self.is_match(step, rejected_step) else partial_score
        return matrix


def _is_desktop(chosen: _Responses, rejected: _Responses, default: bool) -> bool:
    for response in chain(chosen, rejected):
        for action in response.actions:
            if action.tool in ("mobile_use", "computer_use") or action.name in _DESKTOP_ACTION_NAMES:
                return action.tool != "mobile_use"
    return default


def _is_typing(responses: _Responses, step: int) -> bool:
    actions = responses[step].actions if step < len(responses) else ()
    return bool(actions) and actions[0].kind is ActionKind.type


def _get_kind_and_y(response: ParsedResponse) -> tuple[ActionKind | None, float]:
    """Return the kind and the target's y (0 if untargeted) of the last action: a prefilter for `is_match`."""
    if not response.actions:
        return None, 0
    action = response.actions[-1]
    return action.kind, action.point[1] if action.point and action.kind not in UNTARGETED_KINDS else 0


def _get_match_score(action: Action) -> int:
    is_targeted = (action.point is not None or bool(action.unknown_arguments)) and action.kind not in UNTARGETED_KINDS
    return _MATCH_SCORES.get(action.kind, _TARGETED_MATCH_SCORE if is_targeted else _DEFAULT_MATCH_SCORE)


def _find_best_matches(score_matrix: list[list[int]]) -> list[tuple[int, int]]:
    """Return the ordered (row, column) matches that maximize the total score minus the gap penalties.

    Gotoh's algorithm, with a capped gap penalty so that the sides can realign after a long gap, and a free final gap.
    Diff libraries require transitive equality, which a tolerance is not, and accept a match at any distance.
    """
    if not any(map(any, score_matrix)):
        return []
    match_scores = np.array(score_matrix, dtype=np.int32)
    row_count, column_count = match_scores.shape
    linear_penalties = _GAP_EXTEND_PENALTY * np.arange(max(row_count, column_count) + 1)
    gap_penalties = np.minimum(_GAP_OPEN_PENALTY + linear_penalties, _MAX_GAP_PENALTY)
    gap_penalties[0] = 0
    extend_penalties = linear_penalties[: column_count + 1]
    totals = np.empty((row_count + 1, column_count + 1), dtype=np.int32)
    totals[0] = -gap_penalties[: column_count + 1]
    short_gap: np.ndarray = totals[0] - _GAP_OPEN_PENALTY
    long_gap: np.ndarray = totals[0] - _MAX_GAP_PENALTY
    for row in range(1, row_count + 1):
        previous_totals = totals[row - 1]
        short_gap = np.maximum(short_gap, previous_totals - _GAP_OPEN_PENALTY) - _GAP_EXTEND_PENALTY
        long_gap = np.maximum(long_gap, previous_totals - _MAX_GAP_PENALTY)
        best: np.ndarray = np.maximum(short_gap, long_gap)
        best[1:] = np.maximum(best[1:], previous_totals[:-1] + match_scores[row - 1])
        best = np.maximum(best, np.maximum.accumulate(best + extend_penalties) - extend_penalties - _GAP_OPEN_PENALTY)
        totals[row] = np.maximum(best, np.maximum.accumulate(best) - _MAX_GAP_PENALTY)

    # Traceback. Mismatches have no penalty, so the first maximum is the last match. Ties select the earlier match.
    row, column = divmod(int(totals.argmax()), column_count + 1)
    matches = []
    while row and column:
        total = totals[row, column]
        if (gap_starts := np.flatnonzero(totals[:row, column] - gap_penalties[row:0:-1] == total)).size:
            row = int(gap_starts[0])
        elif (gap_starts := np.flatnonzero(totals[row, :column] - gap_penalties[column:0:-1] == total)).size:
            column = int(gap_starts[0])
        else:
            row, column = row - 1, column - 1
            if match_scores[row, column]:
                matches.append((row, column))
    return matches[::-1]
