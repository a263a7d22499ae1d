"""Corrections of a step: writing an action in a trajectory's own response format, and checking a response."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from pairsift.core.rollouts.render_checks import SPECIAL_TOKEN, list_missing_arguments
from pairsift.core.rollouts.tool_calls import format_response
from pairsift.core.trajectories.action_labels import format_action_label
from pairsift.core.trajectories.actions import CLICK_KINDS, PIXELS_PER_CLICK, Action, ActionKind, parse_action
from pairsift.core.trajectories.comparison import are_steps_equal
from pairsift.core.trajectories.coordinates import CoordinateSystem, Point, get_coordinate_extent
from pairsift.core.trajectories.features import get_platform
from pairsift.core.trajectories.models import Trajectory
from pairsift.core.trajectories.quality_gates import find_bad_call_step
from pairsift.core.trajectories.responses import parse_response
from pairsift.core.trajectories.ui_tars import format_ui_tars_call
from pairsift.errors import UserError

CorrectionKind = Literal[
    "tap", "long_press", "double_click", "right_click", "swipe", "drag", "scroll",
    "type", "key", "button", "open", "wait", "answer", "terminate",
]  # fmt: skip
CallSyntax = Literal["JSON", "XML", "UI-TARS"]

_SCROLL_CLICK_COUNT = 3
_WAIT_SECONDS = 2
_COMMON_NAMES = {name: name for name in ("type", "key", "wait", "answer", "terminate")}
# Qwen3-VL's name of each kind of action, by tool.
_ACTION_NAMES = {
    "mobile_use": _COMMON_NAMES
    | {"tap": "click", "long_press": "long_press", "swipe": "swipe", "button": "system_button", "open": "open"},
    "computer_use": _COMMON_NAMES
    | {"tap": "left_click", "drag": "left_click_drag"}
    | {name: name for name in ("double_click", "right_click", "scroll")},
}


class CorrectionAction(NamedTuple):
    """Points are fractions of the step's screenshot, from its top left corner."""

    kind: CorrectionKind
    point: Point | None = None
    end_point: Point | None = None
    text: str = ""
    # The `Action:` line, and the thought if the trajectory has thoughts. The default is the action's label.
    description: str = ""


def list_correction_kinds(trajectory: Trajectory) -> list[str]:
    return list(_ACTION_NAMES[_detect_tool(trajectory)])


def format_correction(
    trajectory: Trajectory, step: int, action: CorrectionAction, coordinates: CoordinateSystem
) -> str:
    """Return a response with `action`, in the syntax, labels and coordinate units of `trajectory`."""
    used_actions, tool = _list_valid_actions(trajectory), _detect_tool(trajectory)
    if action.kind not in _ACTION_NAMES[tool]:
        raise UserError(f"{tool} has no action of kind {action.kind}. Use {', '.join(_ACTION_NAMES[tool])}.")
    extent = get_coordinate_extent(coordinates, _get_screen_size(trajectory, step))
    examples = [used for used in used_actions if used.tool == tool] or used_actions
    calls = [_adapt_call(tool, arguments, examples) for arguments in _build_arguments(tool, action, extent)]
    parsed = [parse_action(call["name"], call["arguments"], "") for call in calls]
    # The nearest response with a call shows the format.
    nearest_steps = sorted(range(len(trajectory.steps)), key=lambda index: abs(index - step))
    template = next((index for index in nearest_steps if trajectory.responses[index].actions), step)
    match _detect_syntax(trajectory.stripped_responses[template]):
        case "UI-TARS":
            body = format_ui_tars_call(parsed, used_actions)
        case "XML":
            body = "\n".join(map(_format_xml_call, calls))
        case _:
            body = format_response("", calls)
    description = " ".join(action.description.split()) or f"{format_action_label(parsed[-1])}."
    response = _format_head(trajectory, template, description) + body
    if are_steps_equal(parse_response(response), trajectory.responses[step], tolerance=(0, 0)):
        raise UserError("The correction is the action that the run already takes at this step. Choose another.")
    return response


def find_correction_problem(
    trajectory: Trajectory, step: int, response: str, coordinates: CoordinateSystem
) -> str | None:
    """Return why `response` cannot be trained on at `step`, or None."""
    markers, parsed = trajectory.markers, parse_response(response)
    reserved = (markers.end, markers.image, *SPECIAL_TOKEN.findall(response))
    if token := next((token for token in reserved if token in response), None):
        return f"it contains the special token {token}"
    if response == trajectory.stripped_responses[step]:
        return "it equals the run's own response"
    if any(action.is_broken for action in parsed.actions):
        return "its tool call is malformed"
    if find_bad_call_step([parsed], coordinates, _get_screen_size(trajectory, step)) is not None:
        return "it has a point outside the screen"
    syntaxes = set(filter(None, map(_detect_syntax, trajectory.stripped_responses)))
    if syntaxes and (syntax := _detect_syntax(response)) and syntax not in syntaxes:
        return f"its call is in {syntax} syntax, and the run's calls are in {' and '.join(sorted(syntaxes))}"
    if not parsed.actions and syntaxes and re.search(r"(?m)^Action:|[\"']arguments[\"']\s*:", response):
        return "it announces an action, but has no tool call"
    if not (parsed.actions or parsed.text):
        return "it has neither an action nor a reply"
    # A call that has the form of one of the run's own is valid for its model.
    used_forms = {_get_call_form(used) for item in trajectory.responses for used in item.actions}
    for action in (action for action in parsed.actions if _get_call_form(action) not in used_forms):
        if action.kind is ActionKind.other and action.tool in _ACTION_NAMES:
            return f"{action.tool} has no action {action.name[:40]!r}"
        if missing_names := list_missing_arguments(action):
            return f"its action {action.name} has no {', '.join(missing_names)}"
    return None


def apply_correction(trajectory: Trajectory, step: int, response: str) -> Trajectory:
    """Return the steps up to `step`, the last with `response` between its original padding and end marker."""
    original, stripped = trajectory.steps[step], trajectory.stripped_responses[step]
    start = len(original.response) - len(original.response.lstrip())
    text = original.response[:start] + response + original.response[start + len(stripped) :]
    return replace(trajectory, steps=(*trajectory.steps[:step], original._replace(response=text)))


def _list_valid_actions(trajectory: Trajectory) -> list[Action]:
    return [action for response in trajectory.responses for action in response.actions if not action.is_broken]


def _detect_tool(trajectory: Trajectory) -> str:
    default_tool = "mobile_use" if get_platform(trajectory) == "mobile" else "computer_use"
    return next((used.tool for used in _list_valid_actions(trajectory) if used.tool in _ACTION_NAMES), default_tool)


def _get_call_form(action: Action) -> tuple[str, str, frozenset[str]]:
    return action.tool, action.name, frozenset(action.arguments)


def _get_screen_size(trajectory: Trajectory, step: int) -> tuple[int, int] | None:
    screenshot = trajectory.step_screenshots[step]
    return screenshot.size if screenshot else trajectory.screen_size


def _detect_syntax(response: str) -> CallSyntax | None:
    if not (actions := parse_response(response).actions):
        return None
    if actions[0].raw_text.startswith("<function="):
        return "XML"
    return "JSON" if "tool_call>" in response else "UI-TARS"


def _build_arguments(tool: str, action: CorrectionAction, extent: tuple[int, int] | None) -> list[dict[str, Any]]:
    """Return the arguments of each of Qwen3-VL's calls for `action`."""

    def scale_point(point: Point | None, name: str) -> list[int]:
        if point is None:
            raise UserError(f"A correction of kind {action.kind} requires `{name}`.")
        if extent is None:
            raise UserError("The run has pixel coordinates and no screenshot. Pass the correction as `response`.")
        return [min(round(fraction * length), length - 1) for fraction, length in zip(point, extent, strict=True)]

    arguments: dict[str, Any] = {"action": _ACTION_NAMES[tool][action.kind]}
    if action.kind in CLICK_KINDS:
        return [arguments | {"coordinate": scale_point(action.point, "point")}]
    if action.kind in ("swipe", "drag"):
        start, end = scale_point(action.point, "point"), scale_point(action.end_point, "end_point")
        if action.kind == "swipe":
            return [arguments | {"coordinate": start, "coordinate2": end}]
        return [{"action": "mouse_move", "coordinate": start}, arguments | {"coordinate": end}]
    if action.kind == "wait":
        return [arguments | {"time": _WAIT_SECONDS}]
    choices = {"scroll": ("up", "down"), "terminate": ("success", "failure")}.get(action.kind, ())
    if not action.text or (choices and action.text not in choices):
        expected = f": {' or '.join(choices)}" if choices else ""
        raise UserError(f"A correction of kind {action.kind} requires `text`{expected}.")
    if action.kind == "scroll":
        return [arguments | {"pixels": _SCROLL_CLICK_COUNT * PIXELS_PER_CLICK * (1 if action.text == "up" else -1)}]
    if action.kind == "key" and tool == "computer_use":
        return [arguments | {"keys": [key.strip().lower() for key in action.text.split("+")]}]
    if action.kind == "button":
        return [arguments | {"button": action.text.capitalize()}]
    return [arguments | {"status" if action.kind == "terminate" else "text": action.text}]


def _adapt_call(tool: str, arguments: dict[str, Any], used_actions: list[Action]) -> dict[str, Any]:
    """If the trajectory has an action with the same kind and arguments under another name, use that name."""
    kind, names = parse_action(tool, arguments, "").kind, arguments.keys() - {"action"}
    for used in used_actions:
        if used.kind is kind and used.arguments.keys() - {"action"} == names and used.name != "hscroll":
            return {"name": used.tool, "arguments": {**used.arguments, **{name: arguments[name] for name in names}}}
    return {"name": tool, "arguments": arguments}


def _format_xml_call(call: Mapping[str, Any]) -> str:
    parameters = "".join(
        f"<parameter={name}>\n{value if isinstance(value, str) else json.dumps(value)}\n</parameter>\n"
        for name, value in call["arguments"].items()
    )
    return f"<tool_call>\n<function={call['name']}>\n{parameters}</function>\n</tool_call>"


def _format_head(trajectory: Trajectory, template: int, description: str) -> str:
    """Return the text before the call. The template's own text argues for another action, so none of it is reused."""
    text, response = trajectory.stripped_responses[template], trajectory.responses[template]
    head = text.partition("<tool_call>")[0]
    thinking, has_thinking, head = head.rpartition("</think>")
    parts = []
    if has_thinking:
        parts.append("<think>\n" * thinking.startswith("<think>") + f"{description}\n</think>\n\n")
    if re.search("(?m)^Thought:", head):
        parts.append(f"Thought: {description}\n")
    label = "Action: " if re.search("(?m)^Action:", head) else ""
    if _detect_syntax(text) == "UI-TARS":
        parts.append(label)
    elif response.text:
        parts.append(f"{label}{description}" + ("\n\n" if head.endswith("\n\n") else "\n"))
    return "".join(parts)
