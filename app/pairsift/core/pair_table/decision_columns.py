"""The pair table's decision columns: verdicts, flags, notes, corrected returns and steps, looked up by identity."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl
from polars import col

from pairsift.core.decisions.ledger import Ledger

_IDENTITY_COLUMNS = "identity", "chosen_identity", "rejected_identity"
STEP_DECISION_COLUMNS = "masked", "error_marked", "step_corrected"


class PreviousPairTable(NamedTuple):
    """The same pairs at an earlier decision, and the identities that were decided since."""

    table: pl.DataFrame
    changed_identities: Sequence[str]


def compute_decision_columns(
    pairs: pl.DataFrame, ledger: Ledger, previous: PreviousPairTable | None = None
) -> pl.DataFrame:
    """With `previous`, only the changed rows are looked up, so the time is independent of the decision count."""
    if previous is None:
        return _look_up_decisions(pairs, ledger)
    is_changed = pl.any_horizontal(col(_IDENTITY_COLUMNS).is_in(previous.changed_identities))
    changed_pairs = pairs.select("row", *_IDENTITY_COLUMNS).filter(is_changed)
    return pl.DataFrame(
        previous.table[column.name].clone().scatter(changed_pairs["row"], column)
        for column in _look_up_decisions(changed_pairs, ledger)
    )


def look_up_verdicts(identities: pl.Series, ledger: Ledger) -> pl.Expr:
    has_veto, has_keep = (
        match_identities(identities, ledger.effective_identities["verdict", action]) for action in ("veto", "keep")
    )
    return pl.when(has_veto).then(pl.lit("veto")).when(has_keep).then(pl.lit("keep"))


def match_identities(identities: pl.Series, members: set[str]) -> pl.Expr:
    """Return an expression over the table that contains `identities`. Python iterates only the smaller input."""
    if len(identities) < len(members):
        members = members.intersection(identities)
    if not members:
        return pl.repeat(False, pl.len())
    return col(identities.name).is_in(pl.Series(list(members), dtype=pl.String).implode())


def look_up_corrected_returns(identities: pl.Series, ledger: Ledger) -> pl.Expr:
    if not ledger.returns:
        return pl.repeat(None, pl.len(), dtype=pl.Float64)
    return col(identities.name).replace_strict(ledger.returns, default=None, return_dtype=pl.Float64)


def look_up_step_decisions(identities: pl.Series, ledger: Ledger, prefix: str = "") -> dict[str, pl.Expr]:
    effective = ledger.effective_identities
    members = effective["mask", "mask"], effective["error", "mark_error"], ledger.step_corrected_identities
    return {
        prefix + name: match_identities(identities, matching)
        for name, matching in zip(STEP_DECISION_COLUMNS, members, strict=True)
    }


def _look_up_decisions(pairs: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    effective, noted = ledger.effective_identities, ledger.effective_identities["note", "note"]
    pair, chosen, rejected = pairs.select(_IDENTITY_COLUMNS)
    return pairs.select(
        verdict=look_up_verdicts(pair, ledger),
        chosen_flagged=match_identities(chosen, effective["chosen", "flag"]),
        rejected_flagged=match_identities(rejected, effective["rejected", "flag"]),
        approved=match_identities(chosen, effective["chosen", "approve"]),
        chosen_noted=match_identities(chosen, noted),
        rejected_noted=match_identities(rejected, noted),
        chosen_corrected=look_up_corrected_returns(chosen, ledger),
        rejected_corrected=look_up_corrected_returns(rejected, ledger),
        **look_up_step_decisions(chosen, ledger, "chosen_"),
        **look_up_step_decisions(rejected, ledger, "rejected_"),
    )
