"""Signals for duplicate, malformed and contradictory pairs."""

import polars as pl
from polars import col

from pairsift.core.audit.signals import STRONG_WEIGHT, FindingText, register_signal


@register_signal(
    name="duplicate",
    label="duplicate of row {pair_key}",
    description="An earlier row holds the same two runs.",
    weight=0,
    # No rule, here and for malformed: every export without --all excludes them.
    finding=FindingText(
        "bias", 1, "In {pairs} the row repeats an earlier one.", "Each copy gives that pair's gradient once more.", {}
    ),
)
def detect_duplicate() -> pl.Expr:
    return col("pair_key") != col("row")


@register_signal(
    name="malformed",
    label="malformed",
    description="The row fails a check, so a trainer could not read it.",
    weight=STRONG_WEIGHT,
    finding=FindingText(
        "fault", 1, "In {pairs} the row fails a check.", "A trainer would stop on it, or score the wrong tokens.", {}
    ),
)
def detect_malformed_row() -> pl.Expr:
    return col("malformed")


@register_signal(
    name="instruction_mismatch",
    label="different instructions",
    description="The two sides were given different instructions.",
    weight=8,
    side="rejected",
    step=pl.lit(0),
    finding=FindingText(
        "fault",
        4,
        "In {pairs} the sides were given different instructions.",
        "Runs of two different tasks express no preference.",
    ),
)
def detect_instruction_mismatch() -> pl.Expr:
    has_instructions = (col("chosen_instruction") != "") & (col("rejected_instruction") != "")
    return (col("chosen_instruction") != col("rejected_instruction")) & (has_instructions | ~col("malformed"))


@register_signal(
    name="contradiction",
    label="reversed in row {reverse_key}",
    description="Another pair holds the same two runs the other way round.",
    weight=9,
    finding=FindingText(
        "fault",
        2,
        "In {pairs} the same two runs also appear the other way round.",
        "The two gradients cancel, and one label is wrong.",
    ),
)
def detect_contradiction() -> pl.Expr:
    return col("reverse_key").is_not_null()


@register_signal(
    name="same_actions",
    label="same actions",
    description="Both sides did the same and scored differently: a checker or environment fault.",
    weight=9,
    finding=FindingText(
        "fault",
        3,
        "In {pairs} both sides did the same and scored differently.",
        "The checker or the environment made the difference, so only wording is left to learn.",
    ),
)
def detect_same_actions() -> pl.Expr:
    has_steps = (col("chosen_steps") > 0) & (col("rejected_steps") > 0)
    return col("diverges_at").is_null() & has_steps & (col("pos_return") != col("neg_return"))
