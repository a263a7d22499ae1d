"""The DPO objective on precomputed log-probabilities, without torch."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

DEFAULT_BETA = 0.1

# Log-probabilities under one model, by step key.
Logps = Mapping[str, float]


def sum_step_logps(keys: Iterable[str], logps: Logps) -> float:
    """Return S(trajectory): the sum, not the mean, in which a repeated step counts each time."""
    return math.fsum(logps[key] for key in keys)


def count_net_steps(chosen: Iterable[str], rejected: Iterable[str]) -> dict[str, int]:
    """Return each step's nonzero coefficient in S(chosen) - S(rejected)."""
    counts = Counter(chosen)
    counts.subtract(rejected)
    return {key: count for key, count in counts.items() if count}


def compute_loss(margin: float) -> float:
    """Return -log sigmoid(margin), without overflow."""
    return max(-margin, 0) + math.log1p(math.exp(-abs(margin)))


def compute_gradient_weight(margin: float) -> float:
    """Return sigmoid(-margin), the negated derivative of the loss."""
    return math.exp(-compute_loss(-margin))


@dataclass(frozen=True, slots=True)
class PairScores:
    chosen_logp: float
    rejected_logp: float
    # The remaining fields are None without a reference model.
    chosen_reference_logp: float | None = None
    rejected_reference_logp: float | None = None
    reward_margin: float | None = None
    dpo_loss: float | None = None


def score_pair(
    chosen: Sequence[str], rejected: Sequence[str], policy: Logps, reference: Logps | None, beta: float
) -> PairScores:
    policy_logps = sum_step_logps(chosen, policy), sum_step_logps(rejected, policy)
    if reference is None:
        return PairScores(*policy_logps)
    log_ratios = (count * (policy[key] - reference[key]) for key, count in count_net_steps(chosen, rejected).items())
    margin = beta * math.fsum(log_ratios)
    reference_logps = sum_step_logps(chosen, reference), sum_step_logps(rejected, reference)
    return PairScores(*policy_logps, *reference_logps, margin, compute_loss(margin))
