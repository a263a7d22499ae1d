"""Converting MobileWorld's actions to `mobile_use` actions in device pixels."""

import re
from typing import Any

from pairsift.core.rollouts.tool_calls import Call

ENDING_ACTIONS = frozenset({"answer", "finished", "status", "unknown", "error_env"})
_BUTTONS = {"navigate_home": "Home", "navigate_back": "Back", "keyboard_enter": "Enter"}
# The server swipes against a vertical scroll, but along a horizontal one.
_SWIPE_DIRECTIONS = {"up": "down", "down": "up", "left": "left", "right": "right"}
_FAILURE_STATUSES = frozenset({"infeasible", "failure", "failed", "fail", "task failed"})
_STATUS_REPLY = re.compile(r"""["']action_type["']\s*:\s*["']status["']""")


def convert_mobileworld_action(action: dict[str, Any], reply: str) -> Call:
    """Arguments without an equivalent are kept, and an action without one becomes a call of its own tool."""
    arguments = {key: value for key, value in action.items() if value is not None}
    name = str(arguments.pop("action_type", "unknown"))
    match name, dict(arguments):
        case "click" | "double_tap" | "long_press" | "swipe", {"x": x, "y": y, **rest}:
            return {"action": name, "coordinate": [x, y]} | rest
        case "drag", {"start_x": x, "start_y": y, "end_x": end_x, "end_y": end_y, **rest}:
            return {"action": "swipe", "coordinate": [x, y], "coordinate2": [end_x, end_y]} | rest
        case "scroll", {"direction": str(direction), **rest} if direction in _SWIPE_DIRECTIONS:
            return {"action": "swipe", "direction": _SWIPE_DIRECTIONS[direction]} | rest
        case "input_text", {"text": _}:
            return {"action": "type"} | arguments
        case "open_app", {"app_name": app_name, **rest}:
            return {"action": "open", "text": app_name} | rest
        case "wait", _:
            return {"action": "wait", "time": 1} | arguments
        # The harness logs a model's `status` action as one of these two answers.
        case "answer", {"text": "task finished" | "task failed" as text} if _STATUS_REPLY.search(reply):
            return _build_termination(text)
        case "answer" | "swipe", _:
            return {"action": name} | arguments
        case "status", {"goal_status": str(status), **rest}:
            return _build_termination(status) | rest
        case "finished", _:
            text = str(arguments.get("text", ""))
            is_status = text.lower() in {"", "success", *_FAILURE_STATUSES}
            return _build_termination(text) | ({} if is_status else arguments)
        case "mcp", {"action_name": str(tool)} if tool:
            return {"name": tool, "arguments": arguments.get("action_json", {})}
    if name in _BUTTONS:
        return {"action": "system_button", "button": _BUTTONS[name]} | arguments
    return {"name": name or "unknown", "arguments": arguments}


def _build_termination(status: str) -> Call:
    return {"action": "terminate", "status": "failure" if status.lower() in _FAILURE_STATUSES else "success"}
