"""The fields and states of the filter language, which are also the sort keys."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import polars as pl
from polars import col

from pairsift.core.audit.signals import SIGNALS, STRONG_WEIGHT
from pairsift.core.exports.selection import EXCLUSION_CAUSES
from pairsift.core.pair_table.decision_columns import STEP_DECISION_COLUMNS
from pairsift.core.trajectories.models import SIDES
from pairsift.core.trajectories.responses import Ending

# name: exact match. model: exact match, owner optional. tags: one of a comma-separated list. text: substring.
FieldKind = Literal["name", "model", "tags", "text", "number", "choice", "actions", "task_list"]


@dataclass(frozen=True)
class Field:
    kind: FieldKind
    help: str
    # A term matches if any of these columns does.
    columns: tuple[str, ...] = ()
    choices: Mapping[str, pl.Expr] = field(default_factory=dict)
    # A number that is computed on demand, instead of `columns`.
    computed: pl.Expr | None = None

    @property
    def subject(self) -> str:
        """The column's name without its side, such as `model` for `chosen_model`."""
        return self.columns[0].removeprefix("chosen_").removeprefix("rejected_") if self.columns else ""


class _SignalChoices(Mapping[str, pl.Expr]):
    """A live view of the signal registry."""

    def __getitem__(self, name: str) -> pl.Expr:
        if name not in SIGNALS:
            raise KeyError(name)
        return col(f"signal_{name}")

    def __iter__(self) -> Iterator[str]:
        return iter(SIGNALS)

    def __len__(self) -> int:
        return len(SIGNALS)


def _build_choices(column: str, values: list[str]) -> dict[str, pl.Expr]:
    return {value: col(column).eq_missing(value) for value in values}


_HAS_BOTH_MODELS = (col("chosen_model") != "") & (col("rejected_model") != "")

STATES = {
    "kept": col("verdict").eq_missing("keep"),
    "vetoed": col("verdict").eq_missing("veto"),
    "flagged": col("chosen_flagged") | col("rejected_flagged"),
    "chosen_flagged": col("chosen_flagged"),
    "rejected_flagged": col("rejected_flagged"),
    "approved": col("approved"),
    "noted": col("noted"),
    "repaired": col("repaired"),
    "corrected": col("corrected"),
    **{name: col(f"chosen_{name}") | col(f"rejected_{name}") for name in STEP_DECISION_COLUMNS},
    "reviewed": col("reviewed"),
    "unreviewed": ~col("reviewed"),
    "malformed": col("malformed"),
    "unusual": ~col("malformed") & (col("problem") != ""),
    "duplicate": col("signal_duplicate"),
    "suspect": col("signal_weight") >= STRONG_WEIGHT,
    "cross_model": _HAS_BOTH_MODELS & (col("chosen_model") != col("rejected_model")),
    "same_model": _HAS_BOTH_MODELS & (col("chosen_model") == col("rejected_model")),
    "derived": col("evaluation_task") != "",
    "scored": col("chosen_logp").is_not_null(),
    "judged": col("chosen_judge_model").is_not_null() & col("rejected_judge_model").is_not_null(),
    "exported": col("left_out").is_null(),
    "left_out": col("left_out").is_not_null(),
}


def _build_exported_count_field(column: str, description: str) -> Field:
    return Field("number", f"how many exported pairs {description}", computed=STATES["exported"].sum().over(column))


def _build_side_fields(name: str, kind: FieldKind, description: str, column: str | None = None) -> dict[str, Field]:
    """Return `chosen_NAME`, `rejected_NAME` and `NAME`, which matches either side."""
    columns = {side: f"{side}_{column or name}" for side in SIDES}
    sides = {f"{side}_{name}": Field(kind, f"the {side} run's {description}", (columns[side],)) for side in SIDES}
    return {**sides, name: Field(kind, f"either run's {description}", tuple(columns.values()))}


FIELDS: dict[str, Field] = {
    "is": Field("choice", "the pair's state", choices=STATES),
    "signal": Field("choice", "a signal on the pair", choices=_SignalChoices()),
    "verdict": Field(
        "choice",
        "the standing verdict",
        ("verdict",),
        _build_choices("verdict", ["keep", "veto"]) | {"none": col("verdict").is_null()},
    ),
    "left_out": Field(
        "choice",
        "why the default export leaves it out",
        ("left_out",),
        _build_choices("left_out", [cause for cause in EXCLUSION_CAUSES if cause != "filter"]),
    ),
    "row": Field("number", "the 0-based row in the source", ("row",)),
    "task": Field("name", "the task id", ("task_id",)),
    "app": Field("name", "the app, from the task id", ("app",)),
    "evaluation_task": Field("name", "the evaluation task that the task derives from", ("evaluation_task",)),
    "touches": Field("task_list", "the task, or the one it derives from, is on this saved list"),
    "platform": Field("name", "mobile or desktop", ("chosen_platform",)),
    "environment": Field("name", "the environment's id", ("chosen_environment",)),
    "instruction": Field("text", "part of the instruction", ("chosen_instruction", "rejected_instruction")),
    "action": Field("actions", "part of an action's text, or of what was typed or answered"),
    "problem": Field("text", "part of the first failed check's message", ("problem",)),
    **_build_side_fields("model", "model", "model"),
    **_build_side_fields("tag", "tags", "exclude_reason holds this tag, or is `clean`", "tags"),
    "rejected_tags": Field("name", "the rejected run's whole exclude_reason", ("rejected_tags",)),
    **_build_side_fields("gate", "tags", "steps fail this gate, or are `clean`", "gates"),
    **{
        f"{side}_ending": Field(
            "choice",
            f"how the {side} run ends",
            (f"{side}_ending",),
            _build_choices(f"{side}_ending", [ending.value for ending in Ending]),
        )
        for side in SIDES
    },
    "thought": Field(
        "choice",
        "which sides have a Thought: channel",
        choices={
            "chosen": col("chosen_has_thought") & ~col("rejected_has_thought"),
            "rejected": ~col("chosen_has_thought") & col("rejected_has_thought"),
            "both": col("chosen_has_thought") & col("rejected_has_thought"),
            "none": ~col("chosen_has_thought") & ~col("rejected_has_thought"),
        },
    ),
    "margin": Field("number", "the chosen return less the rejected one", ("margin",)),
    "chosen_return": Field("number", "the chosen run's return", ("pos_return",)),
    "rejected_return": Field("number", "the rejected run's return", ("neg_return",)),
    **_build_side_fields("checker_reason", "text", "reason from the checker, or part of it"),
    **_build_side_fields("steps", "number", "number of steps"),
    **_build_side_fields("tokens", "number", "response tokens"),
    **_build_side_fields("loop_tokens", "number", "response tokens spent on repeats"),
    **_build_side_fields("images", "number", "number of screenshots"),
    **_build_side_fields("uses", "number", "number of pairs on that side"),
    **_build_side_fields("id", "name", "identity", "identity"),
    "pair_id": Field("name", "the pair's identity", ("identity",)),
    "length_ratio": Field("number", "rejected tokens over chosen tokens", ("length_ratio",)),
    "task_pairs": Field("number", "how many pairs the task has", ("task_pairs",)),
    "diverges_at": Field("number", "the 0-based step where the sides part", ("diverges_at",)),
    "suspicion": Field("number", "the score from signals and evidence, which orders the queue", ("suspicion",)),
    "signal_weight": Field("number", "the weight of its signals alone", ("signal_weight",)),
    "judge_wrong": Field("number", "the model judge's probability that the pair is wrong", ("judge_wrong",)),
    **_build_side_fields("judge_probability", "number", "probability of success, from the model judge"),
    **_build_side_fields("judge_step", "number", "first wrong step, from the model judge"),
    **_build_side_fields("judge_reason", "text", "reason from the model judge, or part of it"),
    "exported_chosen_uses": _build_exported_count_field("chosen_key", "have its chosen run"),
    "exported_rejected_uses": _build_exported_count_field("rejected_key", "have its rejected run"),
    "exported_task_pairs": _build_exported_count_field("task_id", "its task has"),
    "chosen_logp": Field("number", "the chosen run's log-probability under the scored model", ("chosen_logp",)),
    "rejected_logp": Field("number", "the rejected run's log-probability under the scored model", ("rejected_logp",)),
    "logp_margin": Field("number", "chosen_logp less rejected_logp", ("logp_margin",)),
    "reward_margin": Field("number", "the implicit reward margin against the reference", ("reward_margin",)),
    "dpo_loss": Field("number", "the pair's DPO loss", ("dpo_loss",)),
}

# Column names of the source format.
FIELD_ALIASES = {
    "task_id": "task",
    "pos_return": "chosen_return",
    "neg_return": "rejected_return",
    "n_chosen_steps": "chosen_steps",
    "exclude_reason": "tag",
}
