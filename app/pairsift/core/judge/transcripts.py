"""A run as the judge reads it: JSON Lines without the model's name, its reasoning or its claim of success."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from pairsift.core.trajectories.actions import Action, ActionKind, get_explicit_arguments
from pairsift.core.trajectories.metadata import replace_surrogates
from pairsift.core.trajectories.models import MAX_STEP_COUNT, Screenshot, Trajectory

_MAX_CHECKER_REASON_LENGTH = 600
# Servers tokenize `<|im_end|>`, `<image>`, `[INST]` and `[img-0]` as control tokens even inside a message.
_CONTROL_TOKEN_START = re.compile(r"<|\[(?=/?[A-Z_]{3,}\]|img-)")


@dataclass(frozen=True)
class JudgedRun:
    identity: str
    trajectory: Trajectory
    # The source's returns, without curators' corrections. Copies of one run can have several.
    returns: tuple[float, ...]

    @property
    def original_step_count(self) -> int:
        """Steps are numbered as in the run that `identity` names, so that an opinion also fits its masked copies."""
        return self.trajectory.original_steps[-1] + 1


class DetailLevel(NamedTuple):
    """Limits for one run. Lengths are in characters."""

    note_length: int
    argument_length: int
    answer_length: int
    step_count: int
    screenshot_count: int


# In order of preference: a request uses the first level that fits in the context.
DETAIL_LEVELS = (
    DetailLevel(700, 1000, 3000, MAX_STEP_COUNT, 3),
    DetailLevel(300, 500, 2000, MAX_STEP_COUNT, 3),
    DetailLevel(160, 300, 1200, MAX_STEP_COUNT, 2),
    DetailLevel(80, 200, 800, 100, 2),
    DetailLevel(80, 120, 600, 40, 1),
    DetailLevel(40, 80, 400, 12, 1),
)


def encode_record(record: dict[str, Any]) -> str:
    """Return one line of JSON, in which no value can end its string or form a control token."""
    line = replace_surrogates(json.dumps(record, ensure_ascii=False))
    return _CONTROL_TOKEN_START.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


def shorten_text(text: str, max_length: int) -> str:
    """Remove the middle, since a text's conclusion is usually at its end."""
    half_length = max_length // 2
    return text if len(text) <= max_length else f"{text[:half_length]}…{text[-half_length:]}"


def select_screenshots(trajectory: Trajectory, count: int) -> list[tuple[str, Screenshot]]:
    """Return the last `count` distinct screenshots with their captions, oldest first."""
    steps = zip(trajectory.original_steps, trajectory.step_screenshots, strict=True)
    captions = {screenshot: f"before step {step}" for step, screenshot in steps}
    captions[trajectory.final_screenshot] = "after the last step"
    latest_first = dict.fromkeys(filter(None, (trajectory.final_screenshot, *reversed(trajectory.step_screenshots))))
    return [(captions[screenshot], screenshot) for screenshot in reversed(list(latest_first)[:count])]


def build_run_records(label: str, run: JudgedRun, level: DetailLevel, instruction: str) -> Iterator[dict[str, Any]]:
    """Yield the header and the steps. The header has the run's instruction if that differs from `instruction`."""
    trajectory, step_count = run.trajectory, len(run.trajectory.steps)
    header: dict[str, Any] = {"run": label, "step_count": run.original_step_count}
    if trajectory.instruction != instruction:
        header["own_instruction"] = trajectory.instruction
    if run.returns:
        header["checker_return"] = run.returns[0] if len(run.returns) == 1 else run.returns
    if reason := trajectory.metadata.checker_reason:
        header["checker_reason"] = shorten_text(reason, _MAX_CHECKER_REASON_LENGTH)
    if trajectory.metadata.truncated:
        header["stopped_by_harness"] = True
    yield header
    # Late steps decide the outcome, so they get two thirds of the limit.
    first_omitted = level.step_count // 3
    omitted = range(first_omitted, first_omitted + step_count - level.step_count)
    for step in range(step_count):
        if step not in omitted:
            yield _build_step_record(trajectory, step, level)
        elif step == first_omitted:
            yield {"omitted_steps": " to ".join(str(trajectory.original_steps[omitted[end]]) for end in (0, -1))}


def _build_step_record(trajectory: Trajectory, step: int, level: DetailLevel) -> dict[str, Any]:
    response = trajectory.responses[step]
    values: dict[str, Any] = {"actions": [_format_action(action, level) for action in response.actions]}
    is_claim = any(action.kind is ActionKind.terminate for action in response.actions)
    if not response.actions and step == len(trajectory.steps) - 1:
        values["final_message"] = shorten_text(response.text, level.answer_length)
    # Without a screenshot, the note is the only record of the last screen.
    elif not (is_claim and trajectory.step_screenshots[step]):
        values["note"] = shorten_text(response.text, level.note_length)
    values["result"] = shorten_text(trajectory.observations[step], level.note_length)
    return {"step": trajectory.original_steps[step]} | {key: value for key, value in values.items() if value}


def _format_action(action: Action, level: DetailLevel) -> str:
    arguments = get_explicit_arguments(action.arguments, action.name)
    if action.kind is ActionKind.terminate and action.text == "success":
        arguments.pop("status", None)
    is_final = action.kind in (ActionKind.answer, ActionKind.terminate)
    text = ", ".join(f"{key}={value}" for key, value in arguments.items() if value != "")
    call = shorten_text(f"{action.name}({text})", level.answer_length if is_final else level.argument_length)
    return f"malformed call: {call}" if action.is_broken else call
