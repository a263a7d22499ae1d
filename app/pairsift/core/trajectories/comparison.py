"""Action comparison: whether two steps' actions count as equal, for alignment, loops, signals and step pairs."""

from itertools import zip_longest
from math import dist

from pairsift.core.trajectories.actions import Action, ActionKind, drop_drag_moves
from pairsift.core.trajectories.coordinates import Point
from pairsift.core.trajectories.responses import ParsedResponse

# These act on the focused element or the entire view, so a point is ignored unless both actions have one.
UNTARGETED_KINDS = frozenset({ActionKind.type, ActionKind.swipe, ActionKind.scroll})
# Multiplies the tolerance for a swipe's start point, perpendicular to its direction.
_SWIPE_TOLERANCE_FACTOR = 2
# Models choose swipe lengths and durations loosely, so these match up to a ratio.
_MAX_SWIPE_LENGTH_RATIO = 2
_MAX_DURATION_RATIO = 3


def are_steps_equal(first: ParsedResponse, second: ParsedResponse, tolerance: Point) -> bool:
    """Whether two steps' actions are equal, with targets at most `tolerance` apart on each axis."""
    if len(first.actions) == 1 == len(second.actions):  # fast path: this is the inner loop of alignment
        return _are_actions_equal(first.actions[0], second.actions[0], tolerance)
    if not first.actions and not second.actions:  # a prose response is compared by its text
        return _normalize_text(first.text) == _normalize_text(second.text)
    action_pairs = zip_longest(drop_drag_moves(first.actions), drop_drag_moves(second.actions))
    return all(left and right and _are_actions_equal(left, right, tolerance) for left, right in action_pairs)


def _are_actions_equal(first: Action, second: Action, tolerance: Point) -> bool:
    kind = first.kind
    if kind is not second.kind or first.direction != second.direction or first.is_broken != second.is_broken:
        return False
    # The parsed fields of a broken call may be incomplete, so only its raw text identifies it.
    if (first.is_broken or first.unknown_arguments != second.unknown_arguments) and first.raw_text != second.raw_text:
        return False
    if kind is ActionKind.tap:
        return _is_within_tolerance(first.point, second.point, tolerance)
    if kind is ActionKind.other:
        return (first.name, first.text, first.point) == (second.name, second.text, second.point)
    if kind is ActionKind.swipe and first.point and second.point:
        axis = 1 if first.direction in ("left", "right") else 0
        is_aligned = abs(first.point[axis] - second.point[axis]) <= _SWIPE_TOLERANCE_FACTOR * tolerance[axis]
        first_length = dist(first.point, first.end_point) if first.end_point else None
        second_length = dist(second.point, second.end_point) if second.end_point else None
        return is_aligned and _is_within_ratio(first_length, second_length, _MAX_SWIPE_LENGTH_RATIO)
    if not _is_within_ratio(first.amount, second.amount, 1 if kind is ActionKind.scroll else _MAX_DURATION_RATIO):
        return False
    is_verbatim = kind in (ActionKind.type, ActionKind.key)
    if first.text != second.text and (is_verbatim or _normalize_text(first.text) != _normalize_text(second.text)):
        return False
    if kind in UNTARGETED_KINDS and not (first.point and second.point):
        return True
    has_same_end = kind is not ActionKind.drag or _is_within_tolerance(first.end_point, second.end_point, tolerance)
    return has_same_end and _is_within_tolerance(first.point, second.point, tolerance)


def _is_within_ratio(first: float | None, second: float | None, max_ratio: float) -> bool:
    """An omitted value (None) matches any value."""
    return first is None or second is None or first == second or max(first, second) <= max_ratio * min(first, second)


def _is_within_tolerance(first: Point | None, second: Point | None, tolerance: Point) -> bool:
    if first is None or second is None:
        return first is second
    return abs(first[1] - second[1]) <= tolerance[1] and abs(first[0] - second[0]) <= tolerance[0]


def _normalize_text(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".。")
