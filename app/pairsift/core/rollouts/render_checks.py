"""Checks for what rendering would misrepresent: actions that Qwen3-VL lacks, special tokens and missing screenshots."""

import re
from collections.abc import Iterator, Sequence, Set
from functools import lru_cache
from typing import NamedTuple

from pairsift.core.rollouts.tool_calls import BATCH_TOOLS
from pairsift.core.rollouts.transcripts import Transcript
from pairsift.core.trajectories.actions import COMMENTARY_ARGUMENTS, Action
from pairsift.core.trajectories.coordinates import GRID_SIZE
from pairsift.core.trajectories.responses import parse_response

RENDER_CAUSES = {
    "no_system_prompt": "the dataset of --like has no system prompt for its platform",
    "special_token": "its text holds a special token of the chat template",
    "unsupported_action": "it has an action that the target model cannot express",
    "no_screenshot": "the screen before the step to train on was not saved",
}

_COMMON_ACTIONS = {"type": {"text"}, "answer": {"text"}, "wait": set(), "terminate": set()}
# The required arguments of each action of Qwen3-VL's tools. A mouse click defaults to the pointer's position.
_REQUIRED_ARGUMENTS: dict[str, dict[str, set[str]]] = {
    "mobile_use": _COMMON_ACTIONS
    | {name: {"coordinate"} for name in ("click", "long_press")}
    | {"swipe": {"coordinate", "coordinate2"}, "system_button": {"button"}, "open": {"text"}, "key": {"text"}},
    "computer_use": _COMMON_ACTIONS
    | {f"{name}_click": set() for name in ("left", "right", "middle", "double", "triple")}
    | {name: {"coordinate"} for name in ("mouse_move", "left_click_drag")}
    | {"scroll": {"pixels"}, "hscroll": {"pixels"}, "key": {"keys"}},
}
_PARAMETERS = {
    "mobile_use": {"action", "coordinate", "coordinate2", "text", "time", "button", "status"},
    "computer_use": {"action", "coordinate", "keys", "text", "pixels", "time", "status"},
}
# Qwen's special tokens. A tokenizer reads them as tokens wherever they occur, and there is no way to escape them.
SPECIAL_TOKEN = re.compile(
    r"<\|(?:endoftext|(?:im|object_ref|box|quad|vision)_(?:start|end)|(?:vision|image|video|fim)_pad"
    r"|fim_(?:prefix|middle|suffix)|repo_name|file_sep)\|>|</?tool_response>"
)
_QUOTED_NAME = re.compile(r"""(?<=["'`])[\w.-]+(?=["'`])""")
_ENUM_VALUES = re.compile(r"""["']enum["']\s*:\s*\[([^\[\]]*)]""")
_TOOL_NAME = re.compile(r"""["']name["']\s*:\s*["']([\w.-]+)["']""")


class RenderProblem(NamedTuple):
    cause: str  # a key of RENDER_CAUSES
    step: int
    subject: str
    # The problem does not apply if the system prompt declares all of these tools, actions or arguments.
    names: Sequence[str] = ()
    is_tool: bool = False

    @property
    def message(self) -> str:
        return f"step {self.step + 1} has {self.subject}"


def find_render_problems(transcript: Transcript, check_actions: bool) -> list[RenderProblem]:
    """Return the first occurrence of each problem, in step order.

    Without `check_actions`, only the actions that `convert_tool_call` left unconverted are reported.
    """
    problems: dict[str, RenderProblem] = {}
    for step, turn in enumerate(transcript.turns):
        texts = [turn.response, turn.action_text, "" if step else transcript.instruction]
        texts += (text for message in transcript.observations[step] for text in message.texts)
        step_problems = list((_check_response if check_actions else _find_unconverted_actions)(turn.response, step))
        if match := SPECIAL_TOKEN.search("\n".join(texts)):
            step_problems.append(RenderProblem("special_token", step, f"{match[0]} in its text"))
        for problem in step_problems:
            problems.setdefault(problem.subject, problem)
    return list(problems.values())


def drop_declared_problems(problems: Sequence[RenderProblem], system_prompt: str) -> list[RenderProblem]:
    """A system prompt extends the model's tools with the names that it quotes, as a tool's JSON schema does."""
    return [
        problem
        for problem in problems
        if not (problem.names and _find_declared_names(system_prompt, problem.is_tool) >= set(problem.names))
    ]


def find_screenless_steps(transcript: Transcript) -> list[int]:
    """Return the steps that have neither a screenshot nor an observation, in a transcript that has screenshots."""
    inputs = [[part for message in messages for part in message.parts] for messages in transcript.observations]
    has_screenshots = any(isinstance(part, int) for parts in inputs for part in parts)
    return [step for step in range(len(transcript.turns)) if has_screenshots and not inputs[step]]


@lru_cache(maxsize=8)
def _find_declared_names(system_prompt: str, is_tool: bool) -> Set[str]:
    """A name in a schema's `enum` is an action or a value. It is a tool only if it is also a schema's `name`."""
    enum_text = " ".join(_ENUM_VALUES.findall(system_prompt)) if is_tool else ""
    enum_names = set(_QUOTED_NAME.findall(enum_text)) - set(_TOOL_NAME.findall(system_prompt))
    return frozenset(_QUOTED_NAME.findall(system_prompt)) - enum_names


def _check_response(response: str, step: int) -> Iterator[RenderProblem]:
    if not response.strip():
        yield RenderProblem("unsupported_action", step, "an empty response")
    for action in parse_response(response.strip()).actions:
        if problem := _check_action(action):
            yield RenderProblem("unsupported_action", step, *problem, is_tool=action.tool not in _REQUIRED_ARGUMENTS)


def _find_unconverted_actions(response: str, step: int) -> Iterator[RenderProblem]:
    for action in parse_response(response.strip()).actions:
        if action.tool in BATCH_TOOLS:
            arguments = ", ".join(sorted(action.arguments.keys() - {"action"}))[:60]
            subject = f"the action {action.name[:40]}{f' with {arguments}' if arguments else ''}"
            yield RenderProblem("unsupported_action", step, subject)


def list_missing_arguments(action: Action) -> list[str]:
    """Return the arguments that Qwen3-VL requires for `action`, and that it lacks."""
    required_names = _REQUIRED_ARGUMENTS.get(action.tool, {}).get(action.name, set())
    return sorted(name for name in required_names if action.arguments.get(name) is None)


def _check_action(action: Action) -> tuple[str, list[str]] | None:
    """Return `RenderProblem.subject` and `RenderProblem.names`, or None if Qwen3-VL can express `action`."""
    name, points = action.name[:40], filter(None, (action.point, action.end_point))
    if any(not 0 <= value <= GRID_SIZE for point in points for value in point):
        return f"the action {name} outside the screen", []
    if action.tool not in _REQUIRED_ARGUMENTS:
        # Every system prompt quotes the actions' names, which does not make them tools.
        is_action_name = any(action.tool in actions for actions in _REQUIRED_ARGUMENTS.values())
        return f"the tool {action.tool[:40] or '(unnamed)'}", [] if is_action_name else [action.tool]
    if action.name not in _REQUIRED_ARGUMENTS[action.tool]:
        return f"the action {name}", [action.name]
    given_names = {key for key, value in action.arguments.items() if value is not None}
    if extra_names := sorted(given_names - _PARAMETERS[action.tool] - COMMENTARY_ARGUMENTS):
        return f"the action {name} with {', '.join(extra_names)[:60]}", extra_names
    if missing_names := list_missing_arguments(action):
        return f"the action {name} without {', '.join(missing_names)}", []
    return (f"the action {name} with a malformed argument", []) if action.is_broken else None
