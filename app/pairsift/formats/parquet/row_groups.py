"""Grouping of export records into Parquet row groups of bounded size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pairsift.formats.arrow.arrays import to_int64_array
from pairsift.formats.arrow.pairs import Screenshots
from pairsift.formats.exports.screenshots import require_screenshot_file

MAX_GROUP_BYTES = 95_000_000
# Writing and verifying a group copy it several times, and large allocations are slow, so most groups are far smaller.
TARGET_GROUP_BYTES = 16_000_000
# The size after a reader has expanded the repeated screenshots.
MAX_EXPANDED_GROUP_BYTES = 400_000_000
MAX_GROUP_ROW_COUNT = 1000
# Smaller files are read on the producer thread: many short reads on the writer threads would contend for the GIL.
SMALL_IMAGE_BYTES = 32_000

# Builds a batch from each record's `content` and the records' flattened screenshots.
BatchBuilder = Callable[[Sequence[Any], pa.Array], pa.RecordBatch]


class ParquetRecord(NamedTuple):
    content: Any
    screenshots: Screenshots
    text_byte_count: int
    task_id: str | None


class RowGroup:
    """Large screenshots are not read until `to_batch`, so many groups can be pending."""

    def __init__(self, get_screenshot_path: Callable[[str], Path]) -> None:
        self.records: list[ParquetRecord] = []
        # One per screenshot of each record, repeats included.
        self.keys: list[str | None] = []
        self.image_sizes: dict[str, int] = {}
        self.text_byte_count = self.image_byte_count = self.expanded_byte_count = 0
        self._get_screenshot_path = get_screenshot_path
        self._images: pa.DictionaryArray | None = None

    @property
    def resident_byte_count(self) -> int:
        return self.text_byte_count + (0 if self._images is None else self.image_byte_count)

    def add_record(self, record: ParquetRecord) -> bool:
        """Return False if the group is full. Screenshots deduplicate per group, so it prefers to end with a task."""
        keys = [screenshot and screenshot.key for screenshot in record.screenshots]
        with require_screenshot_file():
            new_keys = (key for key in dict.fromkeys(keys) if key and key not in self.image_sizes)
            new_sizes = {key: self._get_screenshot_path(key).stat().st_size for key in new_keys}
        sizes = (new_sizes[key] if key in new_sizes else self.image_sizes[key] for key in keys if key)
        expanded_byte_count = self.expanded_byte_count + record.text_byte_count + sum(sizes)
        byte_count = self.text_byte_count + self.image_byte_count
        if self.records and (
            (byte_count >= TARGET_GROUP_BYTES and record.task_id != self.records[-1].task_id)
            or byte_count + record.text_byte_count + sum(new_sizes.values()) > MAX_GROUP_BYTES
            or expanded_byte_count > MAX_EXPANDED_GROUP_BYTES
            or len(self.records) >= MAX_GROUP_ROW_COUNT
        ):
            return False
        self.records.append(record)
        self.keys += keys
        self.image_sizes |= new_sizes
        self.text_byte_count += record.text_byte_count
        self.image_byte_count += sum(new_sizes.values())
        self.expanded_byte_count = expanded_byte_count
        return True

    def prefetch_small_images(self) -> RowGroup:
        if self.image_byte_count < SMALL_IMAGE_BYTES * len(self.image_sizes):
            self._images = self._read_images()
        return self

    def to_batch(self, build_batch: BatchBuilder) -> pa.RecordBatch:
        images = self._read_images() if self._images is None else self._images
        return build_batch([record.content for record in self.records], images)

    def _read_images(self) -> pa.DictionaryArray:
        """Read each distinct screenshot once. The hashes are verified after the shard is written."""
        positions = {key: position for position, key in enumerate(self.image_sizes)}
        offsets = [0, *accumulate(self.image_sizes.values())]
        data = pa.allocate_buffer(offsets[-1])
        with require_screenshot_file():
            for key, position in positions.items():
                with self._get_screenshot_path(key).open("rb", buffering=0) as file:
                    file.readinto(memoryview(data)[offsets[position] : offsets[position + 1]])
        buffers = [None, to_int64_array(offsets).buffers()[1], data]
        dictionary = pa.Array.from_buffers(pa.large_binary(), len(positions), buffers)
        indices = to_int64_array([positions[key] if key else -1 for key in self.keys])
        indices = pc.if_else(pc.less(indices, to_int64_array([0])[0]), pa.nulls(len(indices), pa.int64()), indices)
        return pa.DictionaryArray.from_arrays(indices.cast(pa.int32()), dictionary)


def build_row_groups(
    records: Iterable[ParquetRecord], get_screenshot_path: Callable[[str], Path]
) -> Iterator[RowGroup]:
    group = RowGroup(get_screenshot_path)
    for record in records:
        while not group.add_record(record):
            yield group.prefetch_small_images()
            group = RowGroup(get_screenshot_path)
    if group.records:
        yield group.prefetch_small_images()
