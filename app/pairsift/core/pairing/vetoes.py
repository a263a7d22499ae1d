"""Looking up vetoed pairs in a candidate pool. A veto stores only a hash of its pair's two identities."""

from collections.abc import Set
from itertools import product

import polars as pl

from pairsift.core.decisions.veto_lookup import PairSidesLoader
from pairsift.core.pairing.candidates import CandidatePool
from pairsift.core.trajectories.models import compute_identity


class VetoIndex:
    """Resolves vetoes through the stored pairs. Hashing, which is quadratic in duplicates, is the fallback."""

    def __init__(self, pool: CandidatePool, vetoed: Set[str], load_pair_sides: PairSidesLoader) -> None:
        sides = load_pair_sides(vetoed)
        self._originals: list[int] = pool.originals.tolist()
        identities = pool.table.select("identity", trajectory=pool.originals[pool.trajectories.indices])
        pairs = pl.DataFrame(list(sides.values()), {"chosen": pl.String, "rejected": pl.String}, orient="row")
        for side in ("chosen", "rejected"):
            pairs = pairs.join(identities, left_on=side, right_on="identity", suffix="_rejected")
        self._stored_pairs = set(pairs.select("trajectory", "trajectory_rejected").iter_rows())
        self._unresolved_vetoes = vetoed - sides.keys()
        self._identity_lists: dict[int, list[str]] = {}
        if self._unresolved_vetoes:
            grouped = identities.group_by("trajectory").agg(pl.col("identity").unique())
            self._identity_lists = dict(grouped.iter_rows())

    def is_vetoed(self, chosen: int, rejected: int) -> bool:
        """Take the indices of two distinct trajectories. A veto on any of their duplicates counts."""
        chosen, rejected = self._originals[chosen], self._originals[rejected]
        if (chosen, rejected) in self._stored_pairs:
            return True
        return bool(self._unresolved_vetoes) and not self._unresolved_vetoes.isdisjoint(
            map(compute_identity, product(self._identity_lists[chosen], self._identity_lists[rejected]))
        )
