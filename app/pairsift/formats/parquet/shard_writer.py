"""Writer for one Parquet shard that the Hub and `datasets` can read, with read-back verification."""

import base64
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pairsift.formats.arrow.arrays import get_list_lengths, to_int64_array
from pairsift.formats.arrow.features import add_feature_metadata
from pairsift.formats.arrow.hashing import hash_arrays
from pairsift.formats.arrow.schema import IMAGES
from pairsift.formats.exports.screenshots import create_read_back_error, create_screenshot_error
from pairsift.formats.images import compute_content_hash
from pairsift.formats.parquet.row_groups import BatchBuilder, RowGroup

# Per image column: the declared type, and the Parquet leaf with the bytes. `images` is the `datasets.Image` feature.
IMAGE_COLUMNS = {
    "processed_images": (IMAGES, "processed_images.list.element"),
    "images": (pa.list_(pa.struct([("bytes", pa.binary()), ("path", pa.string())])), "images.list.element.bytes"),
}
STATISTICS_COLUMNS = ("task_id", "margin", "pos_return", "neg_return", "n_chosen_steps")


@dataclass(frozen=True)
class ShardConfig:
    build_batch: BatchBuilder
    image_column: str | None = "processed_images"
    metadata: Mapping[bytes, bytes] = field(default_factory=dict)
    # The `datasets` features of the source's extra columns and step fields.
    features: Mapping[str, Any] = field(default_factory=dict)

    @property
    def image_leaves(self) -> list[str]:
        return [IMAGE_COLUMNS[self.image_column][1]] if self.image_column else []


class ShardWriter:
    """Not thread-safe."""

    def __init__(self, path: Path, config: ShardConfig) -> None:
        self.path, self._config = path, config
        self._exit_stack = ExitStack()
        self._writer: pq.ParquetWriter | None = None
        # The digest and the screenshot keys of each written group.
        self._expected_groups: list[tuple[str, list[str | None]]] = []
        self._error: Exception | None = None

    def write_group(self, group: RowGroup) -> None:
        """Re-raises the first error on later calls, where pyarrow would only report a closed file."""
        if self._error:
            raise self._error
        try:
            batch = group.to_batch(self._config.build_batch)
            if self._writer is None:
                file = self._exit_stack.enter_context(pa.OSFile(str(self.path), "wb"))
                self._writer = self._exit_stack.enter_context(_open_writer(file, batch.schema, self._config))
            self._writer.write_batch(batch)
            self._expected_groups.append((self._hash_batch(batch), group.keys))
        except Exception as error:
            self._error = error
            raise

    def finish_shard(self) -> list[Callable[[], None]]:
        """Close the file, and return a thread-safe verification function for each row group."""
        self.close()
        footer, groups, self._expected_groups = pq.read_metadata(self.path), self._expected_groups, []
        return [partial(self._verify_group, footer, index, *expected) for index, expected in enumerate(groups)]

    def close(self) -> None:
        self._exit_stack.close()

    def _hash_batch(self, batch: pa.RecordBatch) -> str:
        """Hash every value except the image bytes."""
        if not (column := self._config.image_column):
            return hash_arrays(batch.columns)
        image_counts = to_int64_array(get_list_lengths(batch[column]))
        return hash_arrays([*batch.drop_columns([column]).columns, batch[column].is_null(), image_counts])

    def _verify_group(self, footer: pq.FileMetaData, index: int, digest: str, keys: Sequence[str | None]) -> None:
        # A new memory map per group, because a shared one would keep the entire shard resident.
        options = {"read_dictionary": self._config.image_leaves, "pre_buffer": False, "memory_map": True}
        with pq.ParquetFile(self.path, metadata=footer, **options) as file:
            batches = file.read_row_group(index, use_threads=False).to_batches()
            batch = pa.concat_batches(batches) if len(batches) > 1 else batches[0]
            if self._hash_batch(batch) != digest:
                raise create_read_back_error(self.path)
            if self._config.image_column:
                _verify_images(batch[self._config.image_column].flatten(), keys)


def _open_writer(file: pa.NativeFile, schema: pa.Schema, config: ShardConfig) -> pq.ParquetWriter:
    # Images are written as a dictionary array, but readers must see the plain type.
    declared = schema.with_metadata(config.metadata) if config.metadata else schema
    if column := config.image_column:
        declared = declared.set(schema.get_field_index(column), pa.field(column, IMAGE_COLUMNS[column][0]))
    probe = pa.BufferOutputStream()
    pq.ParquetWriter(probe, declared).close()
    leaves = [column.path for column in pq.read_metadata(pa.BufferReader(probe.getvalue())).schema]
    scalar_leaves = [leaf for leaf in leaves if leaf in STATISTICS_COLUMNS]
    writer = pq.ParquetWriter(
        file,
        schema,
        compression={leaf: "none" if leaf in config.image_leaves else "zstd" for leaf in leaves},
        use_dictionary=[*config.image_leaves, *scalar_leaves, *(leaf for leaf in leaves if "_tokens." in leaf)],
        dictionary_pagesize_limit=(1 << 31) - 1,
        write_statistics=scalar_leaves,
        write_page_index=True,
        data_page_version="1.0",
        store_schema=False,
    )
    declared = add_feature_metadata(declared, config.features)
    serialized_schema = base64.b64encode(declared.serialize())
    writer.add_key_value_metadata({**(declared.metadata or {}), b"ARROW:schema": serialized_schema})
    return writer


def _verify_images(images: pa.Array, keys: Sequence[str | None]) -> None:
    if pa.types.is_struct(images.type):
        images = images.field("bytes")
    hashes = [compute_content_hash(memoryview(image.as_buffer())) for image in images.dictionary]
    for key, index in zip(keys, images.indices.to_pylist(), strict=True):
        if (key and key.partition(".")[0]) != (None if index is None else hashes[index]):
            raise create_screenshot_error(str(key), "damaged in")
