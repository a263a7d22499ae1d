"""The train/validation split, by task group."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

from pairsift.core.trajectories.models import compute_identity
from pairsift.errors import UserError


def select_validation_groups(group_ids: Iterable[str], validation_fraction: float, seed: int) -> set[str]:
    """Return the task groups whose pair count is closest to `validation_fraction`. Neither split is empty.

    `group_ids` has one entry per pair. Groups are ordered by hash(`seed`, group id), so removing pairs moves few
    groups between splits.
    """
    pair_counts = Counter(group_ids)
    if len(pair_counts) < 2:
        raise UserError(f"validation={validation_fraction} requires at least two unrelated tasks. Export without it.")
    ordered_ids = sorted(pair_counts, key=lambda group_id: compute_identity([str(seed), group_id]))
    target_count = validation_fraction * pair_counts.total()
    deviations = [abs(total - target_count) for total in accumulate(map(pair_counts.__getitem__, ordered_ids[:-1]))]
    return set(ordered_ids[: deviations.index(min(deviations)) + 1])
