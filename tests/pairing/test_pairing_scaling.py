"""Pairing one large task takes a near-linear operation count."""

from math import nan
from unittest.mock import Mock

import polars as pl
import pytest

from pairsift.core.pairing import task_selection, vetoes
from pairsift.core.pairing.builder import build_pairs
from pairsift.core.pairing.candidates import CANDIDATE_SCHEMA, CandidatePool, PairingCandidate
from pairsift.core.pairing.rules import PairingDecisions, Rules
from pairsift.core.trajectories.models import compute_identity

SHAPES = {
    "one rejected run": lambda size: [(0, 0.0, 0.0, 0), *((0, value, nan, 0) for value in range(1, size + 1))],
    "many instructions": lambda size: [(group, value, value, 0) for group in range(size) for value in (0.0, 1.0)],
    "binary returns": lambda size: [(0, value, value, 0) for _ in range(size) for value in (0.0, 1.0)],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_selection_ranks_a_bounded_number_of_candidates_per_pair(shape, monkeypatch):
    monkeypatch.setattr(task_selection, "_compute_rank", compute_rank := Mock(wraps=task_selection._compute_rank))
    pairs = task_selection.select_task_pairs(SHAPES[shape](300), Rules(per_task=300), lambda chosen, rejected: False)
    assert len(set(pairs)) == 300
    assert compute_rank.call_count < 10 * 300


@pytest.mark.parametrize("is_stored", [True, False])
def test_duplicates_are_hashed_only_if_the_vetoed_pair_is_not_stored(is_stored, monkeypatch):
    monkeypatch.setattr(vetoes, "compute_identity", hash_spy := Mock(wraps=compute_identity))
    candidates = [
        PairingCandidate(0, 1, f"{actions}{index}", "task", "Open", "system", actions, "model", episode_return, "", "")
        for actions, episode_return in (("good", 1.0), ("bad", 0.0), ("worse", 0.0))
        for index in range(20)
    ]
    vetoed = {compute_identity(["good7", "bad3"]): ("good7", "bad3")}
    pairing = build_pairs(
        CandidatePool(pl.DataFrame(candidates, CANDIDATE_SCHEMA, orient="row")),
        Rules(),
        PairingDecisions(vetoed=set(vetoed)),
        load_pair_sides=lambda identities: vetoed if is_stored else {},
    )
    assert [(pair.chosen.actions_hash, pair.rejected.actions_hash) for pair in pairing.iterate_pairs()] == [
        ("good", "worse")
    ]
    assert hash_spy.called != is_stored
