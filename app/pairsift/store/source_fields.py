"""Derives fields from a stored dataset: its extra columns, and the values under `others` in its metadata."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import batched, chain, islice
from typing import Any

import pyarrow as pa
from sqlmodel import Session, col, delete, select
lazy import polars as pl

from pairsift.core.trajectories.metadata import parse_json_object
from pairsift.formats.arrow.pairs import is_valid_arrow
from pairsift.formats.arrow.schema import PAIR_SCHEMA, POOL_SCHEMA
from pairsift.formats.arrow.steps import deserialize_batch
from pairsift.store.models.datasets import TRAJECTORY_BY_DATASET_INDEX, Dataset
from pairsift.store.models.fields import FieldRecord
from pairsift.store.workspace import Workspace
lazy from pairsift.core.fields.values import (
    MAX_FIELD_COUNT,
    build_series,
    convert_column,
    flatten_object,
    normalize_field_name,
    parse_quoted_numbers,
)
lazy from pairsift.store.fields import StoredField, insert_fields, read_fields

# Keys under `others` that pairsift interprets, and that the filter language already covers.
BUILT_IN_KEYS = frozenset(
    (
        *("env_id", "task_id", "model_id", "episode_return", "terminated", "truncated", "exclude_reason"),
        *("original_return", "shortened", "checker_reason", "paired_task_id", "fields"),
    )
)
BATCH_SIZE = 256


def update_source_fields(workspace: Workspace, dataset: Dataset) -> None:
    """This runs once the rows are stored, so that it never delays the first one."""
    with workspace.open_read_session() as session:
        fields = compute_source_fields(session, dataset)
    with workspace.open_write_session(durable=False) as session:
        replace_source_fields(session, dataset.id, fields)


def compute_source_fields(session: Session, dataset: Dataset) -> list[StoredField]:
    columns = _inherit_columns(session, dataset) if dataset.from_pairing else _read_extra_columns(session, dataset)
    return [*columns, *_read_metadata(session, dataset)]


def replace_source_fields(session: Session, dataset_id: int, fields: Sequence[StoredField]) -> None:
    session.exec(delete(FieldRecord).where(col(FieldRecord.dataset_id) == dataset_id))
    insert_fields(session, dataset_id, fields)
    session.flush()


def _read_metadata(session: Session, dataset: Dataset) -> Iterator[StoredField]:
    query = f"""SELECT id, metadata_text FROM {TRAJECTORY_BY_DATASET_INDEX} JOIN trajectory_content USING (id)
        WHERE dataset_id = ?"""
    normalize_name = cache(normalize_field_name)
    values_by_name: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    for id, text in _iterate_rows(session, query, dataset):
        if not isinstance(others := (parse_json_object(text) or {}).get("others"), dict):
            continue
        user_values = {key: value for key, value in others.items() if key not in BUILT_IN_KEYS}
        run_fields = others["fields"] if isinstance(others.get("fields"), dict) else {}
        for key, value in flatten_object(user_values | run_fields):
            if value is not None and (name := normalize_name(key)):
                values_by_name[name].setdefault(id, value)
    for name in sorted(values_by_name, key=lambda name: -len(values_by_name[name]))[:MAX_FIELD_COUNT]:
        ids, values = zip(*values_by_name[name].items(), strict=True)
        series = build_series(values if name.endswith("id") else parse_quoted_numbers(values))
        yield StoredField("run", name, "metadata", pl.DataFrame({"id": ids, "value": series}).drop_nulls())


def _read_extra_columns(session: Session, dataset: Dataset) -> list[StoredField]:
    query = "SELECT cells, row, trajectory_id FROM run WHERE dataset_id = ? AND length(cells) ORDER BY row"
    if dataset.has_pairs:
        query = "SELECT cells, row FROM pair_content WHERE dataset_id = ? ORDER BY row"
    required_names = (PAIR_SCHEMA if dataset.has_pairs else POOL_SCHEMA).names
    rows = ((deserialize_batch(data), *keys) for data, *keys in _iterate_rows(session, query, dataset))
    # All rows of a dataset have one schema.
    first_rows = list(islice(rows, 1))
    names = [name for batch, *_ in first_rows for name in batch.schema.names if name not in required_names]
    parts: defaultdict[tuple[str, int], list[pl.DataFrame]] = defaultdict(list)
    for chunk in batched(chain(first_rows, rows) if names else (), BATCH_SIZE, strict=False):
        keys = pl.DataFrame([keys for _, *keys in chunk], ["row"] if dataset.has_pairs else ["row", "id"], orient="row")
        table = pa.Table.from_batches([batch.select(names) for batch, *_ in chunk])
        for index, (name, array) in enumerate(zip(names, table.columns, strict=True)):
            for column in _convert_array(name, array.combine_chunks()):
                parts[normalize_field_name(column.name), index].append(keys.with_columns(value=column).drop_nulls())
    return [
        StoredField("pair" if dataset.has_pairs else "run", name, "column", pl.concat(frames, how="vertical_relaxed"))
        for (name, _), frames in islice(parts.items(), MAX_FIELD_COUNT)
        if name
    ]


def _convert_array(name: str, array: pa.Array) -> Iterator[pl.Series]:
    """Polars cannot read every Arrow type that a source may have, so it gets only scalars."""
    types = pa.types
    if types.is_struct(array.type):
        for member_name, member in zip(array.type.names, array.flatten(), strict=True):
            yield from _convert_array(f"{name}.{member_name}", member)
    elif types.is_decimal(array.type):
        yield from convert_column(pl.Series(name, array.cast(pa.string())).cast(pl.Float64))
    elif types.is_timestamp(array.type):
        yield from convert_column(pl.Series(name, array.cast(pa.timestamp(array.type.unit))))
    elif types.is_string(array.type) or types.is_large_string(array.type) or types.is_string_view(array.type):
        if not is_valid_arrow(array):
            array = pa.array(
                [(data and data.decode(errors="replace")) or None for data in array.cast(pa.binary()).to_pylist()],
                pa.string(),
            )
        yield from convert_column(pl.Series(name, array))
    elif types.is_primitive(array.type) and not types.is_interval(array.type):
        yield from convert_column(pl.Series(name, array))


def _inherit_columns(session: Session, dataset: Dataset) -> list[StoredField]:
    """A pairing's runs get their sources' extra columns. If a source is gone, the stored values are retained."""
    names = dataset.notes["pairing"]["datasets"]
    sources = session.exec(select(Dataset).where(col(Dataset.name).in_(names))).all()
    if len(sources) < len(set(names)):
        return [field for field in read_fields(session, [dataset.id], False) if field.origin == "column"]
    inherited = []
    for source in sources:
        fields = [
            field
            for field in read_fields(session, [source.id], False)
            if (field.subject, field.origin) == ("run", "column")
        ]
        if not fields:
            continue
        query = """SELECT paired.id, source.id FROM trajectory AS paired
            CROSS JOIN trajectory AS source INDEXED BY ix_trajectory_identity USING (identity, model)
            WHERE paired.dataset_id = ? AND source.dataset_id = ?"""
        schema = {"paired_id": pl.Int64, "id": pl.Int64}
        ids = pl.DataFrame(list(_iterate_rows(session, query, dataset, source)), schema, orient="row")
        for field in fields:
            values = field.values.join(ids, on="id", maintain_order="left").select("value", id="paired_id")
            inherited.append(StoredField("run", field.name, "column", values))
    return inherited


def _iterate_rows(session: Session, query: str, *datasets: Dataset) -> Iterator[Any]:
    cursor: Any = session.connection().connection.cursor()
    try:
        yield from cursor.execute(query, [dataset.id for dataset in datasets])
    finally:
        cursor.close()
