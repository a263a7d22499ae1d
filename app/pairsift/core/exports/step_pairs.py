"""Step pairs: the two responses at a pair's divergence step, under a context that is valid for both."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from pairsift.core.trajectories.models import Pair, Screenshot, Trajectory, compute_identity

StepContext = Literal["strict", "chosen"]
ScreenshotComparator = Callable[[Screenshot, Screenshot], bool]

CONTEXT_DESCRIPTIONS: dict[StepContext, str] = {
    "strict": "Both sides saw the same prompt and screens",
    "chosen": "The chosen side's prompt, where the actions so far match and the screens agree",
}
STEP_PAIR_CAUSES = {
    "no_fork": "one side only goes on where the other stops, so no step has two answers",
    "screens_differ": "the sides saw different screens where they part",
    "contexts_differ": "the sides' prompts or earlier screens differ where they part",
    "step_no_screenshot": "the screen where the sides part was not saved",
    "step_masked": "a side's step is masked where the sides part",
    "step_marked": "the chosen side's step is marked as its error where the sides part",
    "step_reversed": "another pair prefers the other of the same two responses, after the same prompt and screens",
}


class StepPair(NamedTuple):
    # Hashes of the prompt and both responses. `reverse_key` has the responses swapped.
    key: str
    reverse_key: str
    screenshots: list[Screenshot]


def build_step_pair(pair: Pair, step: int | None) -> StepPair | None:
    """Return None unless both sides have the step."""
    if step is None or step >= min(len(pair.chosen.steps), len(pair.rejected.steps)):
        return None
    prompt_hash = compute_identity([pair.task_id or "", pair.chosen.steps[step].prompt])
    chosen, rejected = pair.chosen.stripped_responses[step], pair.rejected.stripped_responses[step]
    keys = compute_identity([prompt_hash, chosen, rejected]), compute_identity([prompt_hash, rejected, chosen])
    return StepPair(*keys, list_prompt_screenshots(pair.chosen, step))


def find_step_pair_causes(
    pair: Pair, step: int | None, is_equivalent: ScreenshotComparator
) -> dict[StepContext, str | None]:
    """Return, per context, the cause that prevents a step pair at the divergence step `step`, or None."""
    if step is None or step >= min(len(pair.chosen.steps), len(pair.rejected.steps)):
        return dict.fromkeys(CONTEXT_DESCRIPTIONS, "no_fork")
    chosen, rejected = list_prompt_screenshots(pair.chosen, step), list_prompt_screenshots(pair.rejected, step)
    if not are_screenshots_equivalent(chosen[-1:], rejected[-1:], is_equivalent):
        return dict.fromkeys(CONTEXT_DESCRIPTIONS, "screens_differ")
    has_equal_prompt = pair.chosen.steps[step].prompt == pair.rejected.steps[step].prompt
    has_equal_context = has_equal_prompt and are_screenshots_equivalent(chosen[:-1], rejected[:-1], is_equivalent)
    # With a keep verdict the instructions can differ, and then the rejected response does not answer the chosen prompt.
    has_equal_history = pair.chosen.instruction == pair.rejected.instruction
    # Masks can have removed different steps from the sides, whose actions so far then only appear to match.
    has_equal_history &= list(pair.chosen.original_steps[: step + 1]) == list(pair.rejected.original_steps[: step + 1])
    return {
        "strict": None if has_equal_context else "contexts_differ",
        "chosen": None if has_equal_history else "contexts_differ",
    }


def are_screenshots_equivalent(
    first: list[Screenshot], second: list[Screenshot], is_equivalent: ScreenshotComparator
) -> bool:
    return len(first) == len(second) and all(a == b or is_equivalent(a, b) for a, b in zip(first, second, strict=True))


def list_prompt_screenshots(trajectory: Trajectory, step: int) -> list[Screenshot]:
    return list(filter(None, map(trajectory.get_screenshot, trajectory.steps[step].image_indices)))
