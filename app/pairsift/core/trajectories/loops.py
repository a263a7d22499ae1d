"""Loop detection for the timeline, and loop truncation for `cut_loops`. The loop gate is in `quality_gates`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pairsift.core.trajectories.comparison import are_steps_equal
from pairsift.core.trajectories.models import Trajectory
from pairsift.core.trajectories.responses import ParsedResponse
from pairsift.core.trajectories.step_numbering import select_steps

_MAX_PERIOD = 5
# Two iterations are often legitimate, such as using the same menu on a second file.
_MIN_ITERATION_COUNT = 3
# In grid units or pixels. Tighter than the alignment tolerance, because a single model repeats a target closely.
_TOLERANCE = (12, 12)


@dataclass(frozen=True, slots=True)
class Loop:
    """`iteration_count` consecutive iterations of the `period` steps from step `start`."""

    start: int
    period: int
    iteration_count: int

    @property
    def stop(self) -> int:
        return self.start + self.period * self.iteration_count


def find_loops(responses: Sequence[ParsedResponse]) -> list[Loop]:
    """Return non-overlapping loops in order. Among those that start at the same step, the longest is selected."""
    loops = []
    start = 0
    while start + _MIN_ITERATION_COUNT <= len(responses):
        if loop := _find_longest_loop(responses, start):
            loops.append(loop)
            start = loop.stop
        else:
            start += 1
    return loops


def get_repeated_steps(loops: Iterable[Loop]) -> set[int]:
    """Return the steps after each loop's first iteration."""
    return {step for loop in loops for step in range(loop.start + loop.period, loop.stop)}


def _find_longest_loop(responses: Sequence[ParsedResponse], start: int) -> Loop | None:
    loops = []
    for period in range(1, _MAX_PERIOD + 1):
        length, max_length = period, len(responses) - start
        while length < max_length and are_steps_equal(
            responses[start + length % period], responses[start + length], _TOLERANCE
        ):
            length += 1
        if length // period >= _MIN_ITERATION_COUNT:
            loops.append(Loop(start, period, length // period))
    return max(loops, key=lambda loop: loop.stop) if loops else None


def compute_truncated_step_count(responses: Sequence[ParsedResponse], max_iteration_count: int) -> int:
    """Return the step count after truncating a final loop to `max_iteration_count` iterations."""
    if loops := find_loops(responses):
        loop = loops[-1]
        # With a partial last iteration, the same loop is detected when shifted to end at the last step.
        shift = len(responses) - loop.stop
        if shift < loop.period and (
            not shift or find_loops(responses[loop.start + shift :]) == [replace(loop, start=0)]
        ):
            return min(len(responses), loop.start + loop.period * max_iteration_count)
    return len(responses)


def truncate_trajectory(trajectory: Trajectory, step_count: int) -> Trajectory:
    """Return the first `step_count` steps. The metadata records the parent's identity, so decisions are inherited."""
    truncated = select_steps(trajectory, range(step_count))
    indices = (index for step in truncated.steps for index in step.image_indices if index is not None)
    return replace(truncated, screenshots=trajectory.screenshots[: 1 + max(indices, default=-1)])
