"""Streaming a split's record batches with their screenshots extracted, in prefetch threads."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

import pyarrow as pa

from pairsift.core.trajectories.models import Screenshot
from pairsift.core.trajectories.template_markers import TemplateMarkers, decode_markers
from pairsift.formats.arrow.arrays import replace_list_values
from pairsift.formats.arrow.pairs import detect_batch_markers
from pairsift.formats.arrow.schema import IMAGES
from pairsift.formats.images import ImageReader
from pairsift.formats.sources.shard_readers import BATCH_BYTES
from pairsift.formats.sources.split import Split
from pairsift.utils.progress import prefetch_items

# The queue depth of each stage. A deeper queue costs memory and saves no time.
PREFETCH_BATCH_COUNT = 3
# Parsing has a fixed cost per batch, so batches are merged up to this size once their images are removed.
MERGED_ROW_COUNT = 24
# Template markers and coordinates are inferred from the first batch, for which one row may not be enough.
FIRST_BATCH_ROW_COUNT = 2


def read_text_batches(
    split: Split, images: ImageReader
) -> Generator[tuple[pa.RecordBatch, list[Screenshot | None], TemplateMarkers]]:
    """Yield each batch with null images, its flattened screenshots and the split's template markers.

    Decoding, image hashing and the caller each run in a separate thread.
    """
    markers = decode_markers(split.shards[0].schema.metadata)
    source_batches = prefetch_items(split.read_batches(), PREFETCH_BATCH_COUNT)
    with closing(prefetch_items(_extract_screenshots(source_batches, images), PREFETCH_BATCH_COUNT)) as batches:
        for batch, screenshots in batches:
            markers = markers or detect_batch_markers(batch)
            yield batch, screenshots, markers


def _extract_screenshots(
    batches: Iterable[pa.RecordBatch], images: ImageReader
) -> Iterator[tuple[pa.RecordBatch, list[Screenshot | None]]]:
    """The first merged batches are short, so that the first pair is stored early."""
    pending: list[pa.RecordBatch] = []
    screenshots: list[Screenshot | None] = []
    yielded_count = row_count = byte_count = 0
    for batch in batches:
        index = batch.schema.get_field_index("processed_images")
        batch_screenshots = images.identify_images(batch[index].flatten())
        null_images = replace_list_values(batch[index], pa.nulls(len(batch_screenshots), IMAGES.value_type), IMAGES)
        pending.append(batch.set_column(index, batch.field(index), null_images))
        screenshots += batch_screenshots
        row_count += len(batch)
        byte_count += pending[-1].get_total_buffer_size()
        if row_count >= min(max(yielded_count, FIRST_BATCH_ROW_COUNT), MERGED_ROW_COUNT) or byte_count >= BATCH_BYTES:
            yield pa.concat_batches(pending), screenshots
            yielded_count += row_count
            pending, screenshots, row_count, byte_count = [], [], 0, 0
    if pending:
        yield pa.concat_batches(pending), screenshots
