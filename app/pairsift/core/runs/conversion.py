"""Converting a `Run` to the target model's form: Qwen3-VL responses on the 0 to 1000 grid, and upstream's metadata.

The responses determine a run's identity, so a change to their form detaches the decisions on existing runs.
"""

import json
import re
from collections import Counter
from typing import Any

from pairsift.core.rollouts.context_window import Observation, PastStep
from pairsift.core.rollouts.tool_calls import Call, RolloutParseError, format_response
from pairsift.core.rollouts.transcripts import Rollout, Transcript
from pairsift.core.runs.models import Platform, Run, RunAction, RunStep
from pairsift.core.trajectories.actions import parse_number, parse_point
from pairsift.core.trajectories.coordinates import GRID_SIZE
from pairsift.core.trajectories.metadata import parse_json_object
from pairsift.core.trajectories.models import MAX_STEP_COUNT, Screenshot
from pairsift.core.trajectories.responses import parse_response

_GRID_EXTENT = GRID_SIZE, GRID_SIZE
_POINT_KEYS = ("coordinate", "coordinate2", "start_coordinate")
_AMOUNT_KEYS = ("pixels", "time")
_LEADING_KEYS = ("action", "direction", "button", "status", "keys", "text", *_POINT_KEYS, *_AMOUNT_KEYS)
_PLATFORMS_BY_ACTION: dict[str, Platform] = {
    **dict.fromkeys(("mobile_use", "swipe", "long_press", "system_button", "open", "double_tap"), "mobile"),
    **dict.fromkeys(("computer_use", "left_click", "right_click", "middle_click", "double_click"), "desktop"),
    **dict.fromkeys(("triple_click", "left_click_drag", "mouse_move", "scroll", "hscroll"), "desktop"),
}
# `text` is often the model's entire reply, whose calls `actions` repeats.
_CALL_BLOCK = re.compile(r"<tool_call>.*?(?:</tool_call>|\Z)", re.DOTALL)
_LABELS = ("Action:", "Thought:", "<think>")


def convert_run(run: Run, origin: str = "") -> Rollout:
    """Raises `RolloutParseError` if `run` has no steps, too many, or pixel coordinates without a screen size."""
    if not run.steps:
        raise RolloutParseError("it has no steps")
    if len(run.steps) > MAX_STEP_COUNT:
        raise RolloutParseError(f"it has {len(run.steps):,} steps, and the limit is {MAX_STEP_COUNT:,}")
    platform = run.platform or infer_run_platform(run)
    turns = [convert_step(step, platform, size) for step, size in zip(run.steps, _list_extents(run), strict=True)]
    if "coordinates" not in run.model_fields_set:
        _reject_fractional_points(run)
    screenshots: list[Screenshot] = []
    observations: list[list[Observation]] = []
    texts = ["", *(step.observation for step in run.steps)]
    for text, screenshot in zip(texts, [*(step.screenshot for step in run.steps), run.final_screenshot], strict=True):
        parts: list[str | int] = [text] if text else []
        if screenshot:
            parts.insert(0, len(screenshots))
            screenshots.append(screenshot)
        observations.append([Observation(tuple(parts), is_tool_result=bool(observations))])
    transcript = Transcript("mobile" if platform == "mobile" else "desktop", run.instruction, turns, observations)
    metadata_text = json.dumps(build_run_metadata(run, platform))
    return Rollout(origin, run.task_id, metadata_text, transcript, tuple(screenshots), run)


def convert_step(step: RunStep, platform: str, extent: tuple[int, int] | None = _GRID_EXTENT) -> PastStep:
    """`extent` is the screen's size in the step's coordinates, or None if it is unknown."""
    if step.training_text is not None:
        return PastStep(step.training_text, step.text)
    if not step.actions:
        if extent != _GRID_EXTENT and _has_call_with_point(step.text):
            raise RolloutParseError("a step has a call with pixel coordinates in its text, and no actions")
        return PastStep(step.text)
    calls = [_convert_action(action, platform, extent) for action in step.actions]
    text = _CALL_BLOCK.sub("", step.text).strip() if "<tool_call>" in step.text else step.text
    if text.startswith(_LABELS):
        return PastStep(f"{text}\n{format_response('', calls)}", parse_response(text).text)
    return PastStep(format_response(text, calls), text)


def build_run_metadata(run: Run, platform: str) -> dict[str, Any]:
    """Return upstream's metadata in its later format. A scalar under an unknown key counts as one of `fields`."""
    unknown = {key: value for key, value in (run.model_extra or {}).items() if not isinstance(value, dict | list)}
    values = {
        "env_id": run.environment,
        "task_id": run.task_id,
        "model_id": run.model,
        "episode_return": run.episode_return,
        "checker_reason": run.checker_reason,
        "run_id": run.run_id,
        "fields": unknown | run.fields,
    }
    others = {key: value for key, value in values.items() if value not in (None, "", {})}
    if (metadata := run.upstream_metadata) is not None:
        upstream_others = metadata.get("others")
        return metadata | {"others": (upstream_others if isinstance(upstream_others, dict) else {}) | others}
    others |= {"terminated": not run.truncated, "truncated": run.truncated}
    head = {"metadata_kind": "cua", "dims": [platform, "use"], "extra_tool_schemas": [], "valid_actions": None}
    return head | {"others": others}


def infer_run_platform(run: Run) -> Platform:
    """Use the actions that only one platform has, then the screen's orientation, then the form of a click."""
    actions = [action for step in run.steps for action in step.actions]
    if any("element" in action for action in actions):
        return "web"
    names = [str(action.get("action", action.get("name"))) for action in actions]
    if counts := Counter(filter(None, map(_PLATFORMS_BY_ACTION.get, names))):
        return counts.most_common(1)[0][0]
    if size := run.screen_size or _find_screenshot_size(run):
        return "mobile" if size[0] < size[1] else "desktop"
    return "mobile" if "click" in names else "desktop"


def _list_extents(run: Run) -> list[tuple[int, int] | None]:
    """A declared `screen_size` takes precedence, since screenshots may be scaled, but it follows their rotation."""
    if run.coordinates == "grid":
        return [_GRID_EXTENT] * len(run.steps)
    size, extents = run.screen_size or _find_screenshot_size(run), []
    for step in run.steps:
        if step.screenshot:
            short, long = sorted(run.screen_size or step.screenshot.size)
            size = (long, short) if step.screenshot.width > step.screenshot.height else (short, long)
        extents.append(size)
    return extents


def _reject_fractional_points(run: Run) -> None:
    """Fractions of the screen, read as points of the grid, would all be in its top left corner."""
    points = (parse_point(action.get(key)) for step in run.steps for action in step.actions for key in _POINT_KEYS)
    values = [value for point in points if point for value in point]
    if all(0 <= value <= 1 for value in values) and not all(value.is_integer() for value in values):
        raise RolloutParseError(f"its coordinates are fractions of the screen; multiply them by {GRID_SIZE}")


def _find_screenshot_size(run: Run) -> tuple[int, int] | None:
    screenshots = filter(None, [*(step.screenshot for step in run.steps), run.final_screenshot])
    return next((screenshot.size for screenshot in screenshots), None)


def _has_call_with_point(text: str) -> bool:
    return any(action.point or action.end_point for action in parse_response(text.strip()).actions)


def _convert_action(action: RunAction, platform: str, extent: tuple[int, int] | None) -> Call:
    if "action" in action:
        tool = "mobile_use" if platform == "mobile" else "computer_use"
        return {"name": tool, "arguments": _scale_points(_normalize_arguments(action, platform), extent)}
    arguments = action.get("arguments", {key: value for key, value in action.items() if key != "name"})
    if isinstance(arguments, str):  # as in OpenAI's tool calls
        arguments = parse_json_object(arguments) or arguments
    return {"name": action["name"], "arguments": _scale_points(arguments, extent)}


def _normalize_arguments(action: RunAction, platform: str) -> RunAction:
    """Make the response independent of how the writer orders keys and spells numbers and the action's name."""
    arguments = {key: action[key] for key in (*_LEADING_KEYS, *sorted(action)) if action.get(key) is not None}
    for key in _AMOUNT_KEYS:
        if (number := parse_number(arguments.get(key))) is not None:
            arguments[key] = _simplify_number(number)
    name = action["action"].strip().lower()
    if name in ("click", "left_click") and arguments.keys() == {"action", "coordinate"}:
        name = "click" if platform == "mobile" else "left_click"
    return arguments | {"action": name}


def _scale_points(arguments: Any, extent: tuple[int, int] | None) -> Any:
    if not isinstance(arguments, dict):
        return arguments
    scaled = dict(arguments)
    for key in _POINT_KEYS:
        if key in arguments and (point := parse_point(arguments[key])):
            if extent is None:
                raise RolloutParseError("its coordinates are pixels, but it has no screenshot and no screen_size")
            if extent != _GRID_EXTENT:
                point = round(point[0] / extent[0] * GRID_SIZE, 0), round(point[1] / extent[1] * GRID_SIZE, 0)
            scaled[key] = list(map(_simplify_number, point))
    return scaled


def _simplify_number(number: float) -> float:
    return int(number) if number.is_integer() else number
