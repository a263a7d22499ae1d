"""Stores the user's own fields, one Arrow column each, and joins them to pair and run tables."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, cast

import polars as pl
from sqlmodel import Session, col, delete, or_, select

from pairsift.core.fields.columns import get_field_name, list_field_columns
from pairsift.core.fields.values import KEY_SEPARATOR, FieldSubject, unify_types
from pairsift.core.trajectories.models import SIDES
from pairsift.store.cache import get_dataset_cache
from pairsift.store.models.datasets import TRAJECTORY_BY_DATASET_INDEX, Dataset, TrajectoryRecord
from pairsift.store.models.fields import FieldRecord
from pairsift.store.workspace import Workspace

FieldOrigin = Literal["import", "column", "metadata"]
# Where fields of one name both have a value, the earlier origin takes precedence.
ORIGINS: tuple[FieldOrigin, ...] = ("import", "column", "metadata")
# The fields that hold a source's own ids. ATIF has two besides `run_id`.
_OWN_ID_FIELDS = {"pair": ["pair_id"], "run": ["run_id", "session_id", "trajectory_id"]}


@dataclass(frozen=True)
class StoredField:
    subject: FieldSubject
    name: str
    origin: FieldOrigin
    # See `FieldRecord.data`. No value is null.
    values: pl.DataFrame


def get_fields_version(workspace: Workspace, dataset: Dataset) -> object:
    query = "SELECT count(*), max(id) FROM field WHERE dataset_id ISNULL OR dataset_id = ?"
    return workspace.fetch_rows(query, dataset.id)[0]


def list_field_origins(workspace: Workspace, dataset: Dataset) -> dict[tuple[str, FieldSubject], list[str]]:
    """Return the origins by name and subject, for the fields of `dataset` and all imported ones."""
    query = (
        "SELECT DISTINCT name, subject, origin FROM field WHERE dataset_id ISNULL OR dataset_id = ? ORDER BY 1, 2, 3"
    )
    origins = defaultdict(list)
    for name, subject, origin in workspace.fetch_rows(query, dataset.id):
        origins[name, subject].append(origin)
    return origins


def read_fields(
    session: Session, dataset_ids: Collection[int], include_imported: bool = True, names: Collection[str] | None = None
) -> list[StoredField]:
    """Return the fields in order of precedence."""
    owner = col(FieldRecord.dataset_id)
    query = select(FieldRecord).where(or_(owner.in_(dataset_ids), owner.is_(None) if include_imported else False))
    records = session.exec(query if names is None else query.where(col(FieldRecord.name).in_(names)))
    fields = [
        StoredField(
            cast("FieldSubject", record.subject),
            record.name,
            cast("FieldOrigin", record.origin),
            pl.read_ipc(record.data),
        )
        for record in records
    ]
    return sorted(fields, key=lambda field: ORIGINS.index(field.origin))


def insert_fields(session: Session, dataset_id: int | None, fields: Iterable[StoredField]) -> None:
    for field in fields:
        if len(field.values):
            data = field.values.write_ipc(None, compression="lz4").getvalue()
            session.add(
                FieldRecord(
                    dataset_id=dataset_id, subject=field.subject, name=field.name, origin=field.origin, data=data
                )
            )


def delete_imported_field(session: Session, name: str, subject: FieldSubject | None = None) -> int:
    """Return the number of deleted records: one for each subject that has a field `name`."""
    query = delete(FieldRecord).where(col(FieldRecord.dataset_id).is_(None), col(FieldRecord.name) == name)
    return session.exec(query.where(col(FieldRecord.subject) == subject) if subject else query).rowcount


def add_field_columns(workspace: Workspace, dataset: Dataset, table: pl.DataFrame) -> pl.DataFrame:
    """`table` is the pair table of `dataset`, or its run table. A field without a value in it gets no column."""
    version = len(table), get_fields_version(workspace, dataset)
    cache = get_dataset_cache(workspace, dataset).field_columns
    return table.with_columns(cache.get_or_compute(lambda: _load_field_columns(workspace, dataset, table), version))


def _load_field_columns(workspace: Workspace, dataset: Dataset, table: pl.DataFrame) -> list[pl.Series]:
    with workspace.open_read_session() as session:
        fields = read_fields(session, [dataset.id])
    if not dataset.has_pairs:
        run_columns = look_up_fields(fields, "run", table["row", "id", "identity"])
        return [column.alias(f"field.{column.name}") for column in run_columns]
    pair_columns = look_up_fields(fields, "pair", table["row", "identity"])
    sides = pl.concat(table.select(id=f"{side}_id", identity=f"{side}_identity") for side in SIDES)
    return [
        *(column.alias(f"field.{column.name}") for column in pair_columns),
        *(
            column.slice(index * len(table), len(table)).alias(f"{side}_field.{column.name}")
            for column in look_up_fields(fields, "run", sides)
            for index, side in enumerate(SIDES)
        ),
    ]


def load_replacement_fields(workspace: Workspace, pairs: pl.DataFrame, runs: pl.DataFrame) -> list[pl.Series]:
    """Return the `chosen_field.` columns of `pairs` for `runs`: an `id` and an `identity` each, from any dataset."""
    columns = {get_field_name(column): column for column in list_field_columns(pairs.columns, "chosen_field")}
    if not columns:
        return []
    with workspace.open_read_session() as session:
        dataset_ids = session.exec(select(TrajectoryRecord.dataset_id).distinct()).all()
        values = {
            column.name: column
            for column in look_up_fields(read_fields(session, dataset_ids, names=columns), "run", runs)
        }
    # A value of another type, from another dataset's field of that name, is null.
    missing = pl.Series([None] * len(runs))
    return [
        values.get(name, missing).cast(pairs.schema[column], strict=False).alias(column)
        for name, column in columns.items()
    ]


def look_up_fields(fields: Sequence[StoredField], subject: FieldSubject, keys: pl.DataFrame) -> list[pl.Series]:
    """Return one column for each field name that has a value for `keys`, sorted by name."""
    fields = [field for field in fields if field.subject == subject]
    columns: defaultdict[str, list[pl.Series]] = defaultdict(list)
    # The fields of one table have the same keys, which are then joined once.
    joined: list[tuple[pl.Series, pl.Series]] = []
    for field in fields:
        key = _get_key_column(field, keys)
        indices = next((indices for other, indices in joined if other.equals(key, check_names=True)), None)
        if indices is None:
            indices = _find_indices(key, keys[key.name])
            if field.origin == "import" and key.str.contains(KEY_SEPARATOR, literal=True).any():
                for own_ids in _list_own_ids(fields, subject, keys):
                    indices = _find_indices(key, keys["identity"] + KEY_SEPARATOR + own_ids).fill_null(indices)
            joined.append((key, indices))
        if indices.count():
            columns[field.name].append(field.values["value"].gather(indices))
    return [pl.select(pl.coalesce(unify_types(columns[name]))).to_series().alias(name) for name in sorted(columns)]


def _get_key_column(field: StoredField, keys: pl.DataFrame) -> pl.Series:
    return field.values[next(name for name in ("identity", "row", "id") if name in field.values and name in keys)]


def _find_indices(stored_keys: pl.Series, keys: pl.Series) -> pl.Series:
    """Return the first index in `stored_keys` of each of `keys`, or null."""
    index = stored_keys.to_frame("key").with_row_index().unique("key", keep="first")
    return keys.to_frame("key").join(index, on="key", how="left", maintain_order="left")["index"]


def _list_own_ids(fields: Sequence[StoredField], subject: FieldSubject, keys: pl.DataFrame) -> list[pl.Series]:
    """Return, for each field that holds the source's own ids, the id of each of `keys`."""
    id_fields = [field for field in fields if field.origin != "import" and field.name in _OWN_ID_FIELDS[subject]]
    return [column.cast(pl.String) for column in look_up_fields(id_fields, subject, keys)]


def load_id_aliases(workspace: Workspace, datasets: Sequence[Dataset], subject: FieldSubject) -> pl.DataFrame:
    """Return each `id` that names a pair or run, with the `identity` to store its values under.

    An id is an identity, or the source's own id. See `KEY_SEPARATOR` for duplicates that have different own ids.
    """
    table, key = ("pair", "row") if subject == "pair" else (TRAJECTORY_BY_DATASET_INDEX, "id")
    identity, own_id = pl.col("identity"), pl.col("value").cast(pl.String)
    stored_key = (
        pl.when(own_id.n_unique().over(identity) > 1).then(identity + KEY_SEPARATOR + own_id).otherwise(identity)
    )
    parts = [pl.DataFrame(schema={"id": pl.String, "identity": pl.String})]
    for dataset in datasets:
        rows = workspace.fetch_rows(f"SELECT {key}, identity FROM {table} WHERE dataset_id = ?", dataset.id)
        keys = pl.DataFrame(rows, {key: pl.Int64, "identity": pl.String}, orient="row")
        with workspace.open_read_session() as session:
            id_fields = read_fields(session, [dataset.id], False, _OWN_ID_FIELDS[subject])
        parts.append(keys.select(id=identity, identity=identity))
        parts += (
            field.values.join(keys, on=key).select(id=own_id, identity=stored_key)
            for field in id_fields
            if field.subject == subject
        )
    aliases = pl.concat(parts).unique()
    # A pairing can have just one of the duplicates, whose own id must then resolve as it does in the source.
    base_key = identity.str.split(KEY_SEPARATOR).list.first()
    return aliases.sort(identity.str.len_bytes()).unique(["id", base_key], keep="last")
