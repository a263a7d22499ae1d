"""Action overlays: the geometry of the rings and arrows that are drawn on a screenshot, in its pixels."""

import math
from dataclasses import dataclass

from pairsift.core.trajectories.action_labels import format_action_label, format_unknown_arguments
from pairsift.core.trajectories.actions import (
    CLICK_KINDS,
    DIRECTION_VECTORS,
    STROKE_KINDS,
    Action,
    ActionKind,
    drop_drag_moves,
)
from pairsift.core.trajectories.coordinates import CoordinateSystem, Point, normalize_point

# Fractions of the screenshot's longer side, so that overlays are independent of the resolution.
_IMPLIED_ARROW_FRACTION = 0.16
_CROP_HEIGHT_FRACTION = 0.17
_CROP_ASPECT_RATIO = 1.6
# Other kinds have no position on the screen and are shown as a caption.
_POINTER_KINDS = CLICK_KINDS | STROKE_KINDS | {ActionKind.move}


@dataclass(frozen=True, slots=True)
class ActionOverlay:
    action: Action
    label: str
    point: Point | None = None
    end_point: Point | None = None
    is_implied: bool = False  # the call has a direction but no distance
    is_off_screen: bool = False

    @property
    def needs_caption(self) -> bool:
        is_drawn = self.action.kind in _POINTER_KINDS and self.point is not None and not self.is_off_screen
        return not is_drawn or self.action.is_broken or bool(self.action.unknown_arguments)

    @property
    def needs_raw_text(self) -> bool:
        """Whether `label` may omit part of the call."""
        action = self.action
        return action.is_broken or action.kind is ActionKind.other or format_unknown_arguments(action) not in self.label

    @property
    def is_label_truncated(self) -> bool:
        return self.action.kind in (ActionKind.type, ActionKind.answer) and self.action.text.strip() not in self.label

    @property
    def angle(self) -> float:
        """The arrow's angle in degrees, clockwise from the positive x axis."""
        (x, y), (end_x, end_y) = self.point or (0, 0), self.end_point or (0, 0)
        return math.degrees(math.atan2(end_y - y, end_x - x))


def build_overlays(
    actions: tuple[Action, ...], coordinates: CoordinateSystem, size: tuple[int, int] | None
) -> list[ActionOverlay]:
    """If `size` is None, the overlays have no points, but `is_off_screen` is still set for grid coordinates."""
    return [_build_overlay(action, coordinates, size) for action in drop_drag_moves(actions)]


def compute_crop_box(overlays: list[ActionOverlay], size: tuple[int, int]) -> tuple[float, float, float, float] | None:
    """Return (left, top, width, height) around the first on-screen target, clamped to the screenshot."""
    width = min(size[0], _CROP_HEIGHT_FRACTION * _CROP_ASPECT_RATIO * max(size) * (0.6 if size[0] > size[1] else 1))
    height = min(size[1], width / _CROP_ASPECT_RATIO)
    for overlay in overlays:
        if overlay.point and overlay.action.point and not overlay.is_off_screen:
            x, y = overlay.point
            return *_clamp_point(x - width / 2, y - height / 2, (size[0] - width, size[1] - height)), width, height
    return None


def _build_overlay(action: Action, coordinates: CoordinateSystem, size: tuple[int, int] | None) -> ActionOverlay:
    label = format_action_label(action)
    fractions = [point and normalize_point(point, coordinates, size) for point in (action.point, action.end_point)]
    is_off_screen = any(not (0 <= x <= 1 and 0 <= y <= 1) for x, y in filter(None, fractions))
    if size is None:
        return ActionOverlay(action, label, is_off_screen=is_off_screen)
    width, height = size
    # An off-screen point is drawn at the nearest edge.
    point, end_point = (point and _clamp_point(point[0] * width, point[1] * height, size) for point in fractions)
    if is_implied := end_point is None and action.direction in DIRECTION_VECTORS:
        length = min(_IMPLIED_ARROW_FRACTION * max(size), min(size) / 3)
        delta_x, delta_y = (component * length for component in DIRECTION_VECTORS[action.direction])
        point = point or ((width - delta_x) / 2, (height - delta_y) / 2)
        end_point = _clamp_point(point[0] + delta_x, point[1] + delta_y, size)
    elif point is None:  # a drag from the pointer's current position
        point, end_point = end_point, None
    return ActionOverlay(action, label, point, end_point, is_implied, is_off_screen)


def _clamp_point(x: float, y: float, maximum: Point) -> Point:
    return min(max(x, 0), maximum[0]), min(max(y, 0), maximum[1])
