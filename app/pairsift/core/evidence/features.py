"""The evidence features: their definitions, fixed weights and explanations. docs/audit.md has their measurements."""

from typing import Literal, NamedTuple

import polars as pl
from polars import col


class EvidenceFeature(NamedTuple):
    """`value` is an expression over the comparison table of `core/evidence/comparison.py`, between -1 and 1.

    `subject` is the side that the feature calls into question. From `threshold` on, `clause` is a fair description.
    """

    value: pl.Expr
    weight: float
    subject: Literal["chosen", "rejected", "both"]
    threshold: float
    clause: str


_ENVIRONMENT_ERROR = r"(?i)traceback|exception|crash|connection ?(error|refused|reset)"

EVIDENCE_FEATURES = {
    "same_path": EvidenceFeature(
        col("shared_action_count") / (col("chosen_action_count") + 1),
        6,
        "both",
        0.5,
        "{rejected} takes most of the actions of {chosen}",
    ),
    "same_answer": EvidenceFeature(
        col("answer_similarity"), 8, "both", 0.6, "{rejected} gives much the same answer as {chosen}, yet scored lower"
    ),
    "reports_failure": EvidenceFeature(
        col("chosen_reports_failure"), 5, "chosen", 1, "{chosen} ends by saying that something failed or is missing"
    ),
    "like_failures": EvidenceFeature(
        col("chosen_failure_similarity") - col("chosen_success_similarity"),
        4,
        "chosen",
        0.1,
        "{chosen} is closer to the task's failures than to its other successes",
    ),
    "lone_success": EvidenceFeature(
        (col("chosen_success_count") == 1) * (1 - 1 / col("chosen_failure_count").clip(1)),
        1,
        "chosen",
        0.5,
        "{chosen} is the task's only success",
    ),
    "weak_model": EvidenceFeature(
        col("chosen_model_deficit"), 2, "chosen", 0.25, "the model of {chosen} succeeds less often than the others"
    ),
    "hedging": EvidenceFeature(
        col("chosen_hedge_count") / (col("chosen_hedge_count") + 1), 3, "chosen", 0.6, "{chosen} hedges or guesses"
    ),
    "long_run": EvidenceFeature(
        (col("chosen_steps") / col("chosen_median_success_steps")).log(2).clip(0, 2) / 2,
        2,
        "chosen",
        0.5,
        "{chosen} takes at least twice the steps of a typical success",
    ),
    "skips_instruction": EvidenceFeature(
        (4 * col("chosen_coverage_deficit")).clip(0, 1),
        3,
        "chosen",
        0.6,
        "{chosen} mentions less of the instruction than another run does",
    ),
    "skips_question": EvidenceFeature(
        col("chosen_task_asks_user") & ~col("chosen_asks_user"),
        2,
        "chosen",
        1,
        "{chosen} never asks the user, although another run had to",
    ),
    "clean_failure": EvidenceFeature(
        ~col("rejected_reports_failure") * col("rejected_distinct_action_fraction"),
        2,
        "rejected",
        0.9,
        "{rejected} neither repeats itself nor reports a failure",
    ),
    "environment_error": EvidenceFeature(
        col("rejected_checker_reason").str.contains(_ENVIRONMENT_ERROR),
        3,
        "rejected",
        1,
        "the checker's reason for {rejected} names a crash",
    ),
}
EVIDENCE_COLUMNS = {name: f"evidence_{name}" for name in EVIDENCE_FEATURES}
