"""Signals on the chosen trajectory: its ending, tags, quality gates, tool calls, model and reuse."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from polars import col

from pairsift.core.audit.signals import FindingText, register_signal
from pairsift.utils.text import format_count


@register_signal(
    name="chosen_no_submit",
    label="chosen never submits",
    description="The chosen run's last step calls something other than terminate or answer.",
    weight=7,
    side="chosen",
    step=col("chosen_steps") - 1,
    finding=FindingText(
        "fault",
        5,
        "In {pairs} the chosen run never submits.",
        "It ends on an action, which teaches the model not to stop.",
    ),
)
def detect_missing_submit() -> pl.Expr:
    return col("chosen_ending") == "action"


@register_signal(
    name="chosen_prose_ending",
    label="chosen ends in prose",
    description="The chosen run ends on text with no tool call.",
    weight=4,
    side="chosen",
    step=col("chosen_steps") - 1,
    finding=FindingText(
        "fault",
        8,
        "In {pairs} the chosen run ends in prose.",
        "It teaches replying in text where a tool call is expected.",
    ),
)
def detect_prose_ending() -> pl.Expr:
    return col("chosen_ending") == "prose"


@register_signal(
    name="chosen_tagged",
    label="chosen is tagged {chosen_tags}",
    description="The chosen run carries an exclude_reason.",
    weight=7,
    side="chosen",
    finding=FindingText(
        "fault",
        6,
        "In {pairs} the chosen run carries an exclude_reason.",
        "Its own annotation says that it should not be imitated.",
    ),
)
def detect_exclude_reason() -> pl.Expr:
    return col("chosen_tags") != ""


@register_signal(
    name="chosen_fails_gate",
    label="chosen fails {chosen_gates}",
    description="The chosen run fails a quality gate. A loop that looks like scrolling or paging counts for little.",
    weight=pl.when("chosen_gate_is_weak").then(0.5).otherwise(6),
    side="chosen",
    step=col("chosen_gate_step"),
    finding=FindingText(
        "note",
        3,
        "In {pairs} the chosen run fails a quality gate.",
        "A real loop would be reinforced. Scrolling and paging trip the gate too, so look first.",
    ),
)
def detect_failed_gate() -> pl.Expr:
    return col("chosen_gates") != ""


@register_signal(
    name="chosen_bad_call",
    label="chosen has a bad call",
    description="A call of the chosen run does not parse, or points off the screen.",
    weight=6,
    side="chosen",
    step=col("chosen_bad_call_step"),
    finding=FindingText(
        "fault",
        7,
        "In {pairs} the chosen run makes a broken or off-screen call.",
        "Every token of the chosen side is reinforced, that call too.",
    ),
)
def detect_invalid_call() -> pl.Expr:
    return col("chosen_bad_call_step").is_not_null()


@register_signal(
    name="chosen_is_student",
    label="chosen is the student's",
    description="The model being trained made the chosen run; it may be just lucky.",
    weight=1.5,
    side="chosen",
    finding=FindingText(
        "note",
        4,
        "In {pairs} the student made the chosen run.",
        "Picked by reward alone, a lucky but sloppy run becomes an example.",
    ),
)
def detect_student_model() -> pl.Expr:
    return col("by_student")


def _describe_reuse(statistics: Mapping[str, Any]) -> FindingText:
    max_use_count = max(map(int, statistics["chosen_reuse"]))
    trajectories = format_count(statistics["distinct_chosen"], "distinct chosen run")
    sentence = f"The {statistics['pairs']:,} pairs rest on {trajectories}, used up to {max_use_count:,} times."
    why = "A reused run weighs as much as several, and so does any flaw in it."
    max_uses, fix = (2, "Use a run twice at most") if max_use_count > 2 else (1, "Use each run once")
    return FindingText("note", 7, sentence, why, {"max_uses": max_uses}, fix)


@register_signal(
    name="chosen_reused",
    label="chosen used in {chosen_uses} pairs",
    description="Several pairs rest on this chosen run.",
    weight=0,
    side="chosen",
    finding=_describe_reuse,
)
def detect_reuse() -> pl.Expr:
    return col("chosen_uses") > 1
