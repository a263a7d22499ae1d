"""The computed columns of the pair table, on which filters, signals, audits and exports operate.

The table has one row per pair: its stored features, each side's under `chosen_` and `rejected_`, and these columns.
"""

import polars as pl
from polars import col

from pairsift.core.audit.signals import SIGNALS, build_signal_columns, compute_signal_weight
from pairsift.core.audit.suspicion import add_suspicion_columns, is_trait, list_pair_terms
from pairsift.core.decisions.ledger import Ledger
from pairsift.core.exports.selection import add_duplicate_cause, combine_pair_key, compute_default_exclusions
from pairsift.core.pair_table.decision_columns import (
    PreviousPairTable,
    compute_decision_columns,
    look_up_corrected_returns,
    look_up_step_decisions,
    look_up_verdicts,
    match_identities,
)

REPAIR_SCHEMA = pl.Schema(
    {
        "row": pl.Int64,
        # The trajectory that becomes the chosen side, and the identity of the resulting pair.
        "replacement": pl.String,
        "replacement_id": pl.Int64,
        "replacement_key": pl.Int64,
        "replacement_return": pl.Float64,
        "repaired_identity": pl.String,
    }
)


def add_relation_columns(pairs: pl.DataFrame) -> pl.DataFrame:
    """Add duplicate, reuse and contradiction columns. A `_key` column encodes an identity as a small integer."""
    keys = _encode_keys(pl.concat([pairs["chosen_identity"], pairs["rejected_identity"]]))
    pairs = pairs.with_columns(
        chosen_key=keys[: len(pairs)], rejected_key=keys[len(pairs) :], task_key=_encode_keys(pairs["task_id"])
    ).with_columns(
        pair_key=col("row").min().over("chosen_key", "rejected_key"),
        copies=pl.len().over("chosen_key", "rejected_key"),
        chosen_uses=pl.len().over("chosen_key"),
        rejected_uses=pl.len().over("rejected_key"),
        task_pairs=pl.len().over("task_key"),
    )
    reversed_pairs = (
        pairs.select(chosen_key="rejected_key", rejected_key="chosen_key", reverse_key="pair_key")
        .filter(col("chosen_key") != col("rejected_key"))
        .unique()
    )
    return pairs.join(reversed_pairs, on=["chosen_key", "rejected_key"], how="left", maintain_order="left")


def _encode_keys(values: pl.Series) -> pl.Series:
    table = values.to_frame("value")
    keys = table.unique(maintain_order=True).with_row_index("key")
    return table.join(keys, on="value", how="left", nulls_equal=True, maintain_order="left")["key"]


def add_signal_columns(pairs: pl.DataFrame, student: str) -> pl.DataFrame:
    """`student` is compared with `chosen_model` without its owner, ignoring case."""
    name = student.rpartition("/")[2].lower()
    models = [model for model in pairs["chosen_model"].unique() if student and model.rpartition("/")[2].lower() == name]
    pairs = pairs.with_columns(
        by_student=col("chosen_model").is_in(models),
        length_ratio=pl.when(col("chosen_tokens") > 0).then(col("rejected_tokens") / col("chosen_tokens")),
    ).with_columns(build_signal_columns())
    traits = [name for name in SIGNALS if is_trait(int(pairs[f"signal_{name}"].sum()), len(pairs))]
    pairs = pairs.with_columns(signal_weight=compute_signal_weight(), traits=pl.lit(",".join(traits)))
    return add_suspicion_columns(pairs, list_pair_terms(pairs))


def add_decision_columns(
    pairs: pl.DataFrame, ledger: Ledger, repairs: pl.DataFrame | None = None, previous: PreviousPairTable | None = None
) -> pl.DataFrame:
    """`unsafe` and `left_out` are the cause of a row's exclusion by default, before and after deduplication.

    Both refer to the row as exported, which the `final_` columns describe. `repairs` has `REPAIR_SCHEMA`, and one row
    for each repair whose replacement trajectory is in the workspace.
    """
    pairs = pairs.with_columns(compute_decision_columns(pairs, ledger, previous))
    pairs = _add_repair_columns(pairs, ledger, pl.DataFrame(schema=REPAIR_SCHEMA) if repairs is None else repairs)
    pairs = add_review_status_columns(pairs).with_columns(unsafe=compute_default_exclusions(pairs))
    return pairs.with_columns(left_out=add_duplicate_cause(col("unsafe")))


def add_review_status_columns(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.with_columns(
        reviewed=col("verdict").is_not_null() | col("chosen_flagged") | col("rejected_flagged"),
        noted=col("chosen_noted") | col("rejected_noted"),
    )


def _add_repair_columns(pairs: pl.DataFrame, ledger: Ledger, repairs: pl.DataFrame) -> pl.DataFrame:
    """A repair is effective only while the replaced trajectory is flagged and its replacement is not."""
    effective, replacements = ledger.effective_identities, repairs["replacement"]
    repairs = repairs.with_columns(
        replacement_corrected=look_up_corrected_returns(replacements, ledger),
        replacement_approved=match_identities(replacements, effective["chosen", "approve"]),
        replacement_noted=match_identities(replacements, effective["note", "note"]),
        repaired_verdict=look_up_verdicts(repairs["repaired_identity"], ledger),
        **look_up_step_decisions(replacements, ledger, "replacement_"),
    ).filter(
        pairs["chosen_flagged"].gather(repairs["row"]), ~match_identities(replacements, effective["chosen", "flag"])
    )
    if len(repairs):
        row_repairs = pairs.select("row").join(repairs, on="row", how="left", maintain_order="left")
    else:
        row_repairs = repairs.clear(len(pairs))
    repaired = col("replacement").is_not_null()
    stored_pos_return = pl.when(repaired).then("replacement_return").otherwise("pos_return")
    pairs = pairs.hstack(row_repairs.drop("row")).with_columns(
        repaired=repaired,
        corrected=col("chosen_corrected").is_not_null() | col("rejected_corrected").is_not_null(),
        # A veto on either pair counts, but a keep only on the repaired pair.
        final_verdict=pl.when(repaired & col("verdict").ne_missing("veto"))
        .then("repaired_verdict")
        .otherwise("verdict"),
        final_chosen_key=pl.coalesce("replacement_key", "chosen_key"),
        final_pos_return=pl.coalesce("replacement_corrected", "replacement_return", "chosen_corrected", "pos_return"),
        final_neg_return=pl.coalesce("rejected_corrected", "neg_return"),
    )
    pos_return, neg_return = col("final_pos_return"), col("final_neg_return")
    corrected = pos_return.ne_missing(stored_pos_return) | neg_return.ne_missing(col("neg_return"))
    return pairs.with_columns(
        final_key=combine_pair_key(col("final_chosen_key"), col("rejected_key")),
        final_corrected=corrected,
        final_margin=pl.when(repaired | corrected).then(pos_return - neg_return).otherwise("margin"),
    )
