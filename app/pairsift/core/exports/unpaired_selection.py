"""Row selection for a dataset of unpaired runs: what each kind of export format excludes by default."""

from typing import Literal

import polars as pl
from polars import col

from pairsift.core.audit.trajectory_signals import IS_FAILURE, IS_SUCCESS
from pairsift.core.exports.recipes import Recipe
from pairsift.errors import UserError

# What a format takes: examples to imitate, examples labelled by their outcome, corrected steps, or any run.
Outcomes = Literal["successes", "labelled", "corrections", "any"]

# In evaluation order.
UNPAIRED_CAUSES = {
    "flagged": "a curator flagged the run",
    "malformed": "the row fails a check",
    "unscored": "it has no return, so it is neither a success nor a failure",
    "failure": "its return is a failure",
    "tagged": "it is a success with a failure tag, and no curator kept it",
    "inconsistent_return": "a run with the same actions has the other outcome, and no curator kept it",
    "filter": "it does not match the filter",
    "duplicate": "an earlier row holds the same run",
}
# The recipe keys that apply to unpaired runs, with their explanations.
UNPAIRED_RULES = {
    "where": "it does not match the recipe's filter",
    "only_kept": "no curator kept it",
    "chosen_models": "another model made it",
    "evaluation_tasks": "it touches an evaluation task",
    "max_per_task": "its task has enough runs",
    "max_per_app": "its app has enough runs",
}


def require_unpaired_rules(recipe: Recipe) -> None:
    if keys := [key for key in recipe.model_dump(exclude_defaults=True) if key not in UNPAIRED_RULES]:
        raise UserError(f"Only pairs have the recipe rule {', '.join(keys)}. Remove it, or pair the runs first.")


def add_selection_columns(trajectories: pl.DataFrame, outcomes: Outcomes) -> pl.DataFrame:
    """Add the pair table's columns that `compute_exclusion_causes` and the recipe's rules read."""
    # As in pairing, a flag also applies to the runs of the task that have the same actions.
    is_bad, is_fine = (col(f"{side}_flagged").any().over("first_row") for side in ("chosen", "rejected"))
    is_labelled, is_unconfirmed = outcomes in ("successes", "labelled"), ~col("approved")
    has_both_outcomes = (IS_SUCCESS.any() & IS_FAILURE.any()).over("first_row")
    # A failure that is flagged as bad is still a valid negative example.
    is_flagged = (is_bad & ~(IS_FAILURE & (outcomes == "labelled")).fill_null(False)) | (is_fine & IS_FAILURE)
    conditions = {
        # A correction does not depend on the run's outcome.
        "flagged": is_flagged & (outcomes != "corrections"),
        "malformed": col("malformed"),
        "unscored": col("return").is_null() & is_labelled,
        "failure": IS_FAILURE & (outcomes == "successes"),
        "tagged": IS_SUCCESS & (col("tags") != "") & is_unconfirmed & is_labelled,
        "inconsistent_return": has_both_outcomes & is_unconfirmed & is_labelled,
    }
    return trajectories.with_columns(
        unsafe=pl.coalesce(pl.when(condition).then(pl.lit(cause)) for cause, condition in conditions.items()),
        final_key=col("row" if outcomes == "any" else "identity"),
        verdict=pl.when("approved").then(pl.lit("keep")),
        margin="return",
        chosen_model="model",
    )
