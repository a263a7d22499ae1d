"""Splitting and joining rows of the pool layout, each of which is one tokenized trajectory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import pyarrow as pa

from pairsift.core.trajectories.metadata import parse_metadata
from pairsift.core.trajectories.models import Screenshot, Trajectory
from pairsift.core.trajectories.template_markers import TemplateMarkers
from pairsift.formats.arrow.arrays import get_list_lengths
from pairsift.formats.arrow.pairs import SideContent, extract_column_values, insert_bulk_columns, is_valid_arrow
from pairsift.formats.arrow.steps import decode_strings, parse_steps


@dataclass(frozen=True)
class PoolRow:
    trajectory: Trajectory
    content: SideContent
    # As in `RowContent`. A rendered rollout has an `origin` file instead.
    column_values: pa.RecordBatch | None = None
    origin: str = ""
    has_valid_text: bool = True

    @property
    def sides(self) -> list[tuple[Trajectory, SideContent]]:
        return [(self.trajectory, self.content)]


def split_pool_rows(
    batch: pa.RecordBatch, screenshots: Sequence[Screenshot | None], markers: TemplateMarkers
) -> Iterator[PoolRow]:
    """`screenshots` has one entry per image of `batch`."""
    flat_steps, column_values = batch["steps"].flatten(), extract_column_values(batch)
    steps = parse_steps(flat_steps)
    step_ends = [0, *accumulate(get_list_lengths(batch["steps"]).tolist())]
    image_ends = [0, *accumulate(get_list_lengths(batch["processed_images"]).tolist())]
    all_valid = is_valid_arrow(column_values) and is_valid_arrow(flat_steps)
    for row, text in enumerate(decode_strings(batch["metadata"])):
        step_slice = slice(*step_ends[row : row + 2])
        content = SideContent(flat_steps[step_slice], tuple(screenshots[slice(*image_ends[row : row + 2])]))
        task_id = parse_metadata(text).task_id
        trajectory = Trajectory(task_id, tuple(steps[step_slice]), content.screenshots, text, markers)
        row_values = pa.concat_batches([column_values.slice(row, 1)])
        is_valid = all_valid or (is_valid_arrow(row_values) and is_valid_arrow(pa.concat_arrays([content.steps])))
        yield PoolRow(trajectory, content, row_values, has_valid_text=is_valid)


def build_pool_column_values(metadata_text: str | None) -> pa.RecordBatch:
    """Return `PoolRow.column_values` for a trajectory that has no source row."""
    return pa.record_batch(
        {"processed_images": [False], "steps": [False], "metadata": pa.array([metadata_text], pa.string())}
    )


def join_pool_rows(rows: Sequence[tuple[pa.RecordBatch, SideContent]], images: pa.Array) -> pa.RecordBatch:
    """The inverse of `split_pool_rows`, given each row's column values and content, and the flattened screenshots."""
    column_values, sides = zip(*rows, strict=True)
    steps = pa.concat_arrays([side.steps for side in sides])
    step_counts, image_counts = [len(side.steps) for side in sides], [len(side.screenshots) for side in sides]
    return insert_bulk_columns(pa.concat_batches(column_values), steps, step_counts, images, image_counts)
