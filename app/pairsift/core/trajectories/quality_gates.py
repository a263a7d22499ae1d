"""Quality gates, such as the loop gate: checks on a trajectory's responses that exclude it from the chosen side."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from pairsift.core.trajectories.actions import Action, ActionKind, drop_drag_moves, get_explicit_arguments
from pairsift.core.trajectories.coordinates import CoordinateSystem, get_coordinate_extent
from pairsift.core.trajectories.responses import ParsedResponse

_MIN_LOOP_LENGTH = 3
_MIN_UNDO_STORM_LENGTH = 4
# Repeating these is normal when reading a long list or waiting for a slow page.
_REPEATABLE_KINDS = frozenset({ActionKind.swipe, ActionKind.scroll, ActionKind.wait})
_SUBMITTING_KINDS = frozenset({ActionKind.terminate, ActionKind.answer})
_UNDO_KEYS = frozenset({"ctrl+z", "z+ctrl"})

# The focused window is unknown, so a terminal is inferred from typed text that starts like a command.
_COMMAND_START = r"(?:^|[;&|(])[ \t]*+(?:sudo(?: -\w+){0,4} )?"
_SHELL_GATES = {
    "complex_shell": re.compile(
        _COMMAND_START
        + r"(?:(?:xargs )?(?:sed|perl)(?: -\w+){0,4} (?:-[a-zA-Z]{0,4}i|--in-place)"
        + r"|(?:python[\d.]{0,5}|bash|sh|zsh|perl|ruby|node) -[ce] "
        + r"|(?:cat|tee|python[\d.]{0,5}|bash|sh)\b[^\n<]{0,200}<<"
        + r"|(?:for|while|until) [^\n;]{1,200}[;\n] ?do\b)",
        re.MULTILINE,
    ),
    "dependency_install": re.compile(
        _COMMAND_START
        + r"(?:python[\d.]{0,5} -m |uv )?"
        + r"(?:pip[\d.]{0,5}|pipx|apt|apt-get|dnf|yum|snap|flatpak|brew|conda|npm|gem|cargo)"
        + r"(?: -[\w-]+){0,4} install\b",
        re.MULTILINE,
    ),
}
_COMPLETION_PATTERN = re.compile(r"\b(?:done|completed?|finished)\b|完成", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class GateHit:
    tag: str
    step: int  # 0-based: the start of the violation, or the last step if it concerns the ending
    is_weak: bool = False  # the condition holds, but the trajectory is probably valid


def check_quality_gates(
    responses: Sequence[ParsedResponse], *, is_desktop: bool, terminated: bool | None, require_submit: bool = False
) -> list[GateHit]:
    """Return at most one hit per tag, in `exclude_reason` order. `require_submit` enables `footgun:no_submit`."""
    actions = [(step, action) for step, item in enumerate(responses) for action in drop_drag_moves(item.actions)]
    last_step = max(len(responses) - 1, 0)
    hits = []
    if is_desktop:
        typed_texts = [(step, action.text) for step, action in actions if action.kind is ActionKind.type]
        for tag, pattern in _SHELL_GATES.items():
            hits += [GateHit(tag, step) for step, text in typed_texts if pattern.search(text)][:1]
    if terminated is not True:
        hits.append(GateHit("incomplete", last_step, is_weak=terminated is None))
    if not is_desktop:
        hits += [GateHit("self_reported_failure", step) for step, action in actions if action.reports_failure][:1]
    if loop_hit := _check_loop_gate(actions, responses):
        hits.append(loop_hit)
    undo_steps = [step for step, action in actions if action.text in _UNDO_KEYS and action.kind is ActionKind.key]
    if is_desktop and len(undo_steps) >= _MIN_UNDO_STORM_LENGTH:
        hits.append(GateHit("footgun:undo_storm", undo_steps[0]))
    if is_desktop and require_submit and not any(map(_has_submission, responses)):
        hits.append(GateHit("footgun:no_submit", last_step))
    return hits


def find_bad_call_step(
    responses: Sequence[ParsedResponse], coordinates: CoordinateSystem, size: tuple[int, int] | None
) -> int | None:
    """Return the first step with a call that is broken or has an off-screen point."""
    width, height = get_coordinate_extent(coordinates, size) or (inf, inf)
    for step, response in enumerate(responses):
        for action in response.actions:
            if action.is_broken:
                return step
            for point in (action.point, action.end_point):
                if point and not (0 <= point[0] <= width and 0 <= point[1] <= height):
                    return step
    return None


def _check_loop_gate(actions: list[tuple[int, Action]], responses: Sequence[ParsedResponse]) -> GateHit | None:
    """The loop gate: return the first strong hit for `_MIN_LOOP_LENGTH` identical actions, else the first weak one.

    A hit is weak if the action text varies, as when paging through a calendar; a stuck agent repeats the text too.
    """
    weak_hit = None
    start = 0
    for index in range(1, len(actions)):
        step, first = actions[start]
        action = actions[index][1]
        if action.point != first.point or not _is_identical_action(first, action):
            start = index
        elif index - start + 1 >= _MIN_LOOP_LENGTH:
            window = actions[index + 1 - _MIN_LOOP_LENGTH : index + 1]
            action_texts = {responses[window_step].text for window_step, _ in window} - {""}
            if first.kind not in _REPEATABLE_KINDS and len(action_texts) <= 1:
                return GateHit("footgun:loop", step)
            weak_hit = weak_hit or GateHit("footgun:loop", step, is_weak=True)
    return weak_hit


def _is_identical_action(first: Action, second: Action) -> bool:
    if first.name != second.name or first.is_broken or second.is_broken:
        return first.raw_text == second.raw_text
    arguments = get_explicit_arguments(first.arguments, first.name)
    return first.raw_text == second.raw_text or arguments == get_explicit_arguments(second.arguments, second.name)


def _has_submission(response: ParsedResponse) -> bool:
    if response.actions:
        return any(action.kind in _SUBMITTING_KINDS for action in response.actions)
    return _COMPLETION_PATTERN.search(response.text) is not None
