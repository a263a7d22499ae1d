"""The defect rate and its confidence interval, estimated from the decided prefix of the random queue."""

from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist

import polars as pl
from polars import col

from pairsift.core.decisions.ledger import Ledger
from pairsift.core.pair_table.decision_columns import match_identities

CONFIDENCE_LEVEL = 0.95
# Decisions from other queues cover the first few pairs of this one by chance, and they are mostly vetoes.
MIN_SAMPLE_SIZE = 10


@dataclass(frozen=True)
class DefectRateEstimate:
    """Counts are of distinct pairs. A pair is defective if it is vetoed or has a flagged side."""

    pairs: int
    reviewed: int
    # Defective pairs in the dataset.
    found: int
    sampled: int
    sampled_bad: int
    # The row that ends the sample, if that pair has only a bulk keep. The random queue would skip it.
    next_row: int | None = None
    # The defect rate and its interval. None below `MIN_SAMPLE_SIZE`.
    share: float | None = None
    low: float | None = None
    high: float | None = None
    # The interval of the number of defective pairs that are still unreviewed.
    left_low: int | None = None
    left_high: int | None = None


def compute_wilson_interval(success_count: int, trial_count: int) -> tuple[float, float]:
    z = NormalDist().inv_cdf((1 + CONFIDENCE_LEVEL) / 2)
    center, denominator = success_count + z * z / 2, trial_count + z * z
    half_width = z * sqrt(success_count * (trial_count - success_count) / trial_count + z * z / 4)
    return max(0.0, (center - half_width) / denominator), min(1.0, (center + half_width) / denominator)


def find_bulk_kept_pairs(ledger: Ledger) -> set[str]:
    """Return the identities whose only active verdicts are bulk keeps, which do not imply a review."""
    return {
        identity
        for _, identities in ledger.group_by_history("verdict", ledger.effective_identities["verdict", "keep"])
        if all(map(ledger.is_bulk, ledger.get_active_decisions("verdict", identities[0])))
        for identity in identities
    }


def estimate_defect_rate(pairs: pl.DataFrame, bulk_kept: set[str]) -> DefectRateEstimate:
    """The sample ends at the first pair that is undecided or in `bulk_kept`: later decisions are not random draws."""
    is_defective = col("verdict").eq_missing("veto") | col("chosen_flagged") | col("rejected_flagged")
    is_unread = ~col("reviewed") | (match_identities(pairs["identity"], bulk_kept) & ~is_defective)
    end_identity = col("identity").filter(is_unread).min()
    is_sampled = (col("identity") < end_identity).fill_null(True)
    distinct_pairs = pairs.lazy().filter(~col("signal_duplicate"))
    query = distinct_pairs.select(
        pairs=pl.len(),
        reviewed=col("reviewed").sum(),
        found=is_defective.sum(),
        sampled=is_sampled.sum(),
        sampled_bad=(is_sampled & is_defective).sum(),
        next_row=col("row").filter(col("identity") == end_identity, col("reviewed")).first(),
        unread_count=is_unread.sum(),
    )
    counts = query.collect().row(0, named=True)
    pair_count, defect_count, sample_size = counts["pairs"], counts["found"], counts["sampled"]
    max_defect_count = defect_count + counts.pop("unread_count")
    if not sample_size or sample_size < min(MIN_SAMPLE_SIZE, pair_count):
        return DefectRateEstimate(**counts)
    rates = counts["sampled_bad"] / sample_size, *compute_wilson_interval(counts["sampled_bad"], sample_size)
    # The decisions bound the true rate, so the interval converges as the review ends.
    rate, low, high = (min(max(rate, defect_count / pair_count), max_defect_count / pair_count) for rate in rates)
    left_low, left_high = (round(bound * pair_count) - defect_count for bound in (low, high))
    return DefectRateEstimate(**counts, share=rate, low=low, high=high, left_low=left_low, left_high=left_high)
