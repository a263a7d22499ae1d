"""Converting pyautogui source to `computer_use` actions in screen pixels. The source is parsed and never run."""

import ast
import math
import warnings
from collections.abc import Iterator
from typing import Any

from pairsift.core.rollouts.tool_calls import Call
from pairsift.core.trajectories.actions import PIXELS_PER_CLICK

# OSWorld's prompt asks for a short sleep between statements. A longer one is the agent's own decision.
MAX_PAUSE_SECONDS = 1
MAX_KEY_PRESS_COUNT = 100
_SOURCE_NAME = "pyautogui-source"
_TIMING_PARAMETERS = frozenset({"interval", "duration", "tween", "logScreenshot", "_pause"})
_CLICKS = {
    ("left", 1): "left_click",
    ("left", 2): "double_click",
    ("left", 3): "triple_click",
    ("right", 1): "right_click",
    ("middle", 1): "middle_click",
}
# The positional parameters of each supported function.
_PARAMETERS = {
    name: parameters.split()
    for names, parameters in {
        "click": "x y clicks interval button duration",
        "leftClick rightClick middleClick": "x y interval duration",
        "doubleClick tripleClick": "x y interval button duration",
        "moveTo": "x y duration",
        "dragTo": "x y duration tween button",
        "scroll vscroll hscroll": "clicks x y",
        "write typewrite": "message interval",
        "press": "keys presses interval",
        "hotkey": "keys",
        "keyDown keyUp": "key",
        "sleep": "seconds",
    }.items()
    for name in names.split()
}

# Models write invalid escape sequences, which Python accepts with a warning.
warnings.filterwarnings("ignore", category=SyntaxWarning, module=_SOURCE_NAME)


def convert_pyautogui_source(source: str) -> list[Call]:
    """If any statement has no exact equivalent, all of `source` becomes one call of the tool `python`."""
    try:
        statements = ast.parse(source.strip(), _SOURCE_NAME).body
        actions = list(_convert_calls([_parse_call(node) for node in statements if not _is_setup(node)]))
    except SyntaxError, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, MemoryError:
        actions = []
    if any(action["action"] != "wait" for action in actions):
        actions = [action for action in actions if action.get("time", math.inf) > MAX_PAUSE_SECONDS]
    return _merge_moves_into_clicks(actions) or [{"name": "python", "arguments": {"code": source}}]


def _is_setup(node: ast.stmt) -> bool:
    match node:
        case ast.Import(names=aliases):
            return not any(alias.asname for alias in aliases)
        case ast.Assign(targets=[ast.Attribute(value=ast.Name(id="pyautogui"), attr="FAILSAFE" | "PAUSE")]):
            return isinstance(node.value, ast.Constant)
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _parse_call(node: ast.stmt) -> tuple[str, dict[str, Any]]:
    """Return the function's name and its literal arguments by parameter name."""
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(module), name), positional, keywords)) if (
            module == "pyautogui" or (module, name) == ("time", "sleep")
        ):
            values = [ast.literal_eval(value) for value in positional]
            if name == "hotkey" and all(isinstance(value, str) for value in values):
                values = [values]
            arguments = dict(zip(_PARAMETERS[name][: len(values)], values, strict=True))
            for keyword in keywords:
                if keyword.arg in _TIMING_PARAMETERS:
                    continue
                if keyword.arg not in _PARAMETERS[name] or keyword.arg in arguments:
                    raise ValueError(f"unexpected argument {keyword.arg}")
                arguments[keyword.arg] = ast.literal_eval(keyword.value)
            return name, arguments
    raise ValueError("not a pyautogui call")


def _convert_calls(calls: list[tuple[str, dict[str, Any]]]) -> Iterator[Call]:
    """`keyDown` and `keyUp` convert only where they form a key combination."""
    held_keys: list[str] = []
    previous_name = ""
    for name, arguments in calls:
        if name == "keyDown":
            held_keys += _parse_keys(arguments["key"])
        elif name == "keyUp":
            if previous_name == "keyDown":
                yield {"action": "key", "keys": held_keys.copy()}
            held_keys.remove(arguments["key"])
        elif held_keys and name != "press":
            raise ValueError(f"{name} while a key is held")
        else:
            for action in _convert_call(name, arguments):
                yield action | {"keys": held_keys + action["keys"]} if held_keys else action
        previous_name = name
    if held_keys:
        raise ValueError("a key is never released")


def _convert_call(name: str, arguments: dict[str, Any]) -> list[Call]:
    point = _parse_point(arguments)
    button = arguments.get("button", "left").lower().replace("primary", "left").replace("secondary", "right")
    match name:
        case "moveTo" if point:
            return [{"action": "mouse_move", **point}]
        case "dragTo" if point and button == "left":
            return [{"action": "left_click_drag", **point}]
        case "scroll" | "vscroll" | "hscroll":
            pixels = int(_parse_number(arguments["clicks"])) * PIXELS_PER_CLICK
            scroll = {"action": "hscroll" if name == "hscroll" else "scroll", "pixels": pixels}
            return [{"action": "mouse_move", **point}, scroll] if point else [scroll]
        case "write" | "typewrite" if isinstance(arguments["message"], str):
            return [{"action": "type", "text": arguments["message"]}]
        case "write" | "typewrite":
            return [{"action": "key", "keys": [key]} for key in _parse_keys(arguments["message"])]
        case "press" if 0 < (press_count := arguments.get("presses", 1)) <= MAX_KEY_PRESS_COUNT:
            return [{"action": "key", "keys": [key]} for key in _parse_keys(arguments["keys"]) * press_count]
        case "hotkey":
            return [{"action": "key", "keys": _parse_keys(arguments["keys"])}]
        case "sleep":
            return [{"action": "wait", "time": _parse_number(arguments["seconds"])}]
        case "leftClick" | "rightClick" | "middleClick":
            return [{"action": _CLICKS[name.removesuffix("Click"), 1], **point}]
        case "click" | "doubleClick" | "tripleClick":
            click_count = {"doubleClick": 2, "tripleClick": 3}.get(name, arguments.get("clicks", 1))
            return [{"action": _CLICKS[button, click_count], **point}]
    raise ValueError(f"unsupported arguments of {name}")


def _merge_moves_into_clicks(actions: list[Call]) -> list[Call]:
    merged: list[Call] = []
    for action in actions:
        is_bare_click = action["action"] in _CLICKS.values() and "coordinate" not in action
        merged.append(merged.pop() | action if is_bare_click and merged and _is_move(merged[-1]) else action)
    return merged


def _is_move(action: Call) -> bool:
    return bool(action["action"] == "mouse_move")


def _parse_point(arguments: dict[str, Any]) -> Call:
    """Return the `coordinate` argument, or {} for the pointer's current position."""
    x, y = arguments.get("x"), arguments.get("y")
    if y is None:
        if x is None:
            return {}
        x, y = x
    return {"coordinate": [_parse_number(x), _parse_number(y)]}


def _parse_number(value: Any) -> Any:
    if type(value) not in (int, float) or not math.isfinite(value):
        raise ValueError("not a finite number")
    return value


def _parse_keys(value: Any) -> list[str]:
    keys = [value] if isinstance(value, str) else list(value)
    if not keys or not all(isinstance(key, str) for key in keys):
        raise ValueError("not a list of key names")
    return keys
