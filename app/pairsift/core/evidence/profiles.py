"""Trajectory profiles: what the evidence needs from the steps. They are stored at import, so it parses no step.

Actions and words are hashed to one character each, so that RapidFuzz compares them as short strings.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import lru_cache
from zlib import crc32

from pairsift.core.trajectories.actions import Action, ActionKind
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.features import get_screen_extent
from pairsift.core.trajectories.models import Trajectory
from pairsift.core.trajectories.outputs import find_answer, list_typed_values

# Points in one cell of a grid with this many columns and rows count as the same target.
GRID_CELL_COUNT = 10
# The prefix of an instruction, an answer or the typed text that is split into words.
MAX_TEXT_LENGTH = 2_000
# Codes avoid NUL and the surrogates, which SQLite text cannot hold.
_CODE_POINTS = range(0x100, 0xD800)

# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED_CHARACTERS = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"\d+|[{_UNSPACED_CHARACTERS}]|[^\W\d_{_UNSPACED_CHARACTERS}]+")
# Matched as substrings, which is several times faster than a regular expression.
_HEDGE_STEMS = (
    *("assum", "guess", "probabl", "likely", "might", "maybe", "perhaps", "possibl", "seem", "appears to"),
    *("presumabl", "unclear", "not sure", "estimat", "可能", "假设", "似乎", "也许", "估计", "猜", "大概", "推测"),
)
_FAILURE_PHRASE = re.compile(
    r"\b(?:cannot|can['’]t|unable|(?:could|do|does)(?: not|n['’]t)"
    r"|not (?:been )?(?:found|able|available|present|possible)|no(?: \w+){1,5} found|failed|sorry|unfortunately)\b"
    r"|无法|未找到|没有找到|抱歉|不存在|失败"
)
_QUESTION_ACTION_NAMES = frozenset({"ask_user", "ask_human", "interact"})
# These actions change nothing in the environment.
_PASSIVE_KINDS = frozenset({ActionKind.answer, ActionKind.terminate, ActionKind.wait})


@dataclass(frozen=True)
class TrajectoryProfile:
    """The field names are SQL column names."""

    # One code for each action that is not passive, in order.
    action_codes: str
    # Sorted codes of the distinct words that the instruction lacks. For an answer with numbers, only the numbers.
    typed_codes: str
    answer_codes: str
    # The fraction of the instruction's distinct words that occur in the responses.
    instruction_coverage: float
    hedge_count: int
    reports_failure: bool
    asks_user: bool


PROFILE_COLUMNS = tuple(field.name for field in fields(TrajectoryProfile))


def compute_profile(trajectory: Trajectory, coordinates: CoordinateSystem) -> TrajectoryProfile:
    responses, screen_extent = trajectory.responses, get_screen_extent(trajectory, coordinates)
    actions = [action for response in responses for action in response.actions]
    answer = find_answer(responses)[:MAX_TEXT_LENGTH].lower()
    typed_text = "\n".join(dict.fromkeys(value.text for value in list_typed_values(responses))).lower()
    commentary = "\n".join([f"{response.thought} {response.text}" for response in responses]).lower()
    all_text = f"{commentary}\n{typed_text}\n{answer}"
    instruction_words = _split_instruction(trajectory.instruction[:MAX_TEXT_LENGTH])
    answer_words = _split_words(answer) - instruction_words
    return TrajectoryProfile(
        action_codes="".join(
            [_encode_action(action, screen_extent) for action in actions if action.kind not in _PASSIVE_KINDS]
        ),
        typed_codes=_encode_words(_split_words(typed_text) - instruction_words),
        answer_codes=_encode_words(list(filter(str.isdecimal, answer_words)) or answer_words),
        instruction_coverage=sum(map(all_text.__contains__, instruction_words)) / max(len(instruction_words), 1),
        hedge_count=sum(map(commentary.count, _HEDGE_STEMS)),
        reports_failure=any(action.reports_failure for action in actions) or bool(_FAILURE_PHRASE.search(answer)),
        asks_user=any(action.name in _QUESTION_ACTION_NAMES for action in actions),
    )


def _split_words(lowercase_text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(lowercase_text, 0, MAX_TEXT_LENGTH))


@lru_cache(maxsize=64)
def _split_instruction(instruction: str) -> frozenset[str]:
    return _split_words(instruction.lower())


def _encode_text(text: str) -> str:
    return chr(_CODE_POINTS[crc32(text.encode(errors="replace")) % len(_CODE_POINTS)])


def _encode_words(words: Iterable[str]) -> str:
    return "".join(sorted(set(map(_encode_text, words))))


def _encode_action(action: Action, screen_extent: tuple[float, float]) -> str:
    """A swipe or scroll is identified by its direction, since its start point is arbitrary."""
    target = action.direction
    if action.point and not target:
        (x, y), (width, height) = action.point, screen_extent
        target = f"{x * GRID_CELL_COUNT // width} {y * GRID_CELL_COUNT // height}"
    name = action.name if action.kind is ActionKind.other else action.kind
    arguments = sorted(action.unknown_arguments.items()) if action.unknown_arguments else ""
    return _encode_text(f"{name} {target} {action.text.lower()} {arguments}")
