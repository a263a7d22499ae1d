"""Selecting the pairs of every task in a candidate pool."""

from collections.abc import Callable
from functools import cache
from itertools import chain, pairwise, starmap
from struct import iter_unpack

import numpy as np

from pairsift.core.pairing.candidates import ArraySegments, CandidatePool, Indices, compute_margins
from pairsift.core.pairing.eligibility import SideEligibility
from pairsift.core.pairing.rules import Rules
from pairsift.core.pairing.task_selection import VetoPredicate, select_task_pairs

# Receives the completed count and the total. It may raise to cancel.
type CountCallback = Callable[[int, int], None]


def select_pairs(
    pool: CandidatePool,
    eligibility: SideEligibility,
    rules: Rules,
    is_vetoed: VetoPredicate | None,
    on_progress: CountCallback,
) -> Indices:
    """Return one row per pair: the indices of its chosen and rejected distinct trajectories."""
    groups = pool.groups
    chosen_returns = np.where(eligibility.can_be_chosen, eligibility.min_returns, np.nan)
    rejected_returns = np.where(eligibility.can_be_rejected, eligibility.max_returns, np.nan)
    can_win = compute_margins(chosen_returns, groups.reduce_min(rejected_returns)[groups.indices]) > rules.margin
    can_lose = compute_margins(groups.reduce_max(chosen_returns)[groups.indices], rejected_returns) > rules.margin
    chosen_returns[~can_win], rejected_returns[~can_lose] = np.nan, np.nan
    groups_in_task = groups.indices - groups.indices[pool.tasks.starts][pool.tasks.indices]
    indices = np.flatnonzero(can_win | can_lose)
    # Step counts are zero unless they matter, so that more tasks have equal entries.
    step_counts = pool.table["steps"].to_numpy()[pool.trajectories.starts] * (can_win & rules.prefer_efficient)
    entries = np.column_stack((groups_in_task, chosen_returns, rejected_returns, step_counts))[indices]

    @cache  # most tasks have the same returns as another
    def select_pairs_ignoring_vetoes(serialized_entries: bytes) -> list[tuple[int, int]]:
        return select_task_pairs(iter_unpack("4d", serialized_entries), rules, lambda chosen, rejected: False)

    def select_in_task(start: int, end: int) -> list[tuple[int, int]]:
        on_progress(start, len(indices))
        task_indices = indices[start:end].tolist()
        pairs = select_pairs_ignoring_vetoes(entries[start:end].tobytes())
        if is_vetoed and any(is_vetoed(task_indices[chosen], task_indices[rejected]) for chosen, rejected in pairs):
            pairs = select_task_pairs(
                entries[start:end].tolist(),
                rules,
                lambda chosen, rejected: is_vetoed(task_indices[chosen], task_indices[rejected]),
            )
        return [(task_indices[chosen], task_indices[rejected]) for chosen, rejected in pairs]

    task_bounds = pairwise([*ArraySegments(pool.tasks.indices[indices]).starts.tolist(), len(indices)])
    pairs = chain.from_iterable(starmap(select_in_task, task_bounds))
    return np.fromiter(chain.from_iterable(pairs), np.intp).reshape(-1, 2)
