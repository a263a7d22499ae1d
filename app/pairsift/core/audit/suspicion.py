"""The suspicion score, a weighted sum of signals and evidence, and the sentence that explains it."""

import re
from collections.abc import Mapping
from itertools import starmap
from typing import NamedTuple

import numpy as np
import polars as pl
from polars import col

from pairsift.core.audit.signals import SIGNALS, compute_impact_multiplier
from pairsift.core.evidence.features import EVIDENCE_COLUMNS, EVIDENCE_FEATURES
from pairsift.core.trajectories.models import Side

# A signal counts in full up to the first fraction of the rows, and least from the second, where it becomes a trait.
RARE_SIGNAL_FRACTION = 0.05
TRAIT_FRACTION = 0.5
TRAIT_DISCOUNT = 0.02
# The fractions' minimum denominator, since a few rows cannot show that a signal is common.
MIN_TRAIT_ROW_COUNT = 20
# The optional column with a model judge's probability that the pair is wrong; null where it has no opinion.
JUDGE_COLUMN = "judge_wrong"
MAX_JUDGE_PROBABILITY = 0.95
# The weights are scaled to about this many points for each unit of log-odds.
POINTS_PER_LOGIT = 3
# A term is named in the sentence only if it adds at least this many points.
MIN_EXPLAINED_POINTS = 0.5
# If no named term reaches this, the sentence calls the evidence weak.
WEAK_POINTS = 2.5


class SuspicionTerm(NamedTuple):
    """Adds `weight` times `value` to the score. The sentence may use `clause` where `is_explained` is true."""

    value: pl.Expr
    weight: float
    clause: str
    is_explained: pl.Expr


_JUDGE_PROBABILITY = col(JUDGE_COLUMN).clip(1 - MAX_JUDGE_PROBABILITY, MAX_JUDGE_PROBABILITY)
_JUDGE_LOG_ODDS = (_JUDGE_PROBABILITY / (1 - _JUDGE_PROBABILITY)).log().fill_null(0)
# It has no clause, because a blind review shows the sentence and hides the judge's opinion.
JUDGE_TERM = SuspicionTerm(_JUDGE_LOG_ODDS, POINTS_PER_LOGIT, "", pl.lit(False))


def list_pair_terms(pairs: pl.DataFrame) -> dict[str, SuspicionTerm]:
    """Return the terms of the pair table `pairs`: `signal_NAME`, `evidence_NAME`, and `judge` if it has been judged."""
    terms = {
        f"signal_{name}": build_signal_term(
            pairs[f"signal_{name}"], col(f"weight_{name}") * compute_impact_multiplier(signal.side), signal.description
        )
        for name, signal in SIGNALS.items()
    }
    terms |= list_evidence_terms(chosen="the chosen run", rejected="the rejected run")
    if JUDGE_COLUMN in pairs.columns:
        terms["judge"] = JUDGE_TERM
    return terms


def build_signal_term(matches: pl.Series, points: pl.Expr, description: str) -> SuspicionTerm:
    """`points` is discounted by the fraction of true `matches`. The clause is the start of `description`."""
    fraction = _compute_fraction(int(matches.sum()), len(matches))
    rarity = float(np.interp(fraction, (RARE_SIGNAL_FRACTION, TRAIT_FRACTION), (1, 0)))
    discount = max(rarity**2, TRAIT_DISCOUNT)
    clause = re.split(r"[.:;](?: |$)", description)[0]
    value = points * (discount / POINTS_PER_LOGIT)
    return SuspicionTerm(value, POINTS_PER_LOGIT, clause[:1].lower() + clause[1:], pl.lit(fraction <= TRAIT_FRACTION))


def list_evidence_terms(chosen: str, rejected: str, side: Side | None = None) -> dict[str, SuspicionTerm]:
    """`chosen` and `rejected` name the sides in the clauses. With `side`, features of the other side are omitted."""
    return {
        column: SuspicionTerm(
            col(column).fill_null(0),
            feature.weight,
            feature.clause.format(chosen=chosen, rejected=rejected),
            col(column) >= feature.threshold,
        )
        for column, feature in zip(EVIDENCE_COLUMNS.values(), EVIDENCE_FEATURES.values(), strict=True)
        if side is None or feature.subject in (side, "both")
    }


def is_trait(match_count: int, row_count: int) -> bool:
    """Return whether a signal with `match_count` matches describes the dataset rather than single rows."""
    return _compute_fraction(match_count, row_count) > TRAIT_FRACTION


def build_term_values(table: pl.DataFrame, terms: Mapping[str, SuspicionTerm]) -> pl.DataFrame:
    """Return a Float32 column without nulls for each of `terms`, in the row order of `table`."""
    return table.select(term.value.cast(pl.Float32).alias(name) for name, term in terms.items())


def add_suspicion_columns(table: pl.DataFrame, terms: Mapping[str, SuspicionTerm]) -> pl.DataFrame:
    """Add `suspicion`, and `suspicion_reason`, a sentence that names its largest terms."""
    points = {name: col(name) * term.weight for name, term in terms.items()}
    weighted = build_term_values(table, terms).select(**points)
    explained = table.select(
        pl.when(term.is_explained).then(weighted[name]).otherwise(0).alias(name) for name, term in terms.items()
    )
    has_evidence = col(next(iter(EVIDENCE_COLUMNS.values()))).is_not_null()
    fallback = (
        pl.when(has_evidence)
        .then(pl.lit("No signal or evidence stands out."))
        .otherwise(pl.lit("No signal stands out. The evidence follows when the import ends."))
    )
    sentences = _build_sentences(explained, [term.clause for term in terms.values()])
    # Adding 0 turns a negative zero into 0.
    suspicion = weighted.sum_horizontal().cast(pl.Float64).round(3) + 0
    return table.with_columns(suspicion=suspicion, suspicion_reason=pl.coalesce(sentences, fallback))


def _compute_fraction(match_count: int, row_count: int) -> float:
    return match_count / max(row_count, MIN_TRAIT_ROW_COUNT)


def _build_sentences(points: pl.DataFrame, clauses: list[str]) -> pl.Series:
    """Name each row's two largest `points`. The result is null if none reaches `MIN_EXPLAINED_POINTS`."""
    matrix, rows = points.to_numpy(order="c", writable=True), np.arange(len(points))
    first = matrix.argmax(axis=1)
    first_points = matrix[rows, first]
    matrix[rows, first] = 0
    second = matrix.argmax(axis=1)
    keys = pl.DataFrame(
        {
            "first": np.where(first_points >= MIN_EXPLAINED_POINTS, first, -1),
            "second": np.where(matrix[rows, second] >= MIN_EXPLAINED_POINTS, second, -1),
            "is_weak": first_points < WEAK_POINTS,
        }
    )

    def format_sentence(first: int, second: int, is_weak: bool) -> str | None:
        text = "Only weak evidence: " * is_weak + "; ".join(clauses[index] for index in (first, second) if index >= 0)
        return f"{text[0].upper()}{text[1:]}." if first >= 0 else None

    # Rows share few sentences, so each is formatted and stored once.
    distinct = keys.unique()
    sentences = pl.Series("sentence", starmap(format_sentence, distinct.iter_rows()), pl.String)
    return keys.join(distinct.with_columns(sentences), on=keys.columns, how="left", maintain_order="left")["sentence"]
