"""Response models of one row of the pair table, shared by `pairsift list --json` and the API."""

from collections.abc import Iterator

import polars as pl
from polars import col
from pydantic import Field

from pairsift.core.audit.signals import list_signal_names
from pairsift.core.fields.columns import FieldValues, build_field_struct
from pairsift.core.trajectories.models import Side
from pairsift.schemas.base import ResponseModel


class SideSummary(ResponseModel):
    identity: str
    model: str
    episode_return: float | None = Field(alias="return")
    checker_reason: str | None
    step_count: int = Field(alias="steps")
    token_count: int = Field(alias="tokens")
    tags: list[str]
    ending: str
    flagged: bool
    corrected_return: float | None
    use_count: int = Field(alias="uses")
    judge_model: str | None
    judge_probability: float | None
    judge_reason: str | None
    judge_step: int | None
    fields: FieldValues


class PairScores(ResponseModel):
    chosen_logp: float
    rejected_logp: float | None
    chosen_reference_logp: float | None
    rejected_reference_logp: float | None
    logp_margin: float | None
    reward_margin: float | None
    dpo_loss: float | None


class PairSummary(ResponseModel):
    row: int
    identity: str
    task_id: str
    app: str
    instruction: str
    margin: float | None
    verdict: str | None
    approved: bool
    left_out: str | None
    divergence_step: int | None = Field(alias="diverges_at")
    suspicion: float
    suspicion_reason: str
    judge_wrong: float | None
    signals: list[str]
    scores: PairScores | None
    replacement: str | None
    problem: str | None
    fields: FieldValues
    chosen: SideSummary
    rejected: SideSummary


def summarize_pairs(pairs: pl.DataFrame) -> Iterator[PairSummary]:
    return map(PairSummary.model_validate, build_pair_summaries(pairs).iter_rows(named=True))


def build_pair_summaries(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return the JSON of a `PairSummary` for each of `pairs`, which are rows of `Snapshot.pairs`, as a frame."""
    values = _list_model_columns(
        PairSummary,
        instruction=col("chosen_instruction"),
        signals=pl.lit(list_signal_names(pairs)),
        scores=pl.when(col("chosen_logp").is_not_null()).then(pl.struct(_list_model_columns(PairScores))),
        problem=col("problem").replace("", None),
        fields=build_field_struct(pairs.columns, "field"),
        chosen=_build_side_struct(pairs, "chosen", "pos_return"),
        rejected=_build_side_struct(pairs, "rejected", "neg_return"),
    )
    return pairs.select(values)


def _build_side_struct(pairs: pl.DataFrame, side: Side, return_column: str) -> pl.Expr:
    values = _list_model_columns(
        SideSummary,
        f"{side}_",
        episode_return=col(return_column),
        checker_reason=col(f"{side}_checker_reason").replace("", None),
        tags=col(f"{side}_tags").str.extract_all("[^,]+"),
        corrected_return=col(f"{side}_corrected"),
        fields=build_field_struct(pairs.columns, f"{side}_field"),
    )
    return pl.struct(values)


def _list_model_columns(model: type[ResponseModel], prefix: str = "", /, **computed: pl.Expr) -> list[pl.Expr]:
    """Return an expression for each field of `model`: from `computed`, else the column `prefix` + its JSON key."""
    keys = {name: field.alias or name for name, field in model.model_fields.items()}
    return [computed.get(name, col(prefix + key)).alias(key) for name, key in keys.items()]
