"""The pair table and the transformed table follow each decision."""

from contextlib import closing
from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pairsift.services.exports.transforms.table import build_transformed_table
from pairsift.services.snapshots import load_snapshot
from pairsift.store import pair_table
from pairsift.store.datasets import find_dataset, update_dataset
from pairsift.store.decisions import load_ledger
from pairsift.store.workspace import Workspace
from support import data
from support.data import make_pair, make_tap
from support.trajectories import make_bad_trajectory, make_good_trajectory, make_looping_trajectory

A, B = make_tap(100, 100), make_tap(500, 500)


def test_transformed_table_reflects_decisions_and_settings(workspace, import_dataset, make_decision, build_plan):
    dataset = import_dataset(
        [
            make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
            make_pair(make_good_trajectory(1), make_looping_trajectory(A, *[B] * 6)),
            make_pair(make_good_trajectory(2), make_bad_trajectory(2)),
        ]
    )
    steps = [
        lambda: make_decision("flag", 0),
        lambda: make_decision("repair", 0),
        lambda: make_decision("keep", 0),
        lambda: make_decision("correct", 2, value=0.7),
        lambda: make_decision("correct", 2, value=0.9),
        lambda: make_decision("veto", 0),
        lambda: update_dataset(workspace, dataset, student="teacher"),
        lambda: make_decision("unflag", 0),
    ]
    tables = []
    for step in steps:
        step()
        current_snapshot = load_snapshot(workspace, find_dataset(workspace, "set"))
        tables.append(build_transformed_table(current_snapshot, 1, apply_decisions=True))
        for repeat_count, apply_decisions in ((1, True), (2, True), (1, False), (1, True)):
            cached_table = build_transformed_table(current_snapshot, repeat_count, apply_decisions)
            with closing(Workspace(workspace.root)) as new_workspace:
                assert cached_table.equals(
                    build_transformed_table(
                        load_snapshot(new_workspace, current_snapshot.dataset), repeat_count, apply_decisions
                    )
                )
    assert [table["pos_return"][2] for table in tables[2:5]] == [1.0, 0.7, 0.9]
    assert [table["by_student"][1] for table in tables[5:7]] == [False, True]


@pytest.mark.parametrize("max_incremental_count", [2, 100])
def test_incrementally_updated_table_equals_rebuilt_table(
    workspace, import_dataset, make_decision, monkeypatch, max_incremental_count
):
    monkeypatch.setattr(pair_table, "MAX_INCREMENTAL_IDENTITY_COUNT", max_incremental_count)
    dataset = import_dataset(
        [
            make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
            make_pair(make_good_trajectory(1), make_bad_trajectory(0)),
            make_pair(make_good_trajectory(0), make_bad_trajectory(1)),
            make_pair(make_good_trajectory(2), make_bad_trajectory(2)),
        ]
    )
    steps = [
        lambda: make_decision("keep", where=""),
        lambda: make_decision("flag", 0),
        lambda: make_decision("repair", 2),
        lambda: make_decision("approve", 1),
        lambda: make_decision("note", 1, side="rejected", step=0, reason="Here"),
        lambda: make_decision("note", 0, step=0, reason="And here"),
        lambda: make_decision("correct", 3, value=0.7),
        lambda: make_decision("correct", 0, side="rejected", value=0.1),
        lambda: make_decision("flag", 3, side="rejected"),
        lambda: make_decision("veto", 1),
    ]
    snapshots = [load_snapshot(workspace, dataset)]
    for step in [*steps, *[lambda: make_decision("undo")] * len(steps)]:
        step()
        snapshots.append(load_snapshot(workspace, dataset))
    # Compared at the end, because a later decision must not mutate an earlier snapshot.
    for past_snapshot in snapshots:
        assert_frame_equal(
            past_snapshot.pairs,
            load_snapshot(workspace, dataset, load_ledger(workspace, past_snapshot.last_decision_id)).pairs,
        )
    assert snapshots[len(steps)].pairs["rejected_noted"].to_list() == [True, True, False, False]


def test_transformed_row_drops_scores_and_screenshot_findings(import_dataset, make_decision, build_plan):
    failure_response = data.make_tool_call("terminate", status="failure")
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
            make_pair(make_good_trajectory(1), make_looping_trajectory(A, *[B, failure_response] * 3, B)),
            make_pair(make_good_trajectory(2), make_bad_trajectory(2)),
        ]
    )
    make_decision("flag", 0)
    make_decision("repair", 0)
    current_snapshot = build_plan().snapshot
    annotated_pairs = current_snapshot.pairs.with_columns(
        reward_margin=-1.0, logp_margin=-1.0, same_ending=True, blank_side=pl.lit("rejected"), blank_step=5
    )
    table = build_transformed_table(replace(current_snapshot, pairs=annotated_pairs), 1, apply_decisions=True)
    for name in ("signal_ranked_wrong", "signal_same_ending", "signal_blank_screen"):
        assert table[name].to_list() == [False, False, True]
    assert table["logp_margin"].to_list() == [None, None, -1.0]
    assert (annotated_pairs["rejected_ending"][1], table["rejected_ending"][1]) == ("action", "failure")
