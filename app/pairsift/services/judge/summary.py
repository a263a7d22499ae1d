"""The judge's coverage of a dataset, and its agreement with the curators."""

import polars as pl
from polars import col

from pairsift.core.judge.agreement import DOUBT_THRESHOLD, IS_PAIR_WRONG, IS_RETURN_WRONG, compute_agreement
from pairsift.core.learning.labels import compute_labels
from pairsift.core.trajectories.models import SIDES
from pairsift.schemas.judge import JudgeSummary
from pairsift.services.review.assignment import QueueAssignment
from pairsift.store.decision_queries import load_decision_table


def summarize_judge(assignment: QueueAssignment) -> JudgeSummary:
    """Opinions that a blind review hides from the curator are not counted."""
    table, has_pairs = assignment.load_visible_table().frame, assignment.dataset.has_pairs
    is_wrong = IS_PAIR_WRONG if has_pairs else IS_RETURN_WRONG
    prefixes = [f"{side}_" for side in SIDES] if has_pairs else [""]
    runs = pl.concat(
        table.select(col(prefix + name).alias(name) for name in ("identity", "judge_model", "judge_probability"))
        for prefix in prefixes
    )
    judged = runs.drop_nulls("judge_model").unique("identity")
    is_doubted = col("judge_wrong") >= DOUBT_THRESHOLD
    # A bulk decision can restate the judge's own opinion, so only single decisions count.
    scored = table.filter(col("judge_wrong").is_not_null())
    decided = scored.join(compute_labels(scored, load_decision_table(assignment.workspace)), "row", "semi")
    return JudgeSummary(
        models=judged["judge_model"].unique().sort().to_list(),
        judged_count=len(judged),
        abstention_count=judged["judge_probability"].null_count(),
        doubted_count=table.select(is_doubted.sum()).item(),
        **compute_agreement(decided, is_wrong)._asdict(),
    )
