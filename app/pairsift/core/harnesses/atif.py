"""Converting the tool calls of an ATIF trajectory, which keep each vendor's own syntax, to Qwen3-VL actions."""

from typing import Any

from pairsift.core.harnesses.pyautogui import convert_pyautogui_source
from pairsift.core.rollouts.tool_calls import Call
from pairsift.core.trajectories.actions import PIXELS_PER_CLICK
from pairsift.core.trajectories.coordinates import CoordinateSystem, get_model_coordinates

_QWEN_TOOLS = ("mobile_use", "computer_use")
# Anthropic's and OpenAI's computer tools, and that of Harbor's own agent.
_COMPUTER_TOOLS = ("computer", "computer_call", "computer_action", "computer_use_preview")
_SCROLLS = {"up": ("scroll", 1), "down": ("scroll", -1), "left": ("hscroll", -1), "right": ("hscroll", 1)}


def convert_atif_call(tool: str, arguments: dict[str, Any]) -> list[Call]:
    """A call without an exact equivalent stays a call of `tool`."""
    values = {key: value for key, value in arguments.items() if value is not None}
    match values:
        case {"action": str(name)} if tool in _QWEN_TOOLS and name:
            return [values]
        case {"code": str(source), **rest} if not rest and "pyautogui." in source:
            actions = convert_pyautogui_source(source)
            return actions if "action" in actions[0] else [{"name": tool, "arguments": values}]
        case {"action": dict(action)} if tool in _COMPUTER_TOOLS and len(values) == 1:
            return convert_atif_call(tool, action)
        case {"action": str(name), **rest} | {"type": str(name), **rest} if tool in _COMPUTER_TOOLS and name:
            return _convert_computer_action(name, rest)
    return [{"name": tool, "arguments": values}]


def get_tool_platform(tools: set[str]) -> str | None:
    if "mobile_use" in tools:
        return "mobile"
    return None if tools.isdisjoint((*_QWEN_TOOLS, *_COMPUTER_TOOLS)) else "desktop"


def infer_atif_coordinates(tools: set[str], model: str) -> CoordinateSystem:
    """ATIF records no units. Qwen's tools use the model's own, and the other vendors' use pixels."""
    if tools.isdisjoint(_QWEN_TOOLS):
        return CoordinateSystem.pixels
    return get_model_coordinates(model) or CoordinateSystem.grid


def _convert_computer_action(name: str, arguments: dict[str, Any]) -> list[Call]:
    """Arguments without an equivalent are kept."""
    if "x" in arguments and "y" in arguments:
        arguments["coordinate"] = [arguments.pop("x"), arguments.pop("y")]
    if name == "click" and arguments.get("button", "left") in ("left", "right", "middle"):
        name = f"{arguments.pop('button', 'left')}_click"
    match name, arguments:
        case "move", _:
            name = "mouse_move"
        case "key", {"text": str(keys), **rest}:
            arguments = {"keys": keys.split("+") if all(keys.split("+")) else [keys]} | rest
        case "keypress", {"keys": list()}:
            name = "key"
        case "wait", {"duration": seconds, **rest}:
            arguments = {"time": seconds} | rest
        case "left_click_drag", {"start_coordinate": start, **rest}:
            return [{"action": "mouse_move", "coordinate": start}, {"action": name} | rest]
        case "drag", {"path": [{"x": x, "y": y}, {"x": end_x, "y": end_y}], **rest}:
            return _convert_drag([x, y], [end_x, end_y], rest)
        case "drag", {"coordinate": start, "end_x": end_x, "end_y": end_y, **rest}:
            return _convert_drag(start, [end_x, end_y], rest)
        case "scroll", {"scroll_direction": str(direction), "scroll_amount": int(count), **rest} if (
            direction in _SCROLLS
        ):
            name, sign = _SCROLLS[direction]
            return _convert_scroll(name, sign * count * PIXELS_PER_CLICK, rest)
        case "scroll", {"scroll_y": int(pixels), **rest} if pixels and not rest.pop("scroll_x", 0):
            return _convert_scroll("scroll", -pixels, rest)
        case "scroll", {"scroll_x": int(pixels), **rest} if not rest.pop("scroll_y", 0):
            return _convert_scroll("hscroll", pixels, rest)
    return [{"action": name} | arguments]


def _convert_drag(start: Any, end: Any, arguments: dict[str, Any]) -> list[Call]:
    return [{"action": "mouse_move", "coordinate": start}, {"action": "left_click_drag", "coordinate": end} | arguments]


def _convert_scroll(name: str, pixels: int, arguments: dict[str, Any]) -> list[Call]:
    moves = [{"action": "mouse_move", "coordinate": arguments.pop("coordinate")}] if "coordinate" in arguments else []
    return [*moves, {"action": name, "pixels": pixels} | arguments]
