"""Splitting rows of the pair layout into two trajectories, and joining them again losslessly."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy import polars as pl

from pairsift.core.trajectories.models import Pair, Screenshot, Trajectory
from pairsift.core.trajectories.template_markers import TemplateMarkers, detect_markers
from pairsift.formats.arrow.arrays import get_list_lengths, to_int64_array
from pairsift.formats.arrow.schema import PAIR_SCHEMA
from pairsift.formats.arrow.steps import (
    decode_strings,
    get_step_fields,
    parse_steps,
    serialize_batch,
    shift_image_indices,
)

BULK_COLUMNS = ("processed_images", "steps")
NUMBER_COLUMNS = ("margin", "pos_return", "neg_return", "n_chosen_steps")
_COLUMN_VALUES_SCHEMA = pa.schema(
    field.with_type(pa.bool_()) if field.name in BULK_COLUMNS else field for field in PAIR_SCHEMA
)

Screenshots = tuple[Screenshot | None, ...]


@dataclass(frozen=True, slots=True)
class SideContent:
    """One side's exact steps, with image indices relative to its first image."""

    steps: pa.StructArray
    screenshots: Screenshots


@dataclass(frozen=True, slots=True)
class RowContent:
    # Every column of the row, with each bulk column replaced by its null mask.
    column_values: pa.RecordBatch
    chosen: SideContent
    rejected: SideContent

    @property
    def screenshots(self) -> Screenshots:
        return self.chosen.screenshots + self.rejected.screenshots

    @property
    def text_byte_count(self) -> int:
        return int(self.column_values.nbytes + self.chosen.steps.nbytes + self.rejected.steps.nbytes)

    @property
    def task_id(self) -> str | None:
        return decode_strings(self.column_values["task_id"])[0]


class SourcePair(NamedTuple):
    """A parsed pair and its exact content."""

    pair: Pair
    content: RowContent

    @property
    def sides(self) -> list[tuple[Trajectory, SideContent]]:
        return [(self.pair.chosen, self.content.chosen), (self.pair.rejected, self.content.rejected)]


def detect_batch_markers(batch: pa.RecordBatch) -> TemplateMarkers:
    return detect_markers(filter(None, decode_strings(get_step_fields(batch["steps"].flatten())["response"])))


def extract_column_values(batch: pa.RecordBatch) -> pa.RecordBatch:
    columns = [batch[name].is_null() if name in BULK_COLUMNS else batch[name] for name in batch.schema.names]
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)


def serialize_column_values(rows: Sequence[Mapping[str, object]]) -> Iterator[bytes]:
    """Yield the serialized `RowContent.column_values` of each of `rows`, which lack the bulk columns."""
    # Polars converts the values, because `from_pylist` imports pandas.
    frame = pl.DataFrame(rows).with_columns(**dict.fromkeys(BULK_COLUMNS, False)).select(_COLUMN_VALUES_SCHEMA.names)
    (batch,) = frame.to_arrow().cast(_COLUMN_VALUES_SCHEMA).combine_chunks().to_batches()
    return (serialize_batch(pa.concat_batches([batch.slice(row, 1)])) for row in range(len(rows)))


def split_pair_rows(
    batch: pa.RecordBatch, screenshots: Sequence[Screenshot | None], markers: TemplateMarkers
) -> Iterator[SourcePair]:
    """`screenshots` has one entry per image of `batch`. Malformed rows do not raise."""
    flat_steps = batch["steps"].flatten()
    step_ends = [0, *accumulate(get_list_lengths(batch["steps"]).tolist())]
    image_ends = [0, *accumulate(get_list_lengths(batch["processed_images"]).tolist())]
    numbers = [batch[name].to_pylist() for name in NUMBER_COLUMNS]
    indices = get_step_fields(flat_steps)["image_indices"].to_pylist()

    side_slices, shifts = [], np.zeros(len(flat_steps), np.int64)
    for row, chosen_step_count in enumerate(numbers[-1]):
        (start, stop), (image_start, image_stop) = step_ends[row : row + 2], image_ends[row : row + 2]
        middle = stop if chosen_step_count is None else min(max(start + chosen_step_count, start), stop)
        image_middle = image_start + _find_first_rejected_image(indices[middle:stop], image_stop - image_start)
        shifts[middle:stop] = image_start - image_middle
        chosen_slices = slice(start, middle), slice(image_start, image_middle)
        side_slices.append((chosen_slices, (slice(middle, stop), slice(image_middle, image_stop))))

    flat_steps = shift_image_indices(flat_steps, shifts)
    steps = parse_steps(flat_steps)
    column_values = extract_column_values(batch)
    task_ids = decode_strings(batch["task_id"])
    metadata = decode_strings(batch["chosen_metadata"]), decode_strings(batch["rejected_metadata"])
    all_valid = is_valid_arrow(column_values) and is_valid_arrow(flat_steps)

    for row, slices in enumerate(side_slices):
        sides = [SideContent(flat_steps[step_slice], tuple(screenshots[images])) for step_slice, images in slices]
        chosen, rejected = (
            Trajectory(task_ids[row] or "", tuple(steps[step_slice]), side.screenshots, texts[row], markers)
            for (step_slice, _), side, texts in zip(slices, sides, metadata, strict=True)
        )
        content = RowContent(pa.concat_batches([column_values.slice(row, 1)]), *sides)
        is_valid = all_valid or (
            is_valid_arrow(content.column_values) and is_valid_arrow(pa.concat_arrays([side.steps for side in sides]))
        )
        margin, pos_return, neg_return, chosen_step_count = (column[row] for column in numbers)
        pair = Pair(task_ids[row], margin, pos_return, neg_return, chosen_step_count, chosen, rejected, is_valid)
        yield SourcePair(pair, content)


def join_pair_rows(rows: Sequence[RowContent], images: pa.Array) -> pa.RecordBatch:
    """The inverse of `split_pair_rows`. `images` holds the rows' screenshots, flattened."""
    column_values = pa.concat_batches([row.column_values for row in rows])
    sides = [side.steps for row in rows for side in (row.chosen, row.rejected)]
    offsets = [offset for row in rows for offset in (0, len(row.chosen.screenshots))]
    steps = shift_image_indices(pa.concat_arrays(sides), np.repeat(offsets, [len(side) for side in sides]))
    step_counts = [len(row.chosen.steps) + len(row.rejected.steps) for row in rows]
    return insert_bulk_columns(column_values, steps, step_counts, images, [len(row.screenshots) for row in rows])


def insert_bulk_columns(
    column_values: pa.RecordBatch, steps: pa.Array, step_counts: list[int], images: pa.Array, image_counts: list[int]
) -> pa.RecordBatch:
    """The inverse of `extract_column_values`. `steps` and `images` are flattened, and the counts are per row."""
    step_ends, image_ends = [0, *accumulate(step_counts)], [0, *accumulate(image_counts)]
    bulk = {
        "steps": pa.ListArray.from_arrays(to_int64_array(step_ends), steps, mask=column_values["steps"]),
        "processed_images": pa.LargeListArray.from_arrays(
            to_int64_array(image_ends), images, mask=column_values["processed_images"]
        ),
    }
    names = column_values.schema.names
    return pa.RecordBatch.from_arrays([bulk.get(name, column_values[name]) for name in names], names)


def _find_first_rejected_image(rejected_indices: list[list[int | None] | None], image_count: int) -> int:
    """An unused image between the sides is assigned to the chosen side: it is usually its final screenshot."""
    used_indices = (index for step in rejected_indices for index in step or () if index is not None)
    return min((index for index in used_indices if 0 <= index < image_count), default=image_count)


def is_valid_arrow(data: pa.Array | pa.RecordBatch) -> bool:
    try:
        data.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
