"""Converting MobileGym's actions to `mobile_use` actions, and its judge's findings to text."""

import json
from typing import Any

from pairsift.core.rollouts.tool_calls import Call
from pairsift.core.trajectories.actions import parse_number, parse_point

_POINT_ACTIONS = {"CLICK": "click", "DOUBLE_TAP": "double_tap", "LONG_PRESS": "long_press"}
_TEXT_ACTIONS = {"TYPE": "type", "AWAKE": "open", "ANSWER": "answer"}
_BUTTONS = {"BACK": "Back", "HOME": "Home", "ENTER": "Enter", "RECENT": "Menu"}
MAX_FINDING_LENGTH = 300


def convert_mobilegym_action(name: str, data: dict[str, Any], scale: float) -> list[Call]:
    """Points are multiplied by `scale`. An action without an equivalent becomes a call of its own tool."""
    arguments = {key: value for key, value in data.items() if value is not None}
    point, start, end = (_scale_point(arguments.get(key), scale) for key in ("point", "point1", "point2"))
    seconds = parse_number(arguments.get("value", 1))

    def build_action(action: Call, *converted_keys: str) -> Call:
        return action | {key: value for key, value in arguments.items() if key not in converted_keys}

    if name == "LONG_PRESS" and point and (milliseconds := parse_number(arguments.get("duration"))):
        action = {"action": "long_press", "coordinate": point, "time": milliseconds / 1000}
        return [build_action(action, "point", "duration")]
    if name in _POINT_ACTIONS and point:
        return [build_action({"action": _POINT_ACTIONS[name], "coordinate": point}, "point")]
    if name in ("SWIPE", "DRAG") and start and end:
        action = {"action": name.lower(), "coordinate": start, "coordinate2": end}
        return [build_action(action, "point1", "point2")]
    if name in _TEXT_ACTIONS and "value" in arguments:
        # The environment taps the point before it types.
        taps = [{"action": "click", "coordinate": point}] if point and name == "TYPE" else []
        converted_keys = ["value", *(["point"] if taps else []), *([] if arguments.get("clear") else ["clear"])]
        return [*taps, build_action({"action": _TEXT_ACTIONS[name], "text": str(arguments["value"])}, *converted_keys)]
    if name in _BUTTONS:
        return [build_action({"action": "system_button", "button": _BUTTONS[name]})]
    if name == "WAIT" and seconds is not None:
        return [build_action({"action": "wait", "time": _round_number(seconds)}, "value")]
    if name in ("COMPLETE", "ABORT"):
        # Their message is commentary, which the judge does not read as an answer. It stays in `raw_action`.
        action = {"action": "terminate", "status": "success" if name == "COMPLETE" else "failure"}
        return [build_action(action, "return", "value")]
    return [{"name": name, "arguments": arguments}]


def describe_judge_findings(result: dict[str, Any]) -> str:
    """Return the failed checks and the side effects of a line of results.jsonl."""
    judge = result.get("judge") or {}
    issues = [issue for issue in judge.get("issues") or () if not (isinstance(issue, dict) and issue.get("passed"))]
    findings = [*map(_format_finding, issues)]
    findings += [f"unexpected change: {_format_finding(warning)}" for warning in judge.get("warnings") or ()]
    if judge.get("passed") and not result.get("is_success"):
        findings.append("the goal was reached, but the agent did not end with COMPLETE")
    return "; ".join(findings)


def _format_finding(finding: Any) -> str:
    match finding:
        case str(text) | {"reason": str(text)} if isinstance(finding, str) or len(finding) == 1:
            return text
        case dict():
            values = {key: value for key, value in finding.items() if key != "passed"}
            text = ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items())
        case _:
            text = json.dumps(finding, ensure_ascii=False)
    # A finding can hold an app's entire state.
    return text if len(text) <= MAX_FINDING_LENGTH else f"{text[:MAX_FINDING_LENGTH]}…"


def _scale_point(value: Any, scale: float) -> list[float] | None:
    point = parse_point([value.get("x"), value.get("y")] if isinstance(value, dict) else value)
    return [_round_number(number * scale) for number in point] if point else None


def _round_number(number: float) -> float:
    """Remove the noise of a multiplication, and the fraction of a whole number."""
    number = round(number, 3)
    return int(number) if number.is_integer() else number
