import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pairsift.store.datasets import mark_dataset_removed, update_dataset
from pairsift.store.decision_history import count_decisions
from pairsift.store.decisions import lock_ledger
from support import data
from support.data import make_pair
from support.trajectories import make_bad_trajectory, make_good_trajectory, replace_score

DECISIONS_URL = "/api/datasets/set/decisions"


def test_veto_applies_to_duplicates_and_flag_to_every_pair_on_that_side(import_dataset, run_cli, get_causes):
    shared = make_good_trajectory(0)
    import_dataset(
        [
            make_pair(shared, make_bad_trajectory(0)),
            make_pair(shared, make_bad_trajectory(0)),
            make_pair(shared, make_bad_trajectory(1)),
            make_pair(replace_score(make_good_trajectory(1), 2.0), shared),
        ]
    )
    assert run_cli("veto", "--row", 1, "--json").json["reaches"] == 2
    assert get_causes() == ["vetoed", "vetoed", None, None]
    assert "reaches 3 pairs" in run_cli("flag", "--row", 2).out
    assert get_causes() == ["vetoed", "vetoed", "chosen_flagged", None]
    run_cli("flag", "--row", 0, "--clear")
    run_cli("clear", "--row", 0)
    assert get_causes() == [None, "duplicate", None, None]


def test_decisions_survive_a_reshuffle_a_rename_and_a_removal(workspace, import_dataset, make_decision, get_causes):
    rows = data.make_pairs(4)
    import_dataset(rows)
    make_decision("veto", 0)
    make_decision("flag", 1, side="rejected")
    update_dataset(workspace, import_dataset(rows[::-1]), name="renamed")
    assert get_causes("renamed") == [None, None, "rejected_flagged", "vetoed"]
    mark_dataset_removed(workspace, import_dataset(rows[:1], "other"))
    import_dataset(rows[1:], "third")
    assert get_causes("third") == ["rejected_flagged", None, None]


def test_identity_ignores_screenshots_metadata_and_end_marker_but_not_text(import_dataset, make_decision, get_causes):
    import_dataset([make_pair(make_good_trajectory(0))])
    make_decision("veto", 0)
    retokenized = make_pair(make_good_trajectory(0, model="other", size=(50, 80)))
    for step in retokenized["steps"]:
        step["response"] = " " + step["response"].rstrip()
    other_instruction_row = make_pair(
        make_good_trajectory(0, instruction="Other"), make_bad_trajectory(0, instruction="Other")
    )
    import_dataset(
        [
            retokenized,
            make_pair(make_good_trajectory(0), task="clock.Other"),
            other_instruction_row,
            make_pair(make_good_trajectory(1)),
        ],
        "next",
    )
    assert get_causes("next") == ["vetoed", None, None, None]


def test_active_veto_overrides_keep_of_other_curator(import_dataset, make_decision, get_causes):
    import_dataset(data.make_pairs(1))
    make_decision("veto", 0, curator="ann")
    make_decision("keep", 0, curator="bob")
    make_decision("clear", 0, curator="bob")
    make_decision("undo", curator="bob")
    assert get_causes() == ["vetoed"]
    make_decision("keep", 0, curator="ann")
    assert get_causes(recipe={"only_kept": True}) == [None]
    make_decision("undo", curator="ann")
    assert get_causes() == ["vetoed"]


def test_flag_overrides_keep_and_approval_of_other_curator(import_dataset, make_decision, get_causes):
    import_dataset(data.make_pairs(1))
    make_decision("flag", 0, curator="ann")
    make_decision("keep", 0, curator="ann")
    make_decision("approve", 0, curator="bob")
    make_decision("unflag", 0, curator="bob")
    assert get_causes() == ["chosen_flagged"]


def test_undo_reverts_curator_decisions_in_reverse_order_and_deletes_none(
    import_dataset, make_decision, run_cli, get_causes
):
    import_dataset(data.make_pairs(3))
    make_decision("veto", 0)
    make_decision("veto", 1)
    make_decision("veto", 2, curator="ann")
    assert run_cli("undo").out == "Undid: vetoed row 1.\n"
    run_cli("undo")
    assert "no decision left" in run_cli("undo").error_line
    assert get_causes() == [None, None, "vetoed"]
    entries = run_cli("history", "--json").json
    assert [entry["action"] for entry in entries] == ["undo", "undo", "veto", "veto", "veto"]
    assert [entry["undone"] for entry in entries] == [False, False, False, True, True]


def test_amended_decision_is_reverted_by_single_undo(import_dataset, client, get_causes):
    import_dataset(data.make_pairs(2))
    first = client.post(DECISIONS_URL, json={"action": "veto", "row": 0}).json()["id"]
    for other in ({"row": 1}, {"action": "keep"}):
        assert client.post(DECISIONS_URL, json={"action": "veto", "row": 0, "undoes": first} | other).status_code == 409
    assert client.post(DECISIONS_URL, json={"action": "veto", "row": 0, "undoes": first, "reason": "Why"}).is_success
    assert get_causes() == ["vetoed", None]
    client.post(DECISIONS_URL, json={"action": "undo"})
    assert get_causes() == [None, None]


def test_decision_of_other_curator_cannot_be_undone_or_amended(import_dataset, client, make_decision):
    import_dataset(data.make_pairs(1))
    other_curator_decision_id = make_decision("veto", 0, curator="ann").entry.decision.id
    assert client.post(DECISIONS_URL, json={"action": "undo", "undoes": other_curator_decision_id}).status_code == 409
    assert (
        client.post(DECISIONS_URL, json={"action": "veto", "row": 0, "undoes": other_curator_decision_id}).status_code
        == 409
    )


def test_concurrent_retries_are_idempotent(workspace, import_dataset, client):
    import_dataset(data.make_pairs(2))
    client.post(DECISIONS_URL, json={"action": "veto", "row": 1})
    for request in ({"action": "veto", "row": 0, "request_id": "a"}, {"action": "undo", "request_id": "b"}):
        with ThreadPoolExecutor(6) as pool:
            responses = list(pool.map(lambda body: client.post(DECISIONS_URL, json=body).json(), [request] * 6))
        assert all(response == responses[0] for response in responses)
    assert count_decisions(workspace) == 3


@pytest.mark.parametrize("other", [{"row": 1}, {"action": "keep"}, {"reason": "x"}, {"action": "undo", "row": None}])
def test_reused_request_id_returns_conflict(import_dataset, client, other):
    import_dataset(data.make_pairs(2))
    request = {"action": "veto", "row": 0, "request_id": "a"}
    client.post(DECISIONS_URL, json=request)
    assert client.post(DECISIONS_URL, json=request | other).status_code == 409
    import_dataset(data.make_pairs(2)[::-1], "other")
    assert client.post("/api/datasets/other/decisions", json=request).status_code == 409


def test_stale_pair_identity_returns_conflict(workspace, import_dataset, client, get_causes):
    import_dataset(data.make_pairs(2))
    identity = client.get("/api/datasets/set/pairs/0").json()["identity"]
    saved = {"action": "veto", "row": 0, "identity": identity, "request_id": "a"}
    first = client.post(DECISIONS_URL, json=saved).json()
    import_dataset(data.make_pairs(2)[::-1])
    for action in ("veto", "flag", "repair"):
        assert client.post(DECISIONS_URL, json=saved | {"action": action, "request_id": action}).status_code == 409
    assert client.post(DECISIONS_URL, json=saved).json()["id"] == first["id"]
    assert (get_causes(), count_decisions(workspace)) == ([None, "vetoed"], 1)


def test_bulk_decision_checks_expected_count_and_is_undone_atomically(import_dataset, run_cli, client, get_causes):
    import_dataset(data.make_pairs(6))
    assert run_cli("veto", "--where", "app:app0", "--dry-run", "--json").json == {"pairs": 2, "skipped": 0}
    assert client.post(DECISIONS_URL, json={"action": "veto", "where": "app:app0", "expect": 3}).status_code == 409
    assert get_causes() == [None] * 6
    request = {"action": "veto", "where": "app:app0 -is:vetoed", "expect": 2, "request_id": "a"}
    assert client.post(DECISIONS_URL, json=request).json() == client.post(DECISIONS_URL, json=request).json()
    assert get_causes() == ["vetoed", None, None] * 2
    run_cli("undo")
    assert get_causes() == [None] * 6
    assert "No pair matches" in run_cli("veto", "--where", "task:none").error_line


def test_bulk_keep_skips_excluded_pairs(import_dataset, make_decision, run_cli, get_causes):
    import_dataset(
        [*data.make_pairs(2), make_pair(make_good_trajectory(0), make_bad_trajectory(0, instruction="Other"))]
    )
    make_decision("veto", 0)
    assert "Skipped 2 pairs" in run_cli("keep", "--where", "").out
    assert get_causes(recipe={"only_kept": True}) == ["vetoed", None, "instruction_mismatch"]


def test_exclusion_cause_is_first_that_applies(import_dataset, make_decision, get_causes):
    def build_malformed_row(*sides):
        return make_pair(*sides) | {"margin": 9.0}

    other = {"instruction": "Other"}
    import_dataset(
        [
            *(build_malformed_row(make_good_trajectory(n), make_bad_trajectory(n)) for n in range(3)),
            build_malformed_row(make_good_trajectory(3), make_good_trajectory(3)),
            make_pair(make_good_trajectory(4), make_good_trajectory(4)),
            make_pair(make_good_trajectory(5), make_bad_trajectory(5, 1.0, **other)),
            make_pair(make_good_trajectory(6), make_bad_trajectory(6, **other)),
            make_pair(replace_score(make_bad_trajectory(6, **other), 1.0), replace_score(make_good_trajectory(6), 0.0)),
            make_pair(make_good_trajectory(8), make_bad_trajectory(8)),
            make_pair(replace_score(make_bad_trajectory(8), 1.0), replace_score(make_good_trajectory(8), 0.0)),
            *[make_pair(make_good_trajectory(10), make_bad_trajectory(10))] * 3,
            make_pair(make_good_trajectory(11), make_bad_trajectory(11)),
        ]
    )
    make_decision("veto", 0)
    for number in (0, 1):
        make_decision("flag", number)
    for number in (0, 1, 2):
        make_decision("flag", number, side="rejected")
    assert get_causes(where="-row:10", recipe={"max_per_task": 1}) == [
        *("vetoed", "chosen_flagged", "rejected_flagged", "malformed", "identical_sides", "no_margin"),
        *("instruction_mismatch", "instruction_mismatch", "contradiction", "contradiction"),
        *("filter", None, "duplicate", "max_per_task"),
    ]
    for number in range(3, 7):
        make_decision("keep", number)
    make_decision("veto", 9)
    assert get_causes()[3:10] == [
        "malformed",
        "identical_sides",
        "no_margin",
        None,
        "instruction_mismatch",
        None,
        "vetoed",
    ]
    assert get_causes(all=True) == [None] * 14


def test_unpaired_trajectory_is_addressed_by_row_or_identity(
    workspace, import_dataset, run_cli, client, get_causes, tmp_path
):
    pair = make_pair(make_good_trajectory(0), make_bad_trajectory(0))
    columns = {"processed_images": pair["processed_images"][:3], "steps": pair["steps"][:3]}
    pq.write_table(pa.Table.from_pylist([columns | {"metadata": pair["chosen_metadata"]}]), tmp_path / "pool.parquet")
    import_dataset(tmp_path / "pool.parquet", "pool")
    identity = run_cli("flag", "--row", 0, "--json").json["identity"]
    assert "unpaired" in run_cli("veto", "--row", 0).error_line
    import_dataset([pair])
    assert get_causes() == ["chosen_flagged"]
    assert client.post(DECISIONS_URL, json={"action": "unflag", "run": identity}).json()["reaches"] == 1
    assert get_causes() == [None]
    run_cli("note", "Slow", "--run", identity, "--step", 1, "--dataset", "pool")
    run_cli("correct", "--run", identity, "--return", 0.5, "--dataset", "pool")
    with lock_ledger(workspace) as ledger:
        assert (ledger.get_active_decisions("note", identity)[0].reason, ledger.get_corrected_return(identity)) == (
            "Slow",
            0.5,
        )
    assert client.post(DECISIONS_URL, json={"action": "flag", "run": "0" * 32}).status_code == 404


def test_invalid_request_is_rejected_and_not_recorded(workspace, import_dataset, client, run_cli):
    import_dataset(data.make_pairs(1))
    for request in (
        {"action": "veto"},
        {"action": "veto", "row": 0, "where": ""},
        {"action": "veto", "row": -1},
        {"action": "veto", "row": 10**30},
        {"action": "veto", "row": True},
        {"action": "veto", "run": "0" * 32},
        {"action": "veto", "row": 0, "value": 1},
        {"action": "veto", "row": 0, "reason": "x" * 10_001},
        {"action": "flag", "where": ""},
        {"action": "flag", "row": 0, "step": 3},
        {"action": "note", "row": 0, "reason": "Where?"},
        {"action": "approve", "row": 0, "side": "rejected"},
        {"action": "correct", "row": 0, "value": float("nan")},
        {"action": "undo", "row": 0},
    ):
        response = client.post(DECISIONS_URL, content=json.dumps(request), headers={"Content-Type": "application/json"})
        assert response.status_code in (400, 404, 422), request
    assert "value" in run_cli("correct", "--row", 0, "--return", "inf").error_line
    assert "row" in run_cli("flag").error_line
    assert count_decisions(workspace) == 0


def test_bulk_keep_counts_duplicates_as_affected_rows(import_dataset, client, run_cli):
    import_dataset(data.make_pairs(3) + data.make_pairs(2))
    form = client.get("/datasets/set/bulk?action=keep").text
    assert ("Keep 5 pairs?" in form, "outside the filter" in form, "skips" in form) == (True, False, False)
    assert run_cli("keep", "--where", "", "--dry-run", "--json").json == {"pairs": 5, "skipped": 0}
    result = run_cli("keep", "--where", "", "--json").json
    assert (result["reaches"], result["skipped"]) == (5, 0)
