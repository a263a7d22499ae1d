"""Findings from a pair's screenshot fingerprints: different start, same ending, no-effect steps and blank screens."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from pairsift.core.screenshots.fingerprints import is_blank, is_same_screen, is_similar_screen
from pairsift.core.trajectories.actions import ActionKind
from pairsift.core.trajectories.models import Screenshot, Trajectory

# Actions that are not expected to change the screen.
PASSIVE_KINDS = frozenset({ActionKind.wait, ActionKind.move, ActionKind.answer, ActionKind.terminate, ActionKind.other})

# By screenshot key; None if the screenshot cannot be decoded.
Fingerprints = Mapping[str, bytes | None]


@dataclass(frozen=True)
class TrajectoryScreenshots:
    first_fingerprint: bytes | None
    result_fingerprint: bytes | None
    no_effect_steps: list[int]
    blank_step: int | None


def has_screen_action(trajectory: Trajectory, step: int) -> bool:
    return any(action.kind not in PASSIVE_KINDS for action in trajectory.responses[step].actions)


def may_change_screen(trajectory: Trajectory, step: int) -> bool:
    """Unlike `has_screen_action`, this includes unknown tools such as `goto`, which may have an effect."""
    return has_screen_action(trajectory, step) or any(
        action.kind is ActionKind.other and not action.is_broken and action.name != "ask_user"
        for action in trajectory.responses[step].actions
    )


def get_result_screenshot(trajectory: Trajectory) -> Screenshot | None:
    """Return the final screenshot, or else the last step's if that step cannot have changed the screen."""
    if trajectory.final_screenshot or not trajectory.steps or may_change_screen(trajectory, -1):
        return trajectory.final_screenshot
    return trajectory.step_screenshots[-1]


def analyze_screenshots(trajectory: Trajectory, fingerprints: Fingerprints) -> TrajectoryScreenshots:
    screenshots = [*trajectory.step_screenshots, trajectory.final_screenshot]
    step_fingerprints = [fingerprints.get(screenshot.key) if screenshot else None for screenshot in screenshots]
    no_effect_steps = [
        step
        for step, (before, after) in enumerate(pairwise(step_fingerprints))
        if before and after and _has_new_screenshot(trajectory, step + 1) and has_screen_action(trajectory, step)
        if is_same_screen(before, after)
    ]
    blank_steps = (
        step
        for step, fingerprint in enumerate(step_fingerprints)
        if screenshots[step]
        and (fingerprint is None or (is_blank(fingerprint) and not _is_intermediate_wait(trajectory, step)))
    )
    result = get_result_screenshot(trajectory)
    return TrajectoryScreenshots(
        first_fingerprint=step_fingerprints[0],
        result_fingerprint=fingerprints.get(result.key) if result else None,
        no_effect_steps=no_effect_steps,
        blank_step=next((min(step, len(trajectory.steps) - 1) for step in blank_steps), None),
    )


def compute_pair_findings(chosen: TrajectoryScreenshots, rejected: TrajectoryScreenshots) -> dict[str, object]:
    blank_side = chosen if chosen.blank_step is not None else rejected
    starts = chosen.first_fingerprint, rejected.first_fingerprint
    endings = chosen.result_fingerprint, rejected.result_fingerprint
    return {
        "start_differs": bool(starts[0] and starts[1] and not is_similar_screen(starts[0], starts[1])),
        "same_ending": bool(endings[0] and endings[1] and is_same_screen(endings[0], endings[1])),
        "no_effect_step": next(iter(chosen.no_effect_steps), None),
        "no_effect_count": len(chosen.no_effect_steps),
        "blank_side": None if blank_side.blank_step is None else "chosen" if blank_side is chosen else "rejected",
        "blank_step": blank_side.blank_step,
    }


def _is_intermediate_wait(trajectory: Trajectory, step: int) -> bool:
    """Waiting is the correct action on a blank loading screen, unless it ends the trajectory."""
    has_next_step = step + 1 < len(trajectory.steps)
    return has_next_step and {action.kind for action in trajectory.responses[step].actions} == {ActionKind.wait}


def _has_new_screenshot(trajectory: Trajectory, step: int) -> bool:
    """A step with a text-only observation repeats the previous step's screenshot."""
    steps = trajectory.steps
    return step == len(steps) or steps[step].image_indices[-1:] != steps[step - 1].image_indices[-1:]
