"""Resolves the ids of a table of fields to identities."""

import polars as pl
from polars import col

from pairsift.errors import UserError

# As a spreadsheet shows a long number: 1.23457E+15.
_ROUNDED_NUMBER = r"^[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+$"


def resolve_ids(ids: pl.Series, aliases: pl.DataFrame) -> pl.Series:
    """Return the identity of each of `ids`, or null. `aliases` has each valid `id` as text, with its `identity`.

    An id matches exactly, or else regardless of case and of number format: 7 and 7.0 match 007.
    """
    table = pl.DataFrame({"id": ids, "identity": pl.Series([None] * len(ids), dtype=pl.String)})
    for key in (col("id"), col("id").str.to_lowercase().str.replace(r"^0*([0-9]+?)(?:[.,]0+)?$", "$1")):
        if not table["identity"].has_nulls():
            break
        candidates = aliases.group_by(key=key).agg(match=col("identity").first(), count=col("identity").n_unique())
        table = table.with_columns(key=key).join(candidates, on="key", how="left", maintain_order="left")
        for id, count in table.filter(col("identity").is_null(), col("count") > 1)["id", "count"].head(1).rows():
            raise UserError(
                f"The {ids.name} {id} matches {count} different rows. Use the identity, or name one dataset."
            )
        table = table.select("id", pl.coalesce("identity", "match"))
    for id in table.filter(col("identity").is_null(), col("id").str.contains(_ROUNDED_NUMBER))["id"].head(1):
        raise UserError(
            f"The {ids.name} {id} was rounded to a number, usually by a spreadsheet. "
            "Format that column as text, and fill it again from the original."
        )
    return table["identity"]
