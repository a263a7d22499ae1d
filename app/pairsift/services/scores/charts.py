"""Score charts: a bar per step of a pair, and a dataset's margins against trajectory length."""

import math
from dataclasses import dataclass

import polars as pl
from polars import col

from pairsift.core.dpo import PairScores, compute_gradient_weight, count_net_steps
from pairsift.core.trajectories.models import SIDES, Side
from pairsift.services.scores.aggregation import extract_pair_steps, load_scores
from pairsift.services.snapshots import Snapshot
from pairsift.store.models.datasets import Dataset
from pairsift.store.models.scores import Scoring
from pairsift.store.pairs import StoredPair
from pairsift.store.scores import get_scoring
from pairsift.store.workspace import Workspace

MAX_POINT_COUNT = 600
# With 2 points, R² is always 1.
MIN_FIT_POINT_COUNT = 3


@dataclass(frozen=True, slots=True)
class StepBar:
    logp: float
    token_count: int
    # `logp` minus the reference model's.
    log_ratio: float | None
    # The other side has an identical step, so this one contributes no gradient.
    cancels: bool
    # `logp` as a fraction of the pair's minimum.
    height: float


@dataclass(frozen=True)
class StepScoreChart:
    scoring: Scoring
    scores: PairScores
    steps: dict[Side, list[StepBar]]

    @property
    def gradient_weight(self) -> float | None:
        return None if self.scores.reward_margin is None else compute_gradient_weight(self.scores.reward_margin)


def build_step_score_chart(workspace: Workspace, dataset: Dataset, stored: StoredPair) -> StepScoreChart | None:
    """Return None unless every step of the pair has a score."""
    scoring = get_scoring(workspace, dataset)
    if scoring is None or stored.record.malformed:
        return None
    pair, steps = extract_pair_steps(stored)
    step_scores = load_scores(workspace, dataset, scoring, [pair])
    if not step_scores.has_all_steps(pair):
        return None
    policy, reference = step_scores.policy, step_scores.reference
    net_counts, minimum_logp = count_net_steps(pair.chosen, pair.rejected), min(policy.values())
    bars = [
        StepBar(
            policy[step.key],
            len(step.response_tokens),
            None if reference is None else policy[step.key] - reference[step.key],
            step.key not in net_counts,
            policy[step.key] / minimum_logp if minimum_logp else 0,
        )
        for step in steps
    ]
    sides = bars[: len(pair.chosen)], bars[len(pair.chosen) :]
    return StepScoreChart(scoring, step_scores.compute_pair_scores(pair), dict(zip(SIDES, sides, strict=True)))


@dataclass(frozen=True)
class LengthFit:
    """The least-squares line of the margin on the rejected side's extra tokens."""

    r_squared: float
    slope: float
    intercept: float


@dataclass(frozen=True)
class ScoreOverview:
    scoring: Scoring
    # Scored rows, including duplicates; then those with a positive and with a negative margin.
    pair_count: int
    correct_count: int
    incorrect_count: int
    loss: float | None
    # (pair count, correct count) of the pairs whose rejected side is longer, and of the others.
    longer: tuple[int, int]
    not_longer: tuple[int, int]
    fit: LengthFit | None
    # (row, extra token count, margin) of at most `MAX_POINT_COUNT` evenly spaced pairs.
    points: list[tuple[int, int, float]]


def build_score_overview(snapshot: Snapshot) -> ScoreOverview | None:
    """The margin is `reward_margin`, or `logp_margin` without a reference model."""
    scoring = get_scoring(snapshot.workspace, snapshot.dataset)
    if scoring is None:
        return None
    pairs = snapshot.pairs.select(
        "row",
        extra=col("rejected_tokens") - col("chosen_tokens"),
        margin="reward_margin" if scoring.reference else "logp_margin",
        loss="dpo_loss",
    ).drop_nulls("margin")
    if pairs.is_empty():
        return None
    is_correct, is_longer = pairs["margin"] > 0, pairs["extra"] > 0
    return ScoreOverview(
        scoring,
        len(pairs),
        int(is_correct.sum()),
        int((pairs["margin"] < 0).sum()),
        pairs.select(col("loss").mean()).item(),
        (int(is_longer.sum()), int((is_longer & is_correct).sum())),
        (int((~is_longer).sum()), int((~is_longer & is_correct).sum())),
        _fit_length(pairs),
        pairs.drop("loss").gather_every(math.ceil(len(pairs) / MAX_POINT_COUNT)).rows(),
    )


def _fit_length(pairs: pl.DataFrame) -> LengthFit | None:
    if len(pairs) < MIN_FIT_POINT_COUNT or pairs["extra"].n_unique() == 1 or pairs["margin"].n_unique() == 1:
        return None
    slope = pl.cov("extra", "margin") / col("extra").var()
    intercept = col("margin").mean() - slope * col("extra").mean()
    return LengthFit(*pairs.select(r_squared=pl.corr("extra", "margin") ** 2, slope=slope, intercept=intercept).row(0))
