"""Property tests of the pairing rules on random candidate pools."""

from collections import Counter
from dataclasses import replace
from itertools import chain, product
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pairsift.core.pairing import task_selection
from pairsift.core.pairing.builder import build_pairs
from pairsift.core.pairing.candidates import CANDIDATE_SCHEMA, CandidatePool, PairingCandidate, compute_margins
from pairsift.core.pairing.rules import PairingDecisions, Rules, merge_tags
from pairsift.core.trajectories.models import compute_identity

RETURNS = st.sampled_from([0.0, 0.0, 0.3, 1 / 3, 2 / 3, 0.8, 1.0, 1.0])
MODELS = st.sampled_from([(), (), ("teacher",), ("student",)])
RULES = st.builds(
    Rules,
    margin=st.sampled_from([0.0, 0.3, 0.5]),
    per_task=st.integers(1, 6),
    chosen_models=MODELS,
    rejected_models=MODELS,
    ignore_gates=st.sampled_from([(), ("incomplete",)]),
)


def create_candidate(
    actions, score, model="teacher", task="t", instruction="i", system="s", wording="", tags="", gates="", id=0
):
    identity = f"{task}{instruction}{actions}{wording}"
    return PairingCandidate(id, 1, identity, task, instruction, system, actions, model, score, tags, gates)


def create_pool(candidates, same_model=False):
    return CandidatePool(pl.DataFrame(candidates, CANDIDATE_SCHEMA, orient="row"), same_model)


@st.composite
def generate_pools(draw):
    candidate = st.builds(
        create_candidate,
        st.sampled_from("abcdefghijkl"),
        RETURNS | RETURNS | RETURNS | st.none(),
        st.sampled_from(["teacher", "student"]),
        st.sampled_from("tttu"),
        st.sampled_from("iiiij"),
        st.sampled_from("ssssz"),
        st.sampled_from(["", "'"]),
        st.sampled_from(["", "", "", "", "lucky"]),
        st.sampled_from(["", "", "", "incomplete"]),
    )
    candidates = [
        candidate._replace(id=id) for id, candidate in enumerate(draw(st.lists(candidate, min_size=8, max_size=18)))
    ]
    identities = st.sampled_from([candidate.identity for candidate in candidates])
    vetoed = {compute_identity(pair) for pair in draw(st.lists(st.tuples(identities, identities), max_size=20))}
    flags = st.frozensets(identities, max_size=2)
    return candidates, PairingDecisions(
        draw(flags), draw(flags), vetoed, draw(st.dictionaries(identities, RETURNS, max_size=2))
    )


def get_trajectory_key(candidate):
    return candidate.task_id, candidate.instruction, candidate.system_hash, candidate.actions_hash


def find_allowed_pairs(candidates, rules, decisions):
    """Return the margin of every pair that `rules` allow, by brute force."""
    groups = {
        get_trajectory_key(candidate): [
            other for other in candidates if get_trajectory_key(other) == get_trajectory_key(candidate)
        ]
        for candidate in candidates
    }

    def list_returns(group):
        corrected = [
            decisions.returns[candidate.identity] for candidate in group if candidate.identity in decisions.returns
        ]
        return corrected or [candidate.episode_return for candidate in group if candidate.episode_return is not None]

    def list_scored(group):
        is_corrected = any(candidate.identity in decisions.returns for candidate in group)
        return [candidate for candidate in group if is_corrected or candidate.episode_return is not None]

    allowed = {}
    for (chosen_key, better), (rejected_key, worse) in product(groups.items(), repeat=2):
        clean = [
            candidate
            for candidate in list_scored(better)
            if {candidate.tags, candidate.gates} <= {"", *rules.ignore_gates}
        ]
        if (
            chosen_key[:3] == rejected_key[:3]
            and any(candidate.model in (rules.chosen_models or candidate.model) for candidate in clean)
            and any(candidate.model in (rules.rejected_models or candidate.model) for candidate in list_scored(worse))
            and not any(candidate.identity in decisions.flagged_chosen for candidate in better)
            and not any(candidate.identity in decisions.flagged_rejected for candidate in worse)
            and not any(
                compute_identity([a.identity, b.identity]) in decisions.vetoed for a, b in product(better, worse)
            )
            and (margin := round(min(list_returns(better)) - max(list_returns(worse)), 6)) > rules.margin
        ):
            allowed[chosen_key, rejected_key] = margin
    return allowed


@given(generate_pools(), RULES)
def test_each_pair_has_the_maximum_margin_and_minimum_use_count(pool, rules):
    candidates, decisions = pool
    result, remaining, use_counts = (
        build_pairs(create_pool(candidates), rules, decisions),
        find_allowed_pairs(candidates, rules, decisions),
        Counter(),
    )
    for chosen, rejected, pos_return, neg_return in result.iterate_pairs():
        rank = {
            pair: (margin, -use_counts[pair[0]] - use_counts[pair[1]])
            for pair, margin in remaining.items()
            if pair[0][0] == chosen.task_id
        }
        assert rank[get_trajectory_key(chosen), get_trajectory_key(rejected)] == max(rank.values())
        assert round(pos_return - neg_return, 6) >= remaining.pop(
            (get_trajectory_key(chosen), get_trajectory_key(rejected))
        )
        assert {chosen.tags, chosen.gates} <= {"", *rules.ignore_gates}
        assert chosen.model in (rules.chosen_models or chosen.model)
        assert rejected.model in (rules.rejected_models or rejected.model)
        assert {chosen, rejected} <= set(candidates)
        use_counts.update([get_trajectory_key(chosen), get_trajectory_key(rejected)])
    per_task = Counter(pair.chosen.task_id for pair in result.iterate_pairs())
    assert max(per_task.values(), default=0) <= rules.per_task
    assert all(per_task[better[0]] == rules.per_task for better, _ in remaining)
    assert sorted(chain(*result.unpaired_tasks.values())) == sorted(
        {candidate.task_id for candidate in candidates} - set(per_task)
    )
    assert result.count_distinct_identities() == [
        len({pair[side].identity for pair in result.iterate_pairs()}) for side in (0, 1)
    ]


@given(generate_pools(), RULES)
def test_same_model_gives_the_pairs_that_each_model_allows_alone(pool, rules):
    candidates, decisions = pool
    rules = rules.model_copy(update={"per_task": 1000, "same_model": True})
    expected = {
        (model, *pair)
        for model in {*(rules.chosen_models or ["teacher", "student"])}
        & {*(rules.rejected_models or ["teacher", "student"])}
        for pair in find_allowed_pairs(
            candidates, rules.model_copy(update={"chosen_models": (model,), "rejected_models": (model,)}), decisions
        )
    }
    pairs = list(build_pairs(create_pool(candidates, same_model=True), rules, decisions).iterate_pairs())
    assert all(pair.chosen.model == pair.rejected.model for pair in pairs)
    assert {(pair.chosen.model, *map(get_trajectory_key, pair[:2])) for pair in pairs} == expected


@pytest.mark.parametrize("models", [("teacher", "student"), ("", "")])
def test_same_model_needs_one_named_model(models):
    pool = create_pool([create_candidate("a", 1.0, models[0]), create_candidate("b", 0.0, models[1])], same_model=True)
    assert build_pairs(pool, Rules(same_model=True), PairingDecisions()).unpaired_tasks == {"same_model": ["t"]}


@pytest.mark.parametrize(
    ("decisions", "expected"),
    [
        ({}, ["short", "short"]),
        ({"flagged_chosen": {"tishort"}}, ["long", "long"]),
        ({"vetoed": {compute_identity(["tishort", "tix"])}}, ["short"]),
        ({"vetoed": {compute_identity(["tishort", name]) for name in ("tix", "tiy")}}, ["long", "long"]),
    ],
)
def test_prefer_efficient_chooses_the_shortest_clean_success_that_is_available(decisions, expected):
    candidates = [
        create_candidate("tagged", 1.0, gates="incomplete")._replace(steps=1),
        create_candidate("partial", 0.8)._replace(steps=2),
        create_candidate("short", 1.0)._replace(steps=3),
        create_candidate("long", 1.0)._replace(steps=4),
        create_candidate("x", 0.0),
        create_candidate("y", 0.0),
    ]
    pairs = build_pairs(create_pool(candidates), Rules(prefer_efficient=True), PairingDecisions(**decisions))
    assert [pair.chosen.actions_hash for pair in pairs.iterate_pairs()] == expected


@given(generate_pools(), RULES)
def test_pairs_are_independent_of_candidate_order(pool, rules):
    def list_pairs(candidates):
        pairs = build_pairs(create_pool(candidates), rules, pool[1]).iterate_pairs()
        return [(a._replace(id=0), b._replace(id=0), *returns) for a, b, *returns in pairs]

    assert list_pairs(pool[0]) == list_pairs(pool[0][::-1])


@given(generate_pools(), st.lists(st.tuples(RULES, st.randoms(use_true_random=True)), min_size=2, max_size=4))
def test_pairs_are_independent_of_previous_pairings(pool, attempts):
    candidates, decisions = pool
    reused_pool = create_pool(candidates)
    every_pair = [compute_identity([a.identity, b.identity]) for a, b in product(candidates, repeat=2)]
    for rules, random in attempts:
        current_decisions = replace(decisions, vetoed=set(random.sample(every_pair, len(every_pair) // 3)))
        assert list(build_pairs(reused_pool, rules, current_decisions).iterate_pairs()) == list(
            build_pairs(create_pool(candidates), rules, current_decisions).iterate_pairs()
        )


def test_remaining_ties_are_broken_by_identity():
    named = {
        "z": create_candidate("a", 1.0),
        "y": create_candidate("b", 1.0),
        "x": create_candidate("c", 0.0),
        "w": create_candidate("d", 0.0),
    }
    candidates = [candidate._replace(identity=name) for name, candidate in named.items()]
    pairs = build_pairs(create_pool(candidates), Rules(per_task=2), PairingDecisions()).iterate_pairs()
    assert [pair.chosen.identity + pair.rejected.identity for pair in pairs] == ["yw", "zx"]


def test_veto_does_not_affect_other_tasks_with_equal_returns():
    candidates = [
        create_candidate(actions, score, task=task)
        for task in "tuv"
        for actions, score in (("a", 1.0), ("b", 0.0), ("c", 0.2))
    ]
    pool, decisions = create_pool(candidates), PairingDecisions(vetoed={compute_identity(["uia", "uib"])})
    for _ in range(2):
        pairs = build_pairs(pool, Rules(per_task=1), decisions).iterate_pairs()
        assert [pair.rejected.identity for pair in pairs] == ["tib", "uic", "vib"]


@pytest.mark.parametrize(
    "candidates",
    [[], [create_candidate("a", 1.0, task="")], [create_candidate("a", None), create_candidate("b", None)]],
)
def test_pool_without_usable_trajectories_yields_no_pairs(candidates):
    result = build_pairs(create_pool(candidates), Rules(), PairingDecisions({"x"}, {"x"}, {"x"}, {"x": 1.0}))
    assert (list(result.iterate_pairs()), result.distinct_count, result.unusable_count) == ([], 0, len(candidates))


@pytest.mark.filterwarnings("error")
def test_maximum_margin_is_selected_for_extreme_returns():
    candidates = [
        create_candidate("a", 1e305),
        create_candidate("b", 1e304),
        create_candidate("c", 0.0),
        create_candidate("d", -1.7e308),
    ]
    pairs = build_pairs(create_pool(candidates), Rules(per_task=2), PairingDecisions()).iterate_pairs()
    assert [(pair.pos_return, pair.neg_return) for pair in pairs] == [(1e305, -1.7e308), (1e304, -1.7e308)]


SUCCESS, FAILURE = create_candidate("a", 1.0), create_candidate("b", 0.0, "student")


@pytest.mark.parametrize(
    ("cause", "candidates", "rules", "decisions"),
    [
        ("one_run", [SUCCESS, create_candidate("a", 0.0, wording="'")], {}, {}),
        ("same_return", [SUCCESS, FAILURE], {}, {"returns": {FAILURE.identity: 1.0}}),
        ("narrow_margin", [create_candidate("a", 0.8), create_candidate("b", 0.3)], {}, {}),
        ("instructions", [SUCCESS, create_candidate("b", 0.0, instruction="j")], {}, {}),
        ("chosen_model", [SUCCESS, FAILURE], {"chosen_models": ["student"]}, {}),
        ("rejected_model", [SUCCESS, FAILURE], {"rejected_models": ["teacher"]}, {}),
        ("tagged", [create_candidate("a", 1.0, gates="incomplete"), FAILURE], {}, {}),
        ("flagged", [SUCCESS, FAILURE], {}, {"flagged_rejected": {FAILURE.identity}}),
        ("vetoed", [SUCCESS, FAILURE], {}, {"vetoed": {compute_identity([SUCCESS.identity, FAILURE.identity])}}),
    ],
)
def test_unpaired_task_is_listed_under_its_cause(cause, candidates, rules, decisions):
    assert build_pairs(create_pool(candidates), Rules(**rules), PairingDecisions(**decisions)).unpaired_tasks == {
        cause: ["t"]
    }


def test_merge_tags_preserves_source_tags_and_sorts_by_gate():
    assert merge_tags("lucky,footgun:loop", "incomplete,footgun:loop") == ("incomplete", "footgun:loop", "lucky")
    assert merge_tags("teacher_gave_up", "self_reported_failure") == ("teacher_gave_up",)
    assert merge_tags("incomplete", "incomplete,footgun:loop", ("incomplete", "footgun:loop")) == ("incomplete",)


@pytest.mark.parametrize("spread", [0, 0.001])
def test_selection_does_not_rank_selected_pairs_again(monkeypatch, spread):
    rank = Mock(wraps=task_selection._compute_rank)
    monkeypatch.setattr(task_selection, "_compute_rank", rank)
    candidates = [create_candidate(str(number), number % 2 + number * spread) for number in range(48)]
    pairs = build_pairs(create_pool(candidates), Rules(per_task=10**6), PairingDecisions()).pairs
    assert len(pairs) == 24 * 24 and rank.call_count < len(candidates) * len(pairs)


@given(st.floats(-1e9, 1e9) | st.floats(-2, 2) | st.integers(-(10**7), 10**7).map(lambda units: (units + 0.5) / 1e6))
def test_scalar_and_array_rounding_agree(margin):
    assert task_selection._round_margin(margin) == compute_margins(np.array([margin]), np.zeros(1))[0]


@given(generate_pools(), RULES, st.randoms(use_true_random=True))
def test_stored_and_hashed_vetoes_give_equal_pairs(pool, rules, random):
    candidates, decisions = pool
    all_sides = [(chosen.identity, rejected.identity) for chosen, rejected in product(candidates, repeat=2)]
    sides = {compute_identity(pair): pair for pair in random.sample(all_sides, len(all_sides) // 4)}
    arguments = create_pool(candidates), rules, replace(decisions, vetoed=set(sides))
    stored = build_pairs(*arguments, load_pair_sides=lambda identities: dict(list(sides.items())[::2]))
    assert list(stored.iterate_pairs()) == list(build_pairs(*arguments).iterate_pairs())
