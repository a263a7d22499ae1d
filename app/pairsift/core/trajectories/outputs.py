"""A trajectory's outputs: its answer and its typed values."""

from collections.abc import Sequence
from typing import NamedTuple

from pairsift.core.trajectories.actions import ActionKind
from pairsift.core.trajectories.responses import ParsedResponse


class TypedValue(NamedTuple):
    step: int
    text: str


def find_answer(responses: Sequence[ParsedResponse]) -> str:
    """Return the final prose response, else the text of the last answer action, else an empty string."""
    if responses and not responses[-1].actions:
        return responses[-1].text
    actions = (action for response in reversed(responses) for action in reversed(response.actions))
    return next((action.text for action in actions if action.kind is ActionKind.answer), "")


def list_typed_values(responses: Sequence[ParsedResponse]) -> list[TypedValue]:
    """Return the non-empty text of each type action, in order and with repeats."""
    return [
        TypedValue(step, action.text)
        for step, response in enumerate(responses)
        for action in response.actions
        if action.kind is ActionKind.type and action.text
    ]
