"""The fields and states of the filter language on unpaired trajectories, which are also the sort keys."""

from polars import col

from pairsift.core.audit.signals import STRONG_WEIGHT
from pairsift.core.audit.trajectory_signals import IS_FAILURE, IS_SUCCESS, TRAJECTORY_SIGNALS
from pairsift.core.filters.fields import FIELDS, Field
from pairsift.core.pair_table.decision_columns import STEP_DECISION_COLUMNS

_IS_FLAGGED = col("chosen_flagged") | col("rejected_flagged")

TRAJECTORY_STATES = {
    "success": IS_SUCCESS,
    "failure": IS_FAILURE,
    "unscored": col("return").is_null(),
    "suspect": col("signal_weight") >= STRONG_WEIGHT,
    "kept": col("approved") & ~_IS_FLAGGED,
    "flagged": _IS_FLAGGED,
    "judged": col("judge_model").is_not_null(),
    "reviewed": col("reviewed"),
    "unreviewed": ~col("reviewed"),
    **{name: col(name) for name in ("chosen_flagged", "rejected_flagged", "approved", "noted", "corrected")},
    **{name: col(name) for name in (*STEP_DECISION_COLUMNS, "malformed", "duplicate")},
}

TRAJECTORY_FIELDS: dict[str, Field] = {
    "is": Field("choice", "the run's state", choices=TRAJECTORY_STATES),
    "signal": Field(
        "choice", "a signal on the run", choices={name: col(f"signal_{name}") for name in TRAJECTORY_SIGNALS}
    ),
    **{name: FIELDS[name] for name in ("row", "task", "app", "evaluation_task", "touches", "action", "problem")},
    "instruction": Field("text", "part of the instruction", ("instruction",)),
    "model": Field("model", "the model that made the run", ("model",)),
    "platform": Field("name", "mobile or desktop", ("platform",)),
    "environment": Field("name", "the environment's id", ("environment",)),
    "return": Field("number", "the return, as corrected", ("return",)),
    "checker_reason": Field("text", "part of the checker's reason for the return", ("checker_reason",)),
    "steps": Field("number", "the number of steps", ("steps",)),
    "tokens": Field("number", "the number of response tokens", ("tokens",)),
    "images": Field("number", "the number of screenshots", ("images",)),
    "tag": Field("tags", "a tag from the data or from a gate, or clean", ("tags",)),
    "ending": Field("name", "success, failure, answer, prose or action", ("ending",)),
    "task_success": Field("number", "the fraction of its task's scored runs that succeed", ("task_success",)),
    "judge_wrong": Field("number", "the model judge's probability that the return is wrong", ("judge_wrong",)),
    "judge_probability": Field("number", "the model judge's probability of success", ("judge_probability",)),
    "judge_step": Field("number", "the model judge's first wrong step", ("judge_step",)),
    "judge_reason": Field("text", "part of the model judge's reason", ("judge_reason",)),
    "run_id": Field("name", "the run's identity", ("identity",)),
    **{name: FIELDS[name] for name in ("suspicion", "signal_weight")},
}
