import random

import pytest

from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.service import record_decision
from pairsift.services.review import assignment
from pairsift.services.review.assignment import QueueAssignment
from pairsift.services.snapshots import load_pair_row
from pairsift.store.decisions import lock_ledger
from pairsift.store.team import set_blind_fraction
from support import data
from support.team import create_members, make_auth_header, open_team_client


@pytest.fixture
def team(workspace, import_dataset):
    dataset = import_dataset(data.make_pairs(40))
    return {name: QueueAssignment(workspace, dataset, name, "pair") for name in ("ann", "bo", "cy")}


def lease_unsettled_row(member):
    return member.lease_next_row(sorted(set(range(40)) - set(member.get_settled_rows().rows)))


def review_all_rows(team):
    """Lease and decide rows round-robin until none is left. Return the curators of each row."""
    reviewers = {row: [] for row in range(40)}
    while leases := [(member, row) for member in team.values() if (row := lease_unsettled_row(member)) is not None]:
        for member, row in leases:
            record_decision(member.workspace, member.dataset, member.curator, DecisionRequest(action="keep", row=row))
            reviewers[row].append(member.curator)
    return reviewers


def test_each_pair_is_assigned_to_a_single_curator(team):
    assert {len(curators) for curators in review_all_rows(team).values()} == {1}


def test_blind_fraction_is_assigned_to_two_curators(team, workspace):
    set_blind_fraction(workspace, 0.5)
    reviewers = review_all_rows(team).values()
    assert {len(set(curators)) for curators in reviewers} == {1, 2}
    assert 12 <= sum(len(curators) == 2 for curators in reviewers) <= 28


def test_second_review_is_blind_until_decided(team, workspace):
    set_blind_fraction(workspace, 1)
    ann, bo = team["ann"], team["bo"]
    record_decision(workspace, ann.dataset, "ann", DecisionRequest(action="veto", row=0))
    assert (ann.get_settled_rows().rows, bo.get_settled_rows().rows) == ([0], [])
    record_decision(workspace, ann.dataset, "bo", DecisionRequest(action="keep", row=0))
    with lock_ledger(workspace) as ledger:
        assert not any(member.is_blind(load_pair_row(workspace, ann.dataset, 0), ledger) for member in team.values())


def test_expired_lease_is_reassigned(team, monkeypatch):
    assert [member.lease_next_row(range(40)) for member in team.values()] == [0, 1, 2]
    monkeypatch.setattr(assignment, "LEASE_SECONDS", 0)
    assert team["cy"].lease_next_row(range(40)) == 0


@pytest.mark.parametrize("by", ["pair", "run"])
def test_incremental_changes_equal_the_full_settled_rows(workspace, import_dataset, by):
    rejected_trajectories = [data.make_trajectory(data.make_tap(500, 100 * n), score=0.0) for n in range(2)]
    dataset = import_dataset(
        [data.make_pair(rejected=trajectory, task=f"a.T{n}") for n in range(4) for trajectory in rejected_trajectories]
    )
    set_blind_fraction(workspace, 0.6)
    rng, ann, settled_rows, since = random.Random(0), QueueAssignment(workspace, dataset, "ann", by), set(), 0
    for iteration in range(60):
        curator, action = (
            rng.choice(["ann", "bo", "cy"]),
            rng.choice(["keep", "veto", "clear", "flag", "unflag", "approve"]),
        )
        side = "chosen" if action == "approve" else rng.choice(["chosen", "rejected"])
        record_decision(workspace, dataset, curator, DecisionRequest(action=action, side=side, row=rng.randrange(8)))
        if iteration % 3 == 0:
            since, settled_rows = apply_settled_changes(ann, since, settled_rows)
            record_decision(workspace, dataset, curator, DecisionRequest(action="undo"))
        since, settled_rows = apply_settled_changes(ann, since, settled_rows)


def apply_settled_changes(member, since, settled_rows):
    changes = member.get_settled_rows(since)
    settled_rows = settled_rows - set(changes.unsettled_rows) | set(changes.rows)
    assert sorted(settled_rows) == member.get_settled_rows().rows
    return changes.latest_decision_id, settled_rows


def test_bulk_decision_returns_all_settled_rows_without_per_row_lookups(team, workspace, client, monkeypatch):
    monkeypatch.setattr(assignment, "MAX_INCREMENTAL_CHANGE_COUNT", 10)
    set_blind_fraction(workspace, 1)
    record_decision(workspace, team["bo"].dataset, "bo", DecisionRequest(action="keep", where="row<39"))
    with monkeypatch.context() as patched:
        patched.setattr(QueueAssignment, "_get_deciding_curators", None)
        full_response = client.get("/api/datasets/set/settled?since=0").json()
        assert (full_response["rows"], full_response["open"], team["ann"].get_settled_rows().rows) == (
            list(range(39)),
            None,
            [],
        )
        assert client.get("/datasets/set/review?sort=row").url.path.endswith("/39")
    record_decision(workspace, team["bo"].dataset, "bo", DecisionRequest(action="clear", row=3))
    changes = client.get(f"/api/datasets/set/settled?since={full_response['latest']}").json()
    assert (changes["rows"], changes["open"]) == ([], [3])


def test_blind_review_applies_only_to_curators_with_a_pending_review(team, workspace, client):
    set_blind_fraction(workspace, 1)
    dataset, tokens, pair = team["bo"].dataset, create_members(workspace), "/datasets/set/pairs/0"
    record_decision(workspace, dataset, "bo", DecisionRequest(action="veto", row=0))
    record_decision(workspace, dataset, "Li Na", DecisionRequest(action="approve", row=0))
    with open_team_client(workspace) as team_client:
        for path in (f"{pair}/{part}?by={by}" for part in ("standing", "details") for by in ("pair", "run")):
            assert "Vetoed" in client.get(path).text
            assert "Vetoed" in team_client.get(path, headers=make_auth_header(tokens["viewer"])).text
            assert "veto" not in team_client.get(path, headers=make_auth_header(tokens["curator"])).text.lower()
