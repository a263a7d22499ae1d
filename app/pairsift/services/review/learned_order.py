"""The review order: a queue as sorted, except that "most suspect first" follows the learned scores."""

import polars as pl
from polars import col

from pairsift.services.review.assignment import QueueAssignment
from pairsift.services.review.learning import load_learned_scores

LEARNED_SORT = "suspect"
# Several times what a curator decides between two refits, plus the rows that they skipped.
MAX_UPCOMING_ROW_COUNT = 500
# Only a page's background request waits this long.
REFIT_TIMEOUT_S = 10


def load_review_order(
    assignment: QueueAssignment, where: str, sort: str, current_row: int | None = None, timeout_s: float = 0
) -> pl.Series:
    """Once something is learned, or with `current_row`, "most suspect first" starts with the settled rows.

    `current_row` is next, so that every other unsettled row follows it although the scores changed since it was opened.
    """
    rows = assignment.load_queue_rows(where, sort)
    if sort != LEARNED_SORT:
        return rows
    queue = _score_rows(assignment, rows, timeout_s)
    if current_row is None and queue["score"].has_nulls():
        return rows
    is_current = col("row").eq_missing(current_row) & ~col("is_settled")
    return queue.sort("is_settled", is_current, "score", descending=True, maintain_order=True)["row"]


def load_upcoming_rows(assignment: QueueAssignment, where: str) -> pl.Series:
    """Wait for the refit, and return the first unsettled rows of the learned order; none if nothing is learned yet."""
    queue = _score_rows(assignment, assignment.load_queue_rows(where, LEARNED_SORT), REFIT_TIMEOUT_S)
    unsettled = queue.drop_nulls("score").filter(~col("is_settled"))
    return unsettled.sort("score", descending=True, maintain_order=True)["row"].head(MAX_UPCOMING_ROW_COUNT)


def _score_rows(assignment: QueueAssignment, rows: pl.Series, timeout_s: float) -> pl.DataFrame:
    """Every `score` is null if nothing is learned yet."""
    table, last_decision_id = assignment.load_decided_table()
    scores = load_learned_scores(assignment, table, last_decision_id, timeout_s)
    return rows.to_frame("row").with_columns(
        score=pl.lit(None, pl.Float32) if scores is None else scores.gather(rows),
        is_settled=assignment.compute_settled_mask(table).gather(rows),
    )
