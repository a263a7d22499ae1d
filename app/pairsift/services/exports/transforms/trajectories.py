"""Updating a trajectory's metadata and extra step fields after a transform of its row."""

from collections.abc import Set
from dataclasses import replace

import pyarrow as pa

from pairsift.core.exports.dependencies import Aspect, ChangedAspects, is_stale_in_metadata, is_stale_step_field
from pairsift.core.trajectories.metadata import clear_stale_metadata, set_episode_return
from pairsift.formats.arrow.schema import STEP
from pairsift.formats.arrow.steps import get_step_fields, replace_step_fields
from pairsift.store.pairs import StoredTrajectory


def clear_stale_values(trajectory: StoredTrajectory, aspects: Set[Aspect], changed: ChangedAspects) -> StoredTrajectory:
    """`aspects` are the changes to `trajectory` itself, and `changed` those to both sides of its row."""
    text = clear_stale_metadata(trajectory.metadata_text, lambda name, _: is_stale_in_metadata(name, aspects, changed))
    return replace(trajectory, metadata_text=text)


def clear_stale_step_fields(trajectory: StoredTrajectory, aspects: Set[Aspect]) -> StoredTrajectory:
    steps = trajectory.content.steps
    nulls = {
        field.name: pa.nulls(len(steps), field.type)
        for field in steps.type
        if field.name not in STEP.names and is_stale_step_field(field.name, aspects)
    }
    content = replace(trajectory.content, steps=replace_step_fields(steps, **nulls)) if nulls else trajectory.content
    return replace(trajectory, content=content)


def apply_corrected_return(
    trajectory: StoredTrajectory, previous_return: float | None, new_return: float
) -> StoredTrajectory:
    """A non-zero reward on the last step alone that equals `previous_return` is the return, and is corrected too."""
    steps = trajectory.content.steps
    rewards = get_step_fields(steps)["reward"].to_pylist()
    if previous_return and rewards[-1:] == [previous_return] and not any(rewards[:-1]):
        steps = replace_step_fields(steps, reward=pa.array([*rewards[:-1], new_return], pa.float64()))
    metadata_text = set_episode_return(trajectory.metadata_text, new_return)
    return replace(trajectory, content=replace(trajectory.content, steps=steps), metadata_text=metadata_text)
