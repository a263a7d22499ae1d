"""Reading the result of a query on a dataset in batches, or as a Polars frame."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlmodel import Session
lazy import polars as pl

from pairsift.store.models.datasets import Dataset

# Bounds the number of live Python objects while a frame is built.
_FETCH_SIZE = 10_000


def read_frame(session: Session, dataset: Dataset, query: str, schema: pl.Schema, **parameters: object) -> pl.DataFrame:
    """Return the result of `query`, whose parameter :dataset is the id of `dataset`."""
    stored = {name: pl.Int8 if data_type == pl.Boolean else data_type for name, data_type in schema.items()}
    parts = (pl.DataFrame(rows, stored, orient="row") for rows in read_batches(session, dataset, query, **parameters))
    return pl.concat([pl.DataFrame(schema=stored), *parts]).cast(schema)


def read_batches(session: Session, dataset: Dataset, query: str, **parameters: object) -> Iterator[Sequence[Any]]:
    # Use the driver's cursor: SQLAlchemy's Row objects would double the time.
    cursor = session.connection().connection.cursor()
    cursor.execute(query, {"dataset": dataset.id, **parameters})
    while rows := cursor.fetchmany(_FETCH_SIZE):
        yield rows
