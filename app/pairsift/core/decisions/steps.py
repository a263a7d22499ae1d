"""The effective masks and error mark of one trajectory, in its own step numbering."""

from collections.abc import Sequence
from typing import NamedTuple

from pairsift.core.decisions.ledger import Ledger


class StepDecisions(NamedTuple):
    masked_steps: Sequence[int] = ()
    error_step: int | None = None
    # The response that should have been given at `error_step`; empty if the error is only marked.
    correction: str = ""


def get_step_decisions(ledger: Ledger, identity: str, original_steps: Sequence[int]) -> StepDecisions:
    """A decision on a step that was removed from this trajectory has no effect on it."""
    masks, error = ledger.masks.get(identity, frozenset()), ledger.errors.get(identity)
    masked_steps = [step for step, original in enumerate(original_steps) if original in masks] if masks else []
    if error is None or error.step is None or error.step not in original_steps:
        return StepDecisions(masked_steps)
    return StepDecisions(masked_steps, original_steps.index(error.step), error.response)
