"""Repairs on large tasks: the same candidates as an exhaustive search, at a near-linear operation count."""

import random
import sys
from collections import Counter

import pytest

from pairsift.core.decisions import repairs
from pairsift.core.decisions.ledger import Decision, Ledger
from pairsift.core.decisions.repairs import RepairPlanner
from pairsift.core.decisions.replacement_queue import Replacement
from pairsift.core.trajectories.models import compute_identity
from support.data import make_pair
from support.trajectories import make_bad_trajectory, make_good_trajectory


def make_replacement(identity, actions_hash=None, episode_return=1.0, step_count=3, instruction="Open"):
    return Replacement(
        0,
        1,
        identity,
        "task",
        instruction,
        "system",
        actions_hash or identity,
        "model",
        step_count,
        9,
        episode_return,
        True,
    )


def make_pair_row(chosen, rejected, left_out=None, pos_return=1.0, neg_return=0.0, replacement=None):
    return {
        "task_id": "task",
        "rejected_instruction": "Open",
        "rejected_system_hash": "system",
        "chosen_identity": chosen,
        "rejected_identity": rejected,
        "replacement": replacement,
        "left_out": left_out,
        "pos_return": pos_return,
        "final_neg_return": neg_return,
    }


def make_ledger(vetoed=(), approved=()):
    ledger = Ledger()
    ledger.apply_decisions(
        [
            (Decision(1, "veto", "ann", ""), dict.fromkeys(map(compute_identity, vetoed), "")),
            (Decision(2, "approve", "ann", "", side="chosen"), dict.fromkeys(approved, "")),
        ]
    )
    return ledger


def search_exhaustively(trajectories, pair_rows, pair_row, vetoed, approved):
    """Return (identity, obstacle) of each candidate, by the rules of docs/repairs.md."""
    rejected, ranked = pair_row["rejected_identity"], []
    pairs = [
        (other_row["replacement"] or other_row["chosen_identity"], other_row["rejected_identity"])
        for other_row in pair_rows
    ]
    exported = [pair for pair, other_row in zip(pairs, pair_rows, strict=True) if other_row["left_out"] is None]
    use_counts = Counter(chosen for chosen, _ in exported)
    trajectories = [trajectory for trajectory in trajectories if trajectory.instruction == "Open"]
    for identity, trajectory in {trajectory.identity: trajectory for trajectory in reversed(trajectories)}.items():
        if any(
            copy.episode_return < min(pair_row["pos_return"], 1) for copy in trajectories if copy.identity == identity
        ):
            continue
        equivalent = {other.identity for other in trajectories if other.actions_hash == trajectory.actions_hash}
        is_current = identity == pair_row["replacement"] and pair_row["left_out"] is None
        obstacles = {
            "no_margin": trajectory.episode_return <= pair_row["final_neg_return"],
            "same_actions": rejected in equivalent,
            "vetoed": any((other, rejected) in vetoed for other in equivalent),
            "reversed": any((rejected, other) in pairs for other in equivalent),
            "duplicate": not is_current and any((other, rejected) in exported for other in equivalent),
        }
        obstacle = next((name for name, applies in obstacles.items() if applies), "")
        severity = {"": 0, "duplicate": 1}.get(obstacle, 2)
        preference = identity not in approved, -trajectory.episode_return, use_counts[identity], trajectory.step_count
        ranked.append((severity, *preference, identity, obstacle))
    return [entry[-2:] for entry in sorted(ranked)]


@pytest.mark.parametrize("seed", range(60))
def test_candidates_equal_exhaustive_search(seed, monkeypatch):
    generator, returns = random.Random(seed), (0.0, 0.5, 1.0, 1.0, 1.0, 2.0)
    choice = generator.choice
    monkeypatch.setattr(repairs, "MAX_HASHED_TRAJECTORY_COUNT", seed % 3)
    identities = [f"run{index}" for index in range(16)]
    trajectories = [
        make_replacement(identity, actions_hash, choice(returns), step_count, instruction)
        for identity in identities
        for actions_hash, step_count, instruction in [
            (choice("abcdefghij"), choice((2, 3)), choice(["Open"] * 5 + ["Go"]))
        ]
        for _ in range(choice((1, 1, 2)))
    ]
    neg_returns = {identity: choice((0.0, 0.0, 0.5, 1.0)) for identity in identities[:4]}
    pair_rows = [
        make_pair_row(
            choice(identities),
            rejected,
            choice((None, "chosen_flagged")),
            choice(returns),
            neg_returns[rejected],
            replacement=choice((None, None, choice(identities))),
        )
        for rejected in generator.choices(list(neg_returns), k=20)
    ]
    vetoed = {(choice(identities), choice(identities[:4])) for _ in range(4)}
    approved = generator.sample(identities, 3)
    # With odd seeds, one vetoed pair is in no dataset.
    stored = {compute_identity(pair): pair for pair in sorted(vetoed)[seed % 2 :]}
    planner = RepairPlanner(trajectories, pair_rows, make_ledger(vetoed, approved), lambda _: stored)
    for pair_row in list(pair_rows):
        expected = search_exhaustively(trajectories, pair_rows, pair_row, vetoed, approved)
        assert planner.count_candidates(pair_row) == len(expected)
        for max_count in (1, 3, 100):
            candidates = planner.find_candidates(pair_row, max_count)
            assert [(candidate.trajectory.identity, candidate.obstacle) for candidate in candidates] == [
                entry
                for index, entry in enumerate(expected)
                if index < max_count or entry[0] == pair_row["replacement"]
            ]
        if candidates and not candidates[0].obstacle:
            planner.assign_replacement(candidates[0].trajectory, pair_row["rejected_identity"])
            pair_rows.append(make_pair_row(candidates[0].trajectory.identity, pair_row["rejected_identity"]))


def count_repair_calls(pair_count, get_rejected, get_actions_hash):
    """Count the Python calls that repairing `pair_count` flagged pairs of one task takes."""
    trajectories = [make_replacement(f"good{index}", get_actions_hash(index)) for index in range(pair_count)]
    exported = [
        make_pair_row(trajectory.identity, get_rejected(index)) for index, trajectory in enumerate(trajectories)
    ]
    flagged = [make_pair_row(f"flagged{index}", get_rejected(index), "chosen_flagged") for index in range(pair_count)]
    vetoed = "good0", get_rejected(0)
    ledger, events = make_ledger([vetoed]), Counter()
    sys.setprofile(lambda frame, event, argument: events.update([event]))
    try:
        planner = RepairPlanner(trajectories, exported + flagged, ledger, lambda _: {compute_identity(vetoed): vetoed})
        for pair_row in flagged:
            (candidate,) = planner.find_candidates(pair_row, 1)
            if not candidate.obstacle:
                planner.assign_replacement(candidate.trajectory, pair_row["rejected_identity"])
    finally:
        sys.setprofile(None)
    return events["call"]


@pytest.mark.parametrize("rejected_count", [1, 2, 10_000])
@pytest.mark.parametrize("actions_count", [1, 3, 10_000])
def test_bulk_repair_call_count_is_near_linear(rejected_count, actions_count):
    small_count, large_count = (
        count_repair_calls(
            size, lambda index: f"bad{index % rejected_count}", lambda index: f"a{index % actions_count}"
        )
        for size in (50, 500)
    )
    assert large_count < 15 * small_count


def test_lists_and_pages_limit_candidate_count(import_dataset, make_decision, client, run_cli):
    import_dataset([make_pair(make_good_trajectory(index / 4), make_bad_trajectory(index / 4)) for index in range(26)])
    make_decision("flag", 0)
    (listed,) = client.get("/api/datasets/set/repairs").json()
    (complete,) = client.get("/api/datasets/set/repairs", params={"row": 0}).json()
    assert (listed["offer_count"], len(complete["offers"])) == (25, 25)
    assert listed["offers"] == complete["offers"][:20]
    assert run_cli("repairs", "--json").json == [listed]
    assert "Compare 25 runs" in client.get("/datasets/set/repairs").text
    pages = [client.get("/datasets/set/repairs", params={"row": 0, "page": number}).text for number in (1, 2, 3)]
    assert [text.count("Use this run") for text in pages] == [10, 10, 5]
    assert "row=0&amp;page=2" in pages[0]
    assert complete["offers"][24]["identity"] in pages[2]
    make_decision("repair", 0, replacement=complete["offers"][24]["identity"])
    assert "Stands in" in client.get("/datasets/set/repairs", params={"row": 0}).text


def test_a_dry_run_counts_the_rows_that_the_repair_changes(import_dataset, make_decision, run_cli, get_causes):
    flagged = [
        make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
        make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
        make_pair(make_good_trajectory(1), make_bad_trajectory(0)),
        make_pair(make_good_trajectory(1), make_bad_trajectory(1)),
    ]
    import_dataset([*flagged, make_pair(make_good_trajectory(2), make_bad_trajectory(2))])
    make_decision("flag", 0)
    make_decision("flag", 2)
    preview = run_cli("repair", "--all", "--dry-run", "--json").json
    assert (preview["pairs"], preview["skipped"], get_causes().count(None)) == (3, 1, 1)
    assert run_cli("repair", "--all", "--json").json["reaches"] == 3
    assert get_causes() == [None, "duplicate", "chosen_flagged", None, None]


def test_trajectory_without_stored_return_is_not_a_candidate():
    ledger, pair_row = Ledger(), make_pair_row("flagged", "bad", "chosen_flagged")
    ledger.apply_decisions([(Decision(1, "correct", "ann", "", value=1.0), {"unscored": ""})])
    assert (
        RepairPlanner([make_replacement("unscored", episode_return=None)], [pair_row], ledger, dict).find_candidates(
            pair_row
        )
        == []
    )


def test_task_page_lists_the_pairs_of_a_task_too_wide_for_a_matrix(import_dataset, client):
    for pair_count, expected_cell_count in ((12, 12 * 12), (13, 13)):
        import_dataset(
            [make_pair(make_good_trajectory(index), make_bad_trajectory(index)) for index in range(pair_count)]
        )
        text = client.get("/datasets/set/task", params={"id": "clock.Open"}).text
        assert text.count("<td>") == expected_cell_count
        assert text.count(">Row ") == text.count('href="#rejected-') == pair_count
