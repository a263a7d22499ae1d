"""The reasons why a task yields no pair."""

import numpy as np

from pairsift.core.pairing.candidates import ArraySegments, CandidatePool, Mask, compute_margins
from pairsift.core.pairing.eligibility import SideEligibility

# The first cause that applies is reported.
UNPAIRED_REASONS = {
    "one_run": "only one distinct run",
    "same_return": "every run has the same return",
    "narrow_margin": "no two returns differ by more than the margin",
    "instructions": "the better and worse runs have different instructions or system prompts",
    "same_model": "no named model has both a better and a worse run",
    "chosen_model": "no better run is by a chosen model",
    "rejected_model": "no worse run is by a rejected model",
    "tagged": "the better runs are tagged by a gate",
    "flagged": "the runs are flagged",
    "vetoed": "the pairs are vetoed",
}


def group_unpaired_tasks(
    pool: CandidatePool, eligibility: SideEligibility, is_unpaired: Mask, margin: float
) -> dict[str, list[str]]:
    """Return the ids of the tasks that `is_unpaired` selects, by their key in `UNPAIRED_REASONS`."""
    indices = np.flatnonzero(is_unpaired[pool.tasks.indices])
    tasks, prompts, groups = (
        ArraySegments(level.indices[indices]) for level in (pool.tasks, pool.prompts, pool.groups)
    )
    min_returns, max_returns = eligibility.min_returns[indices], eligibility.max_returns[indices]

    def lacks_pair(segments: ArraySegments) -> Mask:
        has_pair = compute_margins(segments.reduce_max(min_returns), segments.reduce_min(max_returns)) > margin
        return np.equal(tasks.count_true(has_pair[segments.indices]), 0)

    conditions = {
        "one_run": tasks.count_true(~np.isnan(min_returns) & pool.is_original[indices]) < 2,
        "same_return": compute_margins(tasks.reduce_max(max_returns), tasks.reduce_min(min_returns)) == 0,
        "narrow_margin": compute_margins(tasks.reduce_max(min_returns), tasks.reduce_min(max_returns)) <= margin,
        "instructions": lacks_pair(prompts),
    }
    for cause, (can_be_chosen, can_be_rejected) in eligibility.masks_by_rule.items():
        min_returns = np.where(can_be_chosen[indices], min_returns, np.nan)
        max_returns = np.where(can_be_rejected[indices], max_returns, np.nan)
        conditions[cause] = lacks_pair(groups)
    causes = np.select(list(conditions.values()), list(conditions), "vetoed")
    task_ids = pool.task_ids.filter(is_unpaired)
    return {cause: ids for cause in UNPAIRED_REASONS if (ids := task_ids.filter(causes == cause).to_list())}
