"""Readers that stream parquet files and `save_to_disk` directories in record batches of bounded size."""

import json
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.parquet as pq
lazy import datasets

from pairsift.errors import UserError
from pairsift.formats.arrow.arrays import is_list
from pairsift.formats.arrow.features import parse_json_metadata
from pairsift.formats.sources.file_listing import PARQUET_MAGIC

BATCH_BYTES = 8 << 20
MAX_BATCH_ROW_COUNT = 64
LARGE_ROW_BYTES = 1 << 20
LFS_POINTER = b"version https://git-lfs"
# These store a repeated value once, so the encoded size does not bound the decoded size.
DEDUPLICATING_ENCODINGS = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}


class UnknownSourceError(UserError):
    """No importer recognizes a source. `find_splits` appends the supported layouts to the message."""


class ShardReader(Protocol):
    path: Path
    schema: pa.Schema
    row_count: int
    # The `datasets` features by column, as JSON.
    features: dict[str, Any]

    def read_batches(self) -> Iterator[pa.RecordBatch]: ...


class ParquetShardReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open_parquet_file(self._map_file()) as file:
            self.schema, self.row_count = file.schema_arrow, int(file.metadata.num_rows)
        info = parse_json_metadata(self.schema, b"huggingface").get("info")
        self.features: dict[str, Any] = (info.get("features") if isinstance(info, dict) else None) or {}

    def read_batches(self) -> Iterator[pa.RecordBatch]:
        mapped = self._map_file()
        with self._open_parquet_file(mapped) as file:
            try:
                # A batch of nested columns cannot span row groups whose dictionaries differ.
                for group in range(file.num_row_groups):
                    for batch in self._read_row_group(file, group):
                        if hasattr(mmap, "MADV_DONTNEED"):
                            mapped.madvise(mmap.MADV_DONTNEED)  # otherwise the pages stay resident
                        yield batch
            except (pa.ArrowException, OSError) as error:
                raise UserError(f"{self.path} is damaged ({error}). Download or write it again.") from error

    def _read_row_group(self, file: pq.ParquetFile, group_index: int) -> Iterator[pa.RecordBatch]:
        group = file.metadata.row_group(group_index)
        chunks = (group.column(index) for index in range(group.num_columns))
        is_size_unknown = any(
            chunk.physical_type == "BYTE_ARRAY" and DEDUPLICATING_ENCODINGS.intersection(chunk.encodings)
            for chunk in chunks
        )
        row_count = 1 if is_size_unknown else _compute_batch_row_count(group.total_byte_size, group.num_rows)
        batches: Iterator[pa.RecordBatch] = file.iter_batches(row_count, [group_index], use_threads=False)
        return _coalesce_rows(batches) if is_size_unknown and not _has_dictionary_list(self.schema) else batches

    def _map_file(self) -> mmap.mmap:
        """Parquet pages can be hundreds of MB. With mmap they are decompressed without being copied first."""
        with self.path.open("rb") as file:
            if not file.read(1):
                raise UserError(f"{self.path} is empty. Download or write it again.")
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _open_parquet_file(self, mapped: mmap.mmap) -> pq.ParquetFile:
        header = mapped[: len(LFS_POINTER)]
        if header == LFS_POINTER:
            raise UserError(f"{self.path} is a Git LFS pointer, not the data. Run `git lfs pull` in its repository.")
        if not header.startswith(PARQUET_MAGIC):
            raise UnknownSourceError(f"{self.path} is not a parquet file.")
        try:
            return pq.ParquetFile(pa.BufferReader(pa.py_buffer(mapped)), pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{self.path} is truncated or damaged. Download or write it again.") from error


class SavedDatasetReader:
    """A directory written by `Dataset.save_to_disk`."""

    def __init__(self, path: Path) -> None:
        datasets.disable_progress_bars()
        self.path = path
        try:
            _check_state_files(path)
            dataset = datasets.load_from_disk(str(path), keep_in_memory=False)
        except (pa.ArrowException, OSError, ValueError, KeyError, IndexError, TypeError) as error:
            raise UserError(
                f"{path} is an empty or damaged save_to_disk directory ({error}). Save it again."
            ) from error
        self._table, self.features = dataset.data.table, dataset.features.to_dict()
        self.schema, self.row_count = self._table.schema, len(self._table)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """Pickle the path only; the worker process maps the files again."""
        return SavedDatasetReader, (self.path,)

    def read_batches(self) -> Iterator[pa.RecordBatch]:
        row_count = _compute_batch_row_count(self._table.nbytes, self.row_count)
        yield from self._table.to_batches(1 if _has_dictionary_list(self.schema) else row_count)


def _check_state_files(directory: Path) -> None:
    """`datasets` does not validate the paths in state.json."""
    names = [entry["filename"] for entry in json.loads((directory / "state.json").read_bytes())["_data_files"]]
    if any(Path(name).name != name or name == ".." for name in names):
        raise ValueError("state.json names a file outside it")
    if missing_names := [name for name in names if not (directory / name).is_file()]:
        raise ValueError(f"state.json lists missing files: {', '.join(missing_names)}")


def _has_dictionary_list(schema: pa.Schema) -> bool:
    """`conform_batch` decodes such a column, to many times its size in the batch."""
    return any(is_list(field.type) and "dictionary<" in str(field.type) for field in schema)


def _coalesce_rows(rows: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Concatenate single-row batches up to `BATCH_BYTES`. A large row is yielded alone, to avoid copying it."""
    pending: list[pa.RecordBatch] = []
    pending_bytes = 0
    for row in rows:
        row_bytes = row.get_total_buffer_size()
        is_large = row_bytes > LARGE_ROW_BYTES
        if pending and (is_large or pending_bytes + row_bytes > BATCH_BYTES or len(pending) == MAX_BATCH_ROW_COUNT):
            yield pa.concat_batches(pending)
            pending, pending_bytes = [], 0
        if is_large:
            yield row
        else:
            pending.append(row)
            pending_bytes += row_bytes
    if pending:
        yield pa.concat_batches(pending)


def _compute_batch_row_count(byte_count: int, row_count: int) -> int:
    return max(1, min(MAX_BATCH_ROW_COUNT, BATCH_BYTES * row_count // max(byte_count, 1)))
