"""Signals on the difference between the sides in length, return and model score."""

import polars as pl
from polars import col

from pairsift.core.audit.signals import STRONG_WEIGHT, FindingText, register_signal

SKEWED_LENGTH_RATIO = 3
SMALL_MARGIN = 0.5


@register_signal(
    name="length_skew",
    label="rejected is {length_ratio:.2f}× as long",
    description=f"One side has at least {SKEWED_LENGTH_RATIO} times the other's response tokens.",
    weight=0.5,
    finding=FindingText(
        "note",
        8,
        f"In {{pairs}} one side is at least {SKEWED_LENGTH_RATIO}× as long as the other.",
        "Their summed log-probabilities differ mostly by length.",
    ),
)
def detect_length_skew() -> pl.Expr:
    return (col("length_ratio") >= SKEWED_LENGTH_RATIO) | (col("length_ratio") <= 1 / SKEWED_LENGTH_RATIO)


@register_signal(
    name="rejected_shorter",
    label="rejected is shorter",
    description="The rejected run has fewer response tokens than the chosen one.",
    weight=0.25,
)
def detect_shorter_rejected() -> pl.Expr:
    return col("rejected_tokens") < col("chosen_tokens")


@register_signal(
    name="small_margin",
    label="margin {margin:.2f}",
    description=f"The returns differ by {SMALL_MARGIN} or less.",
    weight=2,
    finding=FindingText(
        "note",
        5,
        f"In {{pairs}} the returns differ by {SMALL_MARGIN} or less.",
        "A noisy checker flips such a preference easily.",
    ),
)
def detect_small_margin() -> pl.Expr:
    return col("margin") <= SMALL_MARGIN


@register_signal(
    name="ranked_wrong",
    label="ranked wrong: {reward_margin:.2f}",
    description="Against its reference, the scored model favours the rejected run.",
    weight=STRONG_WEIGHT,
    finding=FindingText(
        "note",
        2,
        "In {pairs} the scored model favours the rejected run.",
        "After training, that often marks a wrong label.",
    ),
)
def detect_negative_reward_margin() -> pl.Expr:
    return col("reward_margin") < 0
