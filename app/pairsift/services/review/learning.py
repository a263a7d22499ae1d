"""The learning queue: refits the model in the background as decisions arrive, and reports what review has found."""

import polars as pl
from polars import col

from pairsift.core.audit.suspicion import list_pair_terms
from pairsift.core.audit.trajectory_signals import list_trajectory_terms
from pairsift.core.learning.labels import ReviewPoint, build_review_curve, compute_labels
from pairsift.core.learning.model import ModelInputs, build_model_inputs, fit_scores
from pairsift.services.review.assignment import QueueAssignment
from pairsift.store.cache import get_dataset_cache
from pairsift.store.decision_queries import load_decision_table
from pairsift.store.fields import get_fields_version
from pairsift.store.workspace import Workspace
from pairsift.utils.background import BackgroundValue


def load_learned_scores(
    assignment: QueueAssignment, table: pl.DataFrame, last_decision_id: int, timeout_s: float
) -> pl.Series | None:
    """Return a score for each row of `table`, from an earlier fit if the refit takes longer than `timeout_s`.

    `table` and `last_decision_id` come from `assignment.load_decided_table`. None means that nothing is learned yet.
    """
    workspace, dataset = assignment.workspace, assignment.dataset
    if dataset.state != "ready" or not last_decision_id:
        return None
    cache = get_dataset_cache(workspace, dataset)
    table = assignment.hide_blind_opinions(table)
    # The scan, the judge and a change of student all change `suspicion`.
    inputs_version = table["suspicion"].hash().sum(), get_fields_version(workspace, dataset)

    def refit_model() -> pl.Series | None:
        labels = compute_labels(table, load_decision_table(workspace))
        if assignment.blind_fraction:
            labels = labels.filter(~col("row").is_in(assignment.find_blind_rows(table).implode()))
        # One class changes only the intercept, and so not the order.
        if labels["is_wrong"].n_unique() < 2:
            return None
        inputs = cache.model_inputs.get_or_compute(lambda: _build_inputs(table, dataset.has_pairs), inputs_version)
        return fit_scores(inputs, labels)

    # A blind review needs a model for each curator, since a pair's position must not reveal a hidden verdict.
    model_key = (assignment.curator, assignment.unit) if assignment.blind_fraction else None
    scores = cache.learned_scores.setdefault(model_key, BackgroundValue())
    return scores.get_latest(refit_model, (last_decision_id, inputs_version, assignment.blind_fraction), timeout_s)


def load_review_curve(workspace: Workspace, table: pl.DataFrame) -> list[ReviewPoint]:
    """`table` is a pair table or a trajectory table. Decisions that it hides for a blind review are not counted."""
    decided = table.filter(pl.any_horizontal("reviewed", "approved"))
    return build_review_curve(compute_labels(decided, load_decision_table(workspace)))


def _build_inputs(table: pl.DataFrame, has_pairs: bool) -> ModelInputs:
    if has_pairs:
        return build_model_inputs(table, list_pair_terms(table), ["task_key", "chosen_key", "rejected_key"])
    return build_model_inputs(table, list_trajectory_terms(table), ["task_id"])
