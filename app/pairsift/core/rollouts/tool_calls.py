"""Converting a rollout's raw tool calls to Qwen3-VL's `computer_use` and `mobile_use` calls."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

from pairsift.core.trajectories.actions import PIXELS_PER_CLICK
from pairsift.errors import UserError

Arguments = Mapping[str, Any]
Call = dict[str, Any]

BATCH_TOOLS = {"computer": "desktop", "mobile": "mobile"}
# Actions of the raw vocabulary that Qwen3-VL has no call for.
UNSUPPORTED_ACTIONS = frozenset(
    ("screenshot", "key_down", "key_up", "hold_key", "mouse_down", "mouse_up", "cursor_position", "drag", "pinch")
)


class RolloutParseError(UserError):
    """A rollout cannot be read or rendered. The caller skips it and prefixes the message with its origin."""


def convert_tool_call(name: str, arguments: Arguments, platform: str) -> list[Call]:
    """`name` is a batch tool, another tool or, in older rollouts, an action.

    An action that Qwen3-VL has no call for stays a call of the batch tool, which the render checks report.
    """
    platform = BATCH_TOOLS.get(name, platform)
    batch_tool = "mobile" if platform == "mobile" else "computer"
    converters = _MOBILE_CONVERTERS if platform == "mobile" else _DESKTOP_CONVERTERS
    if name in BATCH_TOOLS:
        actions = arguments.get("actions", [arguments])
    elif name in converters or name in UNSUPPORTED_ACTIONS:
        actions = [{**arguments, "action": name}]
    else:
        return [{"name": name, "arguments": _drop_null_values(arguments)}]
    if not (isinstance(actions, list) and actions and all(isinstance(action, dict) for action in actions)):
        raise RolloutParseError(f"its {name} call holds no list of actions")
    calls: list[Call] = []
    for action in map(_drop_null_values, actions):
        if not isinstance(action_name := action.get("action"), str):
            raise RolloutParseError(f"its {name} call has an action without a name")
        try:
            converted_actions = converters[action_name](action) if action_name in converters else []
        except KeyError as error:
            raise RolloutParseError(f"its {action_name} has no {error.args[0]}") from None
        converted_calls = [
            {"name": f"{batch_tool}_use", "arguments": _drop_null_values(item)} for item in converted_actions
        ]
        calls += converted_calls or [{"name": batch_tool, "arguments": {"action": action_name} | action}]
    return calls


def format_response(action_text: str, calls: list[Call]) -> str:
    blocks = [f"<tool_call>\n{json.dumps(call, ensure_ascii=False)}\n</tool_call>" for call in calls]
    return "\n".join([f"Action: {action_text}", *blocks] if action_text else blocks)


def _convert_click(action: Arguments) -> list[Call]:
    button, clicks = action.get("button", "left"), action.get("clicks", 1)
    if button not in ("left", "right", "middle") or clicks not in (1, 2, 3):
        return []
    action_name = button if button != "left" else {1: "left", 2: "double", 3: "triple"}[clicks]
    return [{"action": f"{action_name}_click", "coordinate": action.get("coordinate")}]


def _convert_drag(action: Arguments) -> list[Call]:
    start = [{"action": "mouse_move", "coordinate": action["start_coordinate"]}] if "start_coordinate" in action else []
    return [*start, {"action": "left_click_drag", "coordinate": action["coordinate"]}]


def _convert_scroll(action: Arguments) -> list[Call]:
    direction, pixels = action["direction"], PIXELS_PER_CLICK * round(_get_number(action, "amount", 3))
    if direction not in ("up", "down", "left", "right") or not pixels:
        return []
    action_name = "scroll" if direction in ("up", "down") else "hscroll"
    return [{"action": action_name, "pixels": -pixels if direction in ("down", "left") else pixels}]


def _convert_tap(action: Arguments) -> list[Call]:
    if action.get("clicks", 1) != 1:
        return []
    return [{"action": "click", "coordinate": action["coordinate"]}]


def _convert_long_press(action: Arguments) -> list[Call]:
    return [{"action": "long_press", "coordinate": action["coordinate"], "time": action.get("duration")}]


def _convert_wait(action: Arguments) -> list[Call]:
    seconds = _get_number(action, "duration", 3)
    return [{"action": "wait", "time": int(seconds) if seconds == int(seconds) else seconds}]


def _make_converter(action_name: str, **raw_names: str) -> Callable[[Arguments], list[Call]]:
    return lambda action: [{"action": action_name, **{name: action[raw] for name, raw in raw_names.items()}}]


def _get_number(action: Arguments, name: str, default: int) -> float:
    value = action.get(name, default)
    if not isinstance(value, int | float) or not -math.inf < value < math.inf:
        raise RolloutParseError(f"the {name} of its {action['action']} is not a number")
    return value


def _drop_null_values(arguments: Arguments) -> Call:
    return {name: value for name, value in arguments.items() if value is not None}


# A converter returns [] for arguments that Qwen3-VL has no call for.
_COMMON_CONVERTERS: dict[str, Callable[[Arguments], list[Call]]] = {
    "type": _make_converter("type", text="text"),
    "terminate": lambda action: [{"action": "terminate", "status": action.get("status", "success")}],
    "wait": _convert_wait,
    "response": _make_converter("answer", text="text"),
}
_DESKTOP_CONVERTERS = _COMMON_CONVERTERS | {
    "click": _convert_click,
    "drag": _convert_drag,
    "scroll": _convert_scroll,
    "key": _make_converter("key", keys="keys"),
    "mouse_move": _make_converter("mouse_move", coordinate="coordinate"),
}
_MOBILE_CONVERTERS = _COMMON_CONVERTERS | {
    "tap": _convert_tap,
    "long_press": _convert_long_press,
    "swipe": _make_converter("swipe", coordinate="start_coordinate", coordinate2="coordinate"),
    "system_button": _make_converter("system_button", button="button"),
    "open_app": _make_converter("open", text="app_name"),
}


def infer_platform(names: set[str]) -> str:
    """Infer the platform from the `names` of the called tools."""
    return "mobile" if names & {"mobile", *_MOBILE_CONVERTERS.keys() - _COMMON_CONVERTERS.keys()} else "desktop"
