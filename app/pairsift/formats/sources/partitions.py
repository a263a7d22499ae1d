"""Columns that readers derive from a file's path or metadata: Hive partition keys and a pandas RangeIndex."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from pairsift.formats.arrow.arrays import to_int64_array
from pairsift.formats.arrow.features import parse_json_metadata
from pairsift.formats.sources.shard_readers import ShardReader

PARTITION = re.compile(r"([^=/]+)=([^/]*)/")
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
UNNAMED_INDEX = "__index_level_0__"


class ExtendedShardReader:
    """`shard` with more columns, each a constant or a range."""

    def __init__(self, shard: ShardReader, columns: dict[str, pa.Scalar | range], schema: pa.Schema) -> None:
        self._shard, self._columns = shard, columns
        self.path, self.row_count, self.features = shard.path, shard.row_count, shard.features
        for name, value in columns.items():
            schema = schema.append(pa.field(name, pa.int64() if isinstance(value, range) else value.type))
        self.schema = schema

    def read_batches(self) -> Iterator[pa.RecordBatch]:
        offset = 0
        for batch in self._shard.read_batches():
            for name, value in self._columns.items():
                if isinstance(value, range):
                    column = to_int64_array(np.array(value[offset : offset + len(batch)]))
                else:
                    column = pa.repeat(value, len(batch))
                batch = batch.append_column(name, column)
            offset += len(batch)
            yield batch


def add_partition_columns(shards: Sequence[ShardReader], directory: Path) -> list[ShardReader]:
    """Each `key=value` directory below `directory` gives a column: int64 if all its values are integers."""
    partitions = [
        {unquote(key): unquote(value) for key, value in PARTITION.findall(shard.path.relative_to(directory).as_posix())}
        for shard in shards
    ]
    text_keys = {
        key
        for partition in partitions
        for key, value in partition.items()
        if value != NULL_PARTITION and not INTEGER.fullmatch(value)
    }
    extended_shards: list[ShardReader] = []
    for shard, partition in zip(shards, partitions, strict=True):
        columns = {
            key: pa.scalar(None if value == NULL_PARTITION else value, pa.string()).cast(
                pa.string() if key in text_keys else pa.int64()
            )
            for key, value in partition.items()
            if key not in shard.schema.names
        }
        extended_shards.append(ExtendedShardReader(shard, columns, shard.schema) if columns else shard)
    return extended_shards


def add_range_index(shard: ShardReader) -> ShardReader:
    """pandas stores a RangeIndex as metadata only. Make it a column unless it is the default, 0 to row count."""
    metadata = parse_json_metadata(shard.schema, b"pandas")
    match metadata.get("index_columns"):
        case [{"kind": "range", "name": name, "start": int(start), "stop": int(stop), "step": int(step)}] if step:
            index, column_name = range(start, stop, step), UNNAMED_INDEX if name is None else str(name)
        case _:
            return shard
    if (
        len(index) != shard.row_count
        or column_name in shard.schema.names
        or (name is None and index == range(shard.row_count))
    ):
        return shard
    entry = {"name": name, "field_name": column_name, "pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    metadata |= {"index_columns": [column_name], "columns": [*metadata.get("columns", []), entry]}
    schema = shard.schema.with_metadata(shard.schema.metadata | {b"pandas": json.dumps(metadata)})
    return ExtendedShardReader(shard, {column_name: index}, schema)
