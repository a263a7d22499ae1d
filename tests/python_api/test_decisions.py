import numpy as np
import pytest

import pairsift
from support import data


def list_rows(dataset, where):
    return (dataset.list_pairs if dataset.has_pairs else dataset.list_runs)(where)["row"].to_list()


def test_a_decision_on_several_rows_is_undone_at_once(pairs):
    assert pairs.veto_pairs(rows=[1, 2], dry_run=True).row_count == 2
    assert list_rows(pairs, "is:vetoed") == []
    decision = pairs.veto_pairs(rows=np.array([1, 5, 5]), reason="Both fail")
    pairs.keep_pairs(where="row<1")
    assert (list_rows(pairs, "is:vetoed"), list_rows(pairs, "is:kept")) == ([1, 5], [0])
    cleared = pairs.clear_verdicts(rows=[0, 3])
    assert (cleared.row_count, cleared.skipped_count) == (1, 1)
    pairs.undo_decision(decision)
    assert list_rows(pairs, "is:reviewed") == []
    assert pairs.list_decisions()["action"].to_list() == ["undo", "clear", "keep", "veto"]


def test_run_decisions_select_by_row_filter_or_run_id(pairs, runs):
    pairs.flag_runs(where="row>5", side="rejected", reason="In fact succeeds")
    pairs.flag_runs(run_ids=pairs.list_pairs("row<2")["chosen_run_id"])
    pairs.clear_flags(rows=[1, 2])
    pairs.add_notes(rows=[3, 4], text="Late", step=2)
    pairs.correct_returns(rows=[2, 3], side="rejected", value=0.25)
    states = "rejected_flagged", "chosen_flagged", "noted", "corrected"
    assert [list_rows(pairs, f"is:{state}") for state in states] == [[6, 7], [0], [3, 4], [2, 3]]
    assert pairs.get_run(2, side="rejected").episode_return == 0.25
    assert runs.flag_runs(where="model:teacher").row_count == 2
    runs.approve_runs(rows=[1])
    assert (list_rows(runs, "is:flagged"), list_rows(runs, "is:approved")) == ([0, 2], [1])


def test_an_invalid_selection_records_nothing(pairs):
    for arguments, message in [
        ({}, "exactly one of"),
        ({"rows": [1], "where": "row:1"}, "exactly one of"),
        ({"rows": [1, 8]}, "no row 8"),
        ({"rows": [-1, 2]}, "no row -1"),
        ({"rows": []}, "list is empty"),
        ({"rows": [True, False]}, "must be an integer"),
        ({"rows": "is:suspect"}, "filter as where="),
        ({"where": "row>99"}, "No run matches"),
        ({"run_ids": ["a", "b"]}, "no run a or 1 more"),
        ({"rows": [1, 2], "step": 3}, "Step 3 is missing"),
        ({"rows": [1], "side": "left"}, "side: it must be"),
    ]:
        with pytest.raises(pairsift.UserError, match=message):
            pairs.flag_runs(**arguments)
    assert pairs.list_decisions().is_empty()


def test_rows_warn_when_they_reach_a_duplicate(api, tmp_path):
    dataset = api.import_dataset(data.write_pairs(tmp_path / "twice.parquet", data.make_pairs(2) * 2))
    with pytest.warns(pairsift.NoticeWarning, match="2 other rows") as caught:
        assert dataset.veto_pairs(rows=[2, 3]).row_count == 4
    assert caught[0].filename == __file__


def test_the_server_and_the_api_see_each_other(api, pairs, client, import_dataset):
    url = "/api/datasets/mine"
    assert client.get(f"{url}/pairs", params={"q": "is:vetoed"}).json()["total"] == 0
    pairs.veto_pairs(rows=[3, 4])
    assert client.get(f"{url}/pairs", params={"q": "is:vetoed"}).json()["total"] == 2
    client.post(f"{url}/decisions", json={"action": "keep", "row": 1}).raise_for_status()
    assert list_rows(pairs, "is:kept") == [1]
    import_dataset(data.make_pairs(3)[::-1], name="mine")
    with pytest.raises(pairsift.UserError, match="removed or replaced"):
        pairs.veto_pairs(rows=[0])
    assert api.get_dataset("mine").get_pair(0).task_id == "app2.Task2"
