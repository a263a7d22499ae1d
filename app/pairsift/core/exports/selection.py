"""Row selection: the default export's exclusions, and the order of filters, deduplication and caps."""

from collections.abc import Callable, Mapping

import polars as pl
from polars import col

# In evaluation order: a row has the first cause that applies.
EXCLUSION_CAUSES = {
    "vetoed": "a curator vetoed the pair",
    "chosen_flagged": "its chosen run is flagged as bad",
    "rejected_flagged": "its rejected run is flagged as fine",
    "malformed": "the row fails a check",
    "identical_sides": "both sides are the same run",
    "no_margin": "the margin is not positive",
    "instruction_mismatch": "the sides have different instructions",
    "contradiction": "its reverse is in the dataset too",
    "filter": "it does not match the filter",
    "duplicate": "an earlier row holds the same pair",
}

# Receives the rows that are still included, and returns the indices of those to exclude.
CapRule = Callable[[pl.LazyFrame], pl.Series]


def combine_pair_key(chosen_key: pl.Expr, rejected_key: pl.Expr) -> pl.Expr:
    return chosen_key.cast(pl.Int64) * (1 << 32) + rejected_key


def compute_default_exclusions(pairs: pl.DataFrame) -> pl.Series:
    """Return why the default export excludes each row, after repairs and corrections, or null."""
    has_no_keep_verdict, is_unrepaired = col("final_verdict").ne_missing("keep"), ~col("repaired")
    conditions = {
        "vetoed": col("final_verdict") == "veto",
        "chosen_flagged": col("chosen_flagged") & is_unrepaired,
        "rejected_flagged": col("rejected_flagged"),
        "malformed": col("malformed"),
        "identical_sides": col("final_chosen_key") == col("rejected_key"),
        "no_margin": col("final_margin") <= 0,
        "instruction_mismatch": col("signal_instruction_mismatch") & has_no_keep_verdict & is_unrepaired,
    }
    # Runs after every decision. An Enum is twice as fast as a string column per condition.
    cause_type = pl.Enum(list(EXCLUSION_CAUSES))
    causes = (pl.when(condition).then(pl.lit(cause, cause_type)) for cause, condition in conditions.items())
    # Few rows have a reverse, so only those are looked up.
    may_have_reverse = col("cause").is_null() & (col("reverse_key").is_not_null() | col("repaired").any())
    reverse_key = pl.when(may_have_reverse).then(combine_pair_key(col("rejected_key"), col("final_chosen_key")))
    is_contradiction = reverse_key.is_in(col("final_key").filter(may_have_reverse).implode()) & has_no_keep_verdict
    cause = pl.coalesce("cause", pl.when(is_contradiction).then(pl.lit("contradiction", cause_type)))
    return pairs.with_columns(cause=pl.coalesce(causes)).select(cause).to_series().cast(pl.String)


def add_duplicate_cause(cause: pl.Expr, key: str = "final_key", name: str = "duplicate") -> pl.Expr:
    """Give the cause `name` to each included row whose `key` an earlier included row has."""
    return _add_cause(cause, ~pl.when(cause.is_null()).then(col(key)).is_first_distinct(), name)


def compute_exclusion_causes(
    pairs: pl.DataFrame, filters: Mapping[str, pl.Expr], caps: Mapping[str, CapRule], include_all: bool
) -> pl.Series:
    """Return each row's cause, or null if it is included. With `include_all`, only `filters` and `caps` apply."""
    pairs = pairs.with_columns(cause=pl.lit(None, pl.String) if include_all else col("unsafe"))
    for name, predicate in filters.items():
        pairs = pairs.with_columns(cause=_add_cause(col("cause"), ~predicate.fill_null(False), name))
    if not include_all:
        pairs = pairs.with_columns(cause=add_duplicate_cause(col("cause")))
        if "truncated_key" in pairs.columns:
            pairs = pairs.with_columns(cause=add_duplicate_cause(col("cause"), "truncated_key", "cut_loops"))
    for name, find_excluded_rows in caps.items():
        excluded_rows = find_excluded_rows(pairs.lazy().filter(col("cause").is_null()))
        pairs = pairs.with_columns(cause=_add_cause(col("cause"), col("row").is_in(excluded_rows.implode()), name))
    return pairs["cause"]


def _add_cause(cause: pl.Expr, condition: pl.Expr, name: str) -> pl.Expr:
    return pl.coalesce(cause, pl.when(condition).then(pl.lit(name)))
