"""Simulate a scripted trajectory against the demo apps: each move gives tool calls and the next screen."""

import json
import random
from dataclasses import dataclass
from functools import cache
from typing import Any

from pairsift.demo.action_text import format_action_text
from pairsift.demo.apps.launcher import APPS
from pairsift.demo.devices import PHONE, Device
from pairsift.demo.drawing.canvas import Canvas, Screen, Target
from pairsift.demo.scenarios.dsl import Move, ScriptedTrajectory

Arguments = dict[str, Any]

_STEPS_PER_MINUTE = 4
_MAX_COORDINATE_OFFSET = 8
_SWIPE_LENGTH = 400


@dataclass(frozen=True)
class View:
    """The state that determines a screenshot."""

    device: Device
    screen: Screen
    clock: str

    def build_canvas(self) -> Canvas:
        return self.device.draw_screen(self.screen, self.clock)


@dataclass(frozen=True)
class SimulatedStep:
    view: View
    action_text: str
    calls: list[Arguments]
    response: str


@dataclass(frozen=True)
class SimulatedTrajectory:
    steps: list[SimulatedStep]
    final_view: View


@cache
def simulate_trajectory(trajectory: ScriptedTrajectory) -> SimulatedTrajectory:
    device = trajectory.task.device
    view = View(device, device.start_screen, _format_clock(0))
    steps = []
    for step_index, move in enumerate(trajectory.moves):
        calls, next_screen = _apply_move(trajectory, move, view)
        text = format_action_text(trajectory, step_index)
        response = _format_response(device, text, calls) if calls else move.text
        steps.append(SimulatedStep(view, text, calls, response))
        view = View(device, next_screen or view.screen, _format_clock(step_index + 1))
    return SimulatedTrajectory(steps, view)


def _format_clock(step: int) -> str:
    return f"9:{41 + step // _STEPS_PER_MINUTE}"


def _format_response(device: Device, text: str, calls: list[Arguments]) -> str:
    bodies = (json.dumps({"name": device.tool, "arguments": call}, ensure_ascii=False) for call in calls)
    return "\n".join([f"Action: {text}", *(f"<tool_call>\n{body}\n</tool_call>" for body in bodies)])


def _apply_move(trajectory: ScriptedTrajectory, move: Move, view: View) -> tuple[list[Arguments], Screen | None]:
    """Return the tool calls of `move` and the next screen, or None if the screen does not change."""
    canvas = view.build_canvas()
    match move.gesture:
        case "type":
            return [{"action": "type", "text": move.text}], canvas.on_type(move.text) if canvas.on_type else None
        case "press" if view.device is PHONE:
            # Home, and Back from an app's first screen, both leave the app.
            return [{"action": "system_button", "button": move.text}], canvas.keys.get(move.text, PHONE.start_screen)
        case "press":
            return [{"action": "key", "keys": move.text.split("+")}], canvas.keys.get(move.text)
        case "open":
            return [{"action": "open", "text": move.text}], APPS[move.text]
        case "answer":
            return [{"action": "answer", "text": move.text}], None
        case "finish" | "give_up":
            return [{"action": "terminate", "status": "success" if move.gesture == "finish" else "failure"}], None
        case "say":
            return [], None
        case _:
            return _apply_pointer_move(trajectory, move, canvas)


def _apply_pointer_move(
    trajectory: ScriptedTrajectory, move: Move, canvas: Canvas
) -> tuple[list[Arguments], Screen | None]:
    is_phone = trajectory.task.device is PHONE
    target = _find_target(canvas, move.target)
    point = _sample_coordinate(trajectory, target)
    reaction: str = move.gesture
    calls: list[Arguments]
    match move.gesture:
        case "tap":
            calls = [{"action": "click" if is_phone else "left_click", "coordinate": point}]
        case "long_press":
            calls = [{"action": "long_press", "coordinate": point, "time": 1}]
        case "drag":
            reaction, end = f"drop on {move.text}", _sample_coordinate(trajectory, _find_target(canvas, move.text))
            calls = [{"action": "mouse_move", "coordinate": point}, {"action": "left_click_drag", "coordinate": end}]
        case "scroll":
            reaction, calls = move.text, _build_scroll_calls(point, move.text, is_phone)
        case _:
            calls = [{"action": move.gesture, "coordinate": point}]
    return calls, target.reactions.get(reaction)


def _build_scroll_calls(point: list[int], direction: str, is_phone: bool) -> list[Arguments]:
    sign = -1 if direction == "down" else 1
    if not is_phone:
        return [{"action": "mouse_move", "coordinate": point}, {"action": "scroll", "pixels": sign * 300}]
    x, y = point
    half_distance = sign * _SWIPE_LENGTH // 2
    return [{"action": "swipe", "coordinate": [x, y - half_distance], "coordinate2": [x, y + half_distance]}]


def _find_target(canvas: Canvas, name: str) -> Target:
    return {target.name: target for target in canvas.targets}[name]


def _sample_coordinate(trajectory: ScriptedTrajectory, target: Target) -> list[int]:
    """Return a point near the target's center. It is fixed per model and target, so that loops repeat exactly."""
    generator = random.Random(f"{trajectory.model} {target.name}")
    return [
        axis + round(_MAX_COORDINATE_OFFSET * (2 * generator.random() - 1))
        for axis in trajectory.task.device.normalize_point(*target.box.center)
    ]
