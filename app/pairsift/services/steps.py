"""The step table: one record for each step of the given trajectories."""

from collections.abc import Iterator
from itertools import batched
from typing import Any

import polars as pl

from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.services.review.pair_view import StepView, TrajectoryView, build_trajectory_view
from pairsift.store.models.datasets import Dataset
from pairsift.store.pairs import load_trajectories
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback, ignore_progress

# Trajectories parsed at once, which bounds the number of live Python objects.
BATCH_SIZE = 128
# `action` and the points, which are in the screenshot's pixels, describe the step's first action.
STEP_SCHEMA = pl.Schema(
    {
        "step": pl.Int64(),
        **dict.fromkeys(("action", "label", "text", "thought", "response", "observation"), pl.String()),
        **dict.fromkeys(("x", "y", "end_x", "end_y"), pl.Float64()),
        **dict.fromkeys(("action_count", "tokens"), pl.Int64()),
        "repeated": pl.Boolean(),
        "screenshot_path": pl.String(),
    }
)


def build_step_table(
    workspace: Workspace, dataset: Dataset, trajectories: pl.DataFrame, on_progress: ProgressCallback = ignore_progress
) -> pl.DataFrame:
    """Repeat each row of `trajectories`, which has a trajectory `id` column, with each step's `STEP_SCHEMA` values."""
    ids, coordinates = trajectories["id"].unique().sort(), CoordinateSystem(dataset.coordinates)
    schema = pl.Schema({"id": pl.Int64(), **STEP_SCHEMA})
    parts = [pl.DataFrame(schema=schema)]
    for index, batch in enumerate(batched(ids, BATCH_SIZE, strict=False)):
        on_progress("Reading steps", index * BATCH_SIZE, len(ids))
        records = [
            {"id": id, **record}
            for id, stored in load_trajectories(workspace, dataset, batch).items()
            for record in describe_steps(
                workspace, build_trajectory_view(stored.parse_trajectory(dataset), coordinates)
            )
        ]
        parts.append(pl.DataFrame(records, schema))
    return trajectories.join(pl.concat(parts), on="id", maintain_order="left_right")


def describe_steps(workspace: Workspace, view: TrajectoryView) -> Iterator[dict[str, Any]]:
    """Yield each step's `STEP_SCHEMA` values."""
    trajectory = view.trajectory
    for step, stored, response in zip(view.steps, trajectory.steps, trajectory.stripped_responses, strict=True):
        yield {
            "step": step.index,
            "action": step.overlays[0].action.kind.value if step.overlays else None,
            "label": step.label,
            "text": step.response.text,
            "thought": step.response.thought,
            "response": response,
            "observation": trajectory.observations[step.index],
            **_get_points(step),
            "action_count": len(step.overlays),
            "tokens": stored.token_count,
            "repeated": step.is_repeated,
            "screenshot_path": step.screenshot and str(workspace.screenshots.get_path(step.screenshot.key)),
        }


def _get_points(step: StepView) -> dict[str, float | None]:
    """An overlay also has points that are only drawn: implied by a direction, or clamped to the screenshot."""
    point = end_point = None
    if step.overlays and not (overlay := step.overlays[0]).is_off_screen:
        point = overlay.action.point and overlay.point
        end_point = overlay.action.end_point and (overlay.end_point or overlay.point)
    return dict(
        zip(("x", "y", "end_x", "end_y"), (*(point or (None, None)), *(end_point or (None, None))), strict=True)
    )
