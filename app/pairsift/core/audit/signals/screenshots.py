"""Signals that need the screenshot scan."""

import polars as pl
from polars import col

from pairsift.core.audit.signals import STRONG_WEIGHT, FindingText, register_signal


@register_signal(
    name="start_differs",
    label="different start",
    description="The two runs start on different screens.",
    weight=4,
    side="rejected",
    step=pl.lit(0),
    needs_screenshots=True,
    finding=FindingText(
        "fault",
        9,
        "In {pairs} the runs start on different screens.",
        "The outcome may come from the start, not from the actions.",
    ),
)
def detect_different_start() -> pl.Expr:
    return col("start_differs")


@register_signal(
    name="same_ending",
    label="same last screen",
    description="The failure ends on the success's screen.",
    # In a question-answering task the answers differ, and the final screenshots need not.
    weight=pl.when(col("chosen_ending").is_in(["answer", "prose"])).then(1).otherwise(5),
    side="rejected",
    step=col("rejected_steps") - 1,
    needs_screenshots=True,
    finding=FindingText(
        "note",
        1,
        "In {pairs} the failure ends on the success's screen.",
        "The checker may have failed a run that was fine.",
    ),
)
def detect_same_ending() -> pl.Expr:
    return col("same_ending")


@register_signal(
    name="chosen_no_effect",
    label="chosen: {no_effect_count} without effect",
    description="An action of the chosen run changed nothing on the screen.",
    weight=pl.min_horizontal(col("no_effect_count"), 4),
    side="chosen",
    step=col("no_effect_step"),
    needs_screenshots=True,
    finding=FindingText(
        "note",
        6,
        "In {pairs} an action of the chosen run changes nothing.",
        "Wasted actions are reinforced along with the useful.",
    ),
)
def detect_ineffective_action() -> pl.Expr:
    return col("no_effect_count") > 0


@register_signal(
    name="blank_screen",
    label="blank screen",
    description="A screenshot is blank or does not decode.",
    weight=STRONG_WEIGHT,
    side_column="blank_side",
    step=col("blank_step"),
    needs_screenshots=True,
    finding=FindingText(
        "fault",
        10,
        "In {pairs} a screenshot is blank or does not decode.",
        "The model would learn to act on a screen it cannot see.",
    ),
)
def detect_blank_screenshot() -> pl.Expr:
    return col("blank_step").is_not_null()
