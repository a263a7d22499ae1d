"""Trajectories with removed steps: their provenance, and the original index of each remaining step."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pairsift.core.trajectories.metadata import update_metadata_others
from pairsift.core.trajectories.models import Trajectory


def select_steps(
    trajectory: Trajectory, steps: Sequence[int], parent: tuple[str, Sequence[int]] | None = None
) -> Trajectory:
    """Return only `steps`. The metadata names the parent and its steps, so that the result inherits its decisions.

    `parent` is the `identity` and `original_steps` of `trajectory` before its text was rendered for another model.
    """
    parent_identity, original_steps = parent or (trajectory.identity, trajectory.original_steps)
    selected = replace(trajectory, steps=tuple(trajectory.steps[step] for step in steps))
    provenance: dict[str, object] = {
        "parent": parent_identity,
        "identity": selected.content_identity,
        "steps": len(trajectory.steps),
    }
    kept_steps = [original_steps[step] for step in steps]
    provenance |= {} if _is_prefix(kept_steps) else {"kept_steps": kept_steps}
    return replace(selected, metadata_text=update_metadata_others(trajectory.metadata_text, shortened=provenance))


def format_original_steps(trajectory: Trajectory) -> str:
    """Return the value of the column `original_steps`."""
    return "" if _is_prefix(trajectory.original_steps) else format_step_list(trajectory.original_steps)


def get_original_steps(step_count: int, original_steps: str) -> Sequence[int]:
    """The inverse of `format_original_steps`, for the first `step_count` steps."""
    return parse_step_list(original_steps)[:step_count] if original_steps else range(step_count)


def format_step_list(steps: Iterable[int]) -> str:
    return ",".join(map(str, steps))


def parse_step_list(text: str) -> list[int]:
    return list(map(int, text.split(",")))


def _is_prefix(steps: Sequence[int]) -> bool:
    return list(steps) == list(range(len(steps)))
