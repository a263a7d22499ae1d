"""Building pairs from a candidate pool, with the counts that a preview shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from polars import col

from pairsift.core.audit.shortcuts import Shortcuts, score_shortcuts
from pairsift.core.decisions.veto_lookup import PairSidesLoader
from pairsift.core.pairing.candidates import CandidatePool, Indices, PairingCandidate, Returns, compute_margins
from pairsift.core.pairing.eligibility import SideEligibility
from pairsift.core.pairing.rules import PairingDecisions, Rules, get_tag_order, normalize_tag
from pairsift.core.pairing.selection import CountCallback, select_pairs
from pairsift.core.pairing.unpaired_tasks import group_unpaired_tasks
from pairsift.core.pairing.vetoes import VetoIndex
from pairsift.core.trajectories.models import SIDES

_BATCH_SIZE = 4096


class SelectedPair(NamedTuple):
    chosen: PairingCandidate
    rejected: PairingCandidate
    pos_return: float
    neg_return: float

    @property
    def margin(self) -> float:
        return self.pos_return - self.neg_return


@dataclass(frozen=True)
class GateCounts:
    tag: str
    # The distinct trajectories with `tag`, and those of them that beat another by the margin.
    runs: int
    successes: int
    waived: bool


@dataclass(frozen=True)
class PairingResult:
    candidates: pl.DataFrame
    returns: Returns
    # One row per pair: the (chosen, rejected) indices into `candidates` and `returns`.
    pairs: Indices
    distinct_count: int
    # Candidates without a task id or a return.
    unusable_count: int
    # Task ids by their key in `UNPAIRED_REASONS`.
    unpaired_tasks: dict[str, list[str]]
    gates: list[GateCounts]

    def iterate_pairs(self) -> Iterator[SelectedPair]:
        for start in range(0, len(self.pairs), _BATCH_SIZE):
            sides = self.pairs[start : start + _BATCH_SIZE].T
            chosen, rejected = (map(PairingCandidate._make, self.candidates[side].iter_rows()) for side in sides)
            yield from map(SelectedPair, chosen, rejected, *self.returns[sides].tolist(), strict=True)

    def sample_each_dataset(self) -> list[PairingCandidate]:
        """Return one paired candidate of each dataset that has any."""
        paired = self.candidates[self.pairs.ravel()].unique("dataset_id", keep="first", maintain_order=True)
        return list(map(PairingCandidate._make, paired.iter_rows()))

    def score_shortcuts(self) -> Shortcuts:
        """Return the figures that the audit of the written pairs has."""
        features = self.candidates.select("model", "tokens", "loop_tokens", "ending", "has_thought")
        chosen, rejected = (
            features[indices].select(pl.all().name.prefix(f"{side}_"))
            for side, indices in zip(SIDES, self.pairs.T, strict=True)
        )
        return score_shortcuts(chosen.hstack(rejected))

    def count_distinct_identities(self) -> list[int]:
        """Return the counts of the chosen and the rejected side."""
        return [self.candidates["identity"].gather(side).n_unique() for side in self.pairs.T]


def build_pairs(
    pool: CandidatePool,
    rules: Rules,
    decisions: PairingDecisions,
    on_progress: CountCallback = lambda done, total: None,
    load_pair_sides: PairSidesLoader = lambda identities: {},
) -> PairingResult:
    is_vetoed = VetoIndex(pool, decisions.vetoed, load_pair_sides).is_vetoed if decisions.vetoed else None
    with np.errstate(over="ignore"):  # a margin that overflows to infinity is still the maximum
        eligibility = SideEligibility(pool, rules, decisions)
        chosen, rejected = select_pairs(pool, eligibility, rules, is_vetoed, on_progress).T
        is_unpaired = np.bincount(pool.tasks.indices[chosen], minlength=len(pool.tasks)) == 0
        return PairingResult(
            candidates=pool.table,
            returns=eligibility.returns,
            pairs=np.column_stack((eligibility.chosen[chosen], eligibility.rejected[rejected])),
            distinct_count=int((~np.isnan(eligibility.min_returns) & pool.is_original).sum()),
            unusable_count=len(pool.source_table) - int((~np.isnan(eligibility.returns)).sum()),
            unpaired_tasks=group_unpaired_tasks(pool, eligibility, is_unpaired, rules.margin),
            gates=_count_tagged(pool, eligibility, rules),
        )


def _count_tagged(pool: CandidatePool, eligibility: SideEligibility, rules: Rules) -> list[GateCounts]:
    tags = pool.tags.select("trajectory", "tag").unique()
    group_minimums = pool.groups.reduce_min(eligibility.max_returns)[pool.groups.indices]
    margins = compute_margins(eligibility.min_returns, group_minimums)[tags["trajectory"].to_numpy()]
    scored = tags.with_columns(is_success=margins > rules.margin).filter(~np.isnan(margins))
    rows = scored.group_by("tag").agg(pl.len(), col("is_success").sum()).iter_rows()
    waived_tags = set(map(normalize_tag, rules.ignore_gates))
    gates = [GateCounts(tag, count, success_count, tag in waived_tags) for tag, count, success_count in rows]
    return sorted(gates, key=lambda gate: (get_tag_order(gate.tag), gate.tag))
