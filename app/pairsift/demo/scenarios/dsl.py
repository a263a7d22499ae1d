"""The DSL for demo trajectories. A move names its target, and the simulator computes the coordinates."""

from dataclasses import dataclass
from typing import Literal

from pairsift.demo.devices import PHONE, Device

TEACHER, STUDENT = "demo-teacher", "demo-student"

Gesture = Literal[
    "tap",
    "long_press",
    "double_click",
    "right_click",
    "drag",
    "scroll",
    "type",
    "press",
    "open",
    "answer",
    "finish",
    "give_up",
    "say",
]


@dataclass(frozen=True)
class Move:
    """`text` is the typed text, key, app name or message, a scroll's direction, or a drag's destination."""

    gesture: Gesture
    target: str = ""
    text: str = ""
    purpose: str = ""


@dataclass(frozen=True)
class ScriptedTask:
    task_id: str
    instruction: str
    device: Device = PHONE


@dataclass(frozen=True)
class ScriptedTrajectory:
    task: ScriptedTask
    model: str
    moves: tuple[Move, ...]
    episode_return: float
    checker_reason: str = ""
    truncated: bool = False
    has_final_screenshot: bool = False


@dataclass(frozen=True)
class ScriptedPair:
    """`planted_defects` lists the defects that the pair demonstrates."""

    chosen: ScriptedTrajectory
    rejected: ScriptedTrajectory
    planted_defects: tuple[str, ...] = ()


def build_failure(
    task: ScriptedTask, model: str, *moves: Move, episode_return: float = 0.0, checker_reason: str = "", **flags: bool
) -> ScriptedTrajectory:
    """`flags` are the boolean fields of `ScriptedTrajectory`."""
    return ScriptedTrajectory(task, model, moves, episode_return, checker_reason, **flags)


def build_success(task: ScriptedTask, model: str, *moves: Move, **flags: bool) -> ScriptedTrajectory:
    return ScriptedTrajectory(task, model, moves, 1.0, "", **flags)


def tap_target(target: str, purpose: str = "") -> Move:
    return Move("tap", target, purpose=purpose)


def scroll_target(target: str, direction: Literal["up", "down"], purpose: str = "") -> Move:
    """`direction` is the viewport's; a swipe goes in the opposite direction."""
    return Move("scroll", target, direction, purpose)


def type_text(text: str, purpose: str = "") -> Move:
    return Move("type", text=text, purpose=purpose)


def press_keys(keys: str, purpose: str = "") -> Move:
    return Move("press", text=keys, purpose=purpose)


def open_app(name: str) -> Move:
    return Move("open", text=name)


def submit_answer(text: str) -> Move:
    return Move("answer", text=text)


def finish_task(outcome: str) -> Move:
    return Move("finish", text=outcome)
