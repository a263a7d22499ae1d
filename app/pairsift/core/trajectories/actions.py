"""Action parsing: normalize the tool calls of different models to one `Action` type."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import pairwise
from math import isfinite
from typing import Any

from pairsift.core.trajectories.coordinates import Point

PIXELS_PER_CLICK = 100


class ActionKind(StrEnum):
    tap = "tap"
    long_press = "long_press"
    double_click = "double_click"
    triple_click = "triple_click"
    right_click = "right_click"
    middle_click = "middle_click"
    move = "move"
    swipe = "swipe"
    drag = "drag"
    scroll = "scroll"
    type = "type"
    key = "key"
    button = "button"
    open = "open"
    wait = "wait"
    answer = "answer"
    terminate = "terminate"
    other = "other"


@dataclass(frozen=True, slots=True)
class Action:
    """A tool call. Points are finite and in the model's own coordinate system."""

    kind: ActionKind
    name: str  # verbatim, such as left_click
    tool: str
    arguments: Mapping[str, Any]
    raw_text: str
    point: Point | None = None
    end_point: Point | None = None  # of a swipe or drag
    text: str = ""  # typed text, keys as ctrl+z, button, app, answer or status
    direction: str = ""  # up, down, left or right: the finger's for a swipe, the view's for a scroll
    is_broken: bool = False  # a strict parser would reject the call; the other fields are partially parsed
    amount: float | None = None  # a scroll's pixels, or the seconds of a wait or long press
    # The non-null arguments that no field above represents, such as the `element` of a click.
    unknown_arguments: Mapping[str, Any] = field(default_factory=dict)

    @property
    def reports_failure(self) -> bool:
        return self.kind is ActionKind.terminate and self.text == "failure"


_KINDS_BY_NAME = {kind.value: kind for kind in ActionKind} | {
    "click": ActionKind.tap,
    "left_click": ActionKind.tap,
    "double_tap": ActionKind.double_click,
    "mouse_move": ActionKind.move,
    "left_click_drag": ActionKind.drag,
    "hscroll": ActionKind.scroll,
    "input_text": ActionKind.type,
    "hotkey": ActionKind.key,
    "system_button": ActionKind.button,
    "open_app": ActionKind.open,
    "response": ActionKind.answer,
    "call_user": ActionKind.answer,
    "finished": ActionKind.answer,
    "left_single": ActionKind.tap,
    "left_double": ActionKind.double_click,
    "right_single": ActionKind.right_click,
}
# For these tools the `action` argument names the action. For other tools it is an ordinary argument.
_SCREEN_TOOLS = frozenset({"mobile_use", "computer_use", "mobile", "computer", ""})
CLICK_KINDS = frozenset({ActionKind.tap, ActionKind.long_press, *(kind for kind in ActionKind if "click" in kind)})
STROKE_KINDS = frozenset({ActionKind.swipe, ActionKind.drag})
DIRECTION_VECTORS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}
_TEXT_ARGUMENTS = {
    ActionKind.type: ("text", "content"),
    ActionKind.key: ("keys", "key", "text"),
    ActionKind.button: ("button", "text"),
    ActionKind.open: ("text", "app_name", "app"),
    ActionKind.answer: ("text", "content"),
    ActionKind.terminate: ("status",),
    ActionKind.other: ("text",),
}
# Free-text arguments that, like the `Action:` line, do not affect the action.
COMMENTARY_ARGUMENTS = frozenset({"explain", "explanation", "reason", "reasoning", "thought", "thoughts"})
_CLICK_DEFAULTS = (("button", "left"), ("clicks", 1))


def parse_action(tool: str, arguments: Mapping[str, Any], raw_text: str, is_broken: bool = False) -> Action:
    """Interpret a decoded tool call. The values of `arguments` may be of any JSON type."""
    name = arguments.get("action")
    if tool in _SCREEN_TOOLS:
        if not name or not isinstance(name, str):
            name, is_broken = tool, True
    elif not isinstance(name, str) or tool not in _KINDS_BY_NAME or name not in _KINDS_BY_NAME:
        name = tool
    kind = _KINDS_BY_NAME.get(name.strip().lower(), ActionKind.other)

    # Each interpreted argument is popped, which leaves the unknown ones.
    unknown = get_explicit_arguments(arguments, name)
    point = end_point = amount = None
    text = direction = ""
    if "coordinate" in unknown:
        point = parse_point(unknown.pop("coordinate"))
        is_broken |= point is None
    if kind in CLICK_KINDS:
        # A mouse click defaults to the pointer's position, but a tap requires a point.
        is_broken |= point is None and tool == "mobile_use"
    elif kind in STROKE_KINDS:
        # `coordinate` is the start or the end, depending on the other arguments.
        if "coordinate2" in unknown:
            end_point = parse_point(unknown.pop("coordinate2"))
            is_broken |= end_point is None
        elif "start_coordinate" in unknown:
            point, end_point = parse_point(unknown.pop("start_coordinate")), point
            is_broken |= point is None
        elif kind is ActionKind.drag:
            point, end_point = None, point
        explicit_direction = _pop_direction(unknown)
        direction = _compute_direction(point, end_point) or explicit_direction
        is_broken |= not (end_point or direction)
    elif kind is ActionKind.scroll:
        direction, amount = _pop_scroll(name, unknown)
    elif kind in _TEXT_ARGUMENTS:
        text = _pop_text(kind, unknown)
    if kind in (ActionKind.wait, ActionKind.long_press):
        amount = _pop_number(unknown, "time" if "time" in unknown else "duration")
    elif name == "finished" and not text:
        kind, text = ActionKind.terminate, _pop_text(ActionKind.terminate, unknown)
    # Without a point, commentary may be the only identification of a click's target.
    if unknown and kind is not ActionKind.other and (point or kind not in CLICK_KINDS):
        unknown = {
            key: value
            for key, value in unknown.items()
            if key not in COMMENTARY_ARGUMENTS and (key, value) not in _CLICK_DEFAULTS
        }
    return Action(kind, name, tool, arguments, raw_text, point, end_point, text, direction, is_broken, amount, unknown)


def get_explicit_arguments(arguments: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return `arguments` without null values and without an `action` argument that equals `name`."""
    return {key: value for key, value in arguments.items() if value is not None and (key != "action" or value != name)}


def resolve_drag_starts(actions: list[Action]) -> tuple[Action, ...]:
    """Give each drag without a start point the point of the preceding mouse move."""
    resolved = actions[:1]
    for previous, action in pairwise(actions):
        if action.kind is ActionKind.drag and action.point is None and previous.kind is ActionKind.move:
            direction = _compute_direction(previous.point, action.end_point)
            action = replace(action, point=previous.point, direction=direction)
        resolved.append(action)
    return tuple(resolved)


def drop_drag_moves(actions: tuple[Action, ...]) -> tuple[Action, ...]:
    """Return `actions` without the mouse moves that only position the pointer for the next drag."""
    if len(actions) < 2:
        return actions
    return *(action for action, successor in pairwise(actions) if not _is_drag_start(action, successor)), actions[-1]


def _is_drag_start(action: Action, successor: Action) -> bool:
    is_move = action.kind is ActionKind.move and not action.unknown_arguments
    return is_move and successor.kind is ActionKind.drag and successor.point == action.point


def parse_number(value: object) -> float | None:
    """Return `value` as a finite float, or None. Numeric strings are accepted."""
    if isinstance(value, bool) or not isinstance(value, (int, float, str)):
        return None
    try:
        number = float(value)
    except ValueError, OverflowError:
        return None
    return number if isfinite(number) else None


def parse_point(value: object) -> Point | None:
    if isinstance(value, str):
        value = value.strip("[]() \n").split(",")
    if not isinstance(value, list) or len(value) != 2:
        return None
    x, y = map(parse_number, value)
    return None if x is None or y is None else (x, y)


def _compute_direction(start: Point | None, end: Point | None) -> str:
    if start is None or end is None or start == end:
        return ""
    delta_x, delta_y = end[0] - start[0], end[1] - start[1]
    if abs(delta_x) > abs(delta_y):
        return "right" if delta_x > 0 else "left"
    return "down" if delta_y > 0 else "up"


def _pop_direction(arguments: dict[str, Any]) -> str:
    direction = arguments.get("direction")
    direction = direction.strip().lower() if isinstance(direction, str) else ""
    if direction not in DIRECTION_VECTORS:
        return ""
    del arguments["direction"]
    return direction


def _pop_scroll(name: str, arguments: dict[str, Any]) -> tuple[str, float | None]:
    """Return the direction and the distance in pixels. A `pixels` below 100 in magnitude counts wheel clicks."""
    direction, pixels = _pop_direction(arguments), _pop_number(arguments, "pixels")
    if not pixels:
        return direction, pixels
    negative, positive = ("left", "right") if name == "hscroll" else ("down", "up")
    distance = abs(pixels) * (PIXELS_PER_CLICK if abs(pixels) < PIXELS_PER_CLICK else 1)
    return direction or (negative if pixels < 0 else positive), distance


def _pop_number(arguments: dict[str, Any], key: str) -> float | None:
    """Remove and return `arguments[key]` if it is a finite number."""
    number = parse_number(arguments.get(key))
    if number is not None:
        del arguments[key]
    return number


def _pop_text(kind: ActionKind, arguments: dict[str, Any]) -> str:
    value = next((arguments.pop(key) for key in _TEXT_ARGUMENTS[kind] if key in arguments), None)
    text = "" if value is None else str(value)
    if kind is ActionKind.key:
        keys = value if isinstance(value, list) else text.split("+")
        return "+".join(str(key).strip() for key in keys).lower()
    return (text.strip().lower() or "success") if kind is ActionKind.terminate else text
