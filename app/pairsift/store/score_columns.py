"""Adds model scores to the pair table. They are null for unscored pairs."""

from dataclasses import fields

import polars as pl

from pairsift.core.dpo import PairScores
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace

_SCHEMA = pl.Schema({"row": pl.Int64(), **{field.name: pl.Float64() for field in fields(PairScores)}})


def add_score_columns(workspace: Workspace, dataset: Dataset, pairs: pl.DataFrame) -> pl.DataFrame:
    with workspace.open_read_session() as session:
        cursor = session.connection().connection.cursor()
        cursor.execute(f"SELECT {', '.join(_SCHEMA)} FROM pair_score WHERE dataset_id = ?", (dataset.id,))
        scores = pl.DataFrame(cursor.fetchall(), schema=_SCHEMA, orient="row")
    scores = scores.with_columns(logp_margin=pl.col("chosen_logp") - pl.col("rejected_logp"))
    return pairs.join(scores, on="row", how="left", maintain_order="left")
