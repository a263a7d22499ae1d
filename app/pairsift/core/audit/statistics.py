"""Audit statistics of any subset of the pair table. Duplicates and reuse are counted within the subset."""

from typing import Any

import polars as pl
from polars import col

from pairsift.core.audit.shortcuts import score_shortcuts
from pairsift.core.audit.signals import SIGNALS
from pairsift.core.filters.fields import STATES
from pairsift.core.trajectories.models import SIDES

# JSON values. `schemas.audit.AuditResponse` declares the keys.
AuditStatistics = dict[str, Any]

UNKNOWN, CLEAN = "unknown", "clean"
_RATIO = col("length_ratio")
_CHOSEN_TOKEN_COUNT = col("chosen_tokens").sum()

_AGGREGATES = {
    "pairs": pl.len(),
    "tasks": col("task_key").n_unique(),
    "duplicate_pairs": pl.len() - col("pair_key").n_unique(),
    **{f"{state}_pairs": STATES[state].sum() for state in ("cross_model", "same_model", "derived", "suspect")},
    "token_ratio": pl.when(_CHOSEN_TOKEN_COUNT > 0).then(col("rejected_tokens").sum() / _CHOSEN_TOKEN_COUNT),
    "token_ratio_median": _RATIO.median(),
    "token_ratio_p90": _RATIO.quantile(0.9, "linear"),
    "token_ratio_max": _RATIO.max(),
    "shorter_rejected": col("signal_rejected_shorter").sum(),
    "longer_rejected": (_RATIO > 1).sum(),
    "images": (col("chosen_images") + col("rejected_images")).sum(),
    "margin_min": col("margin").min(),
    "partial_credit_pairs": pl.any_horizontal(col("pos_return", "neg_return").is_between(0, 1, "none")).sum(),
    "thought_pairs": (col("chosen_has_thought") | col("rejected_has_thought")).sum(),
    "evaluation_tasks": col("evaluation_task").filter(STATES["derived"]).n_unique(),
}
# These signals depend on other rows, so their columns are valid only for the entire table.
_SUBSET_SIGNAL_COUNTS = {
    "duplicate": _AGGREGATES["duplicate_pairs"],
    "chosen_reused": col("chosen_key").is_duplicated().sum(),
    "contradiction": col("reverse_key").is_in(col("pair_key").implode()).sum(),
}


def compute_statistics(pairs: pl.DataFrame, mask: pl.Series | None = None) -> AuditStatistics:
    """Return the statistics of the rows in `mask`, or of all rows. Means and ratios of zero rows are None."""
    pairs = pairs if mask is None else pairs.filter(mask)
    signal_counts = {name: col(f"signal_{name}").sum() for name in SIGNALS} | _SUBSET_SIGNAL_COUNTS
    signals = pairs.select(**signal_counts).row(0, named=True)
    margins = pairs["margin"].fill_nan(None).round(3).value_counts().sort("margin", descending=True, nulls_last=True)
    statistics = pairs.select(**_AGGREGATES).row(0, named=True) | {
        **{name: signals[name] for name in ("chosen_no_submit", "chosen_prose_ending", "instruction_mismatch")},
        "malformed": signals["malformed"],
        "signals": signals,
        "pairs_per_task": _count_group_sizes(pairs["task_key"]),
        "apps": _count_values(pairs["app"], UNKNOWN),
        # Adding 0 turns -0.0 into 0.0.
        "margins": {UNKNOWN if margin is None else f"{margin + 0:.3f}": count for margin, count in margins.iter_rows()},
        "shortcuts": score_shortcuts(pairs),
    }
    for side in SIDES:
        statistics |= {
            f"distinct_{side}": pairs[f"{side}_key"].n_unique(),
            f"{side}_reuse": _count_group_sizes(pairs[f"{side}_key"]),
            f"{side}_steps_mean": pairs[f"{side}_steps"].mean(),
            f"{side}_steps_median": pairs[f"{side}_steps"].median(),
            f"{side}_tokens": pairs[f"{side}_tokens"].sum(),
            f"{side}_models": _count_values(pairs[f"{side}_model"], UNKNOWN),
            f"{side}_tags": _count_values(pairs[f"{side}_tags"], CLEAN),
            f"{side}_endings": _count_values(pairs[f"{side}_ending"], UNKNOWN),
        }
    return statistics


def _count_values(values: pl.Series, empty_label: str) -> dict[str, int]:
    counts = values.replace("", empty_label).value_counts()
    return dict(counts.sort("count", values.name, descending=[True, False]).iter_rows())


def _count_group_sizes(keys: pl.Series) -> dict[str, int]:
    """Return how many keys occur once, twice and so on."""
    sizes = keys.unique_counts().rename("size").value_counts().sort("size")
    return {str(size): count for size, count in sizes.iter_rows()}
