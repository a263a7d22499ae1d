"""Replacing a flagged chosen trajectory."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pairsift.store.datasets import mark_dataset_removed, update_dataset
from support.data import DONE, make_pair, make_tap, make_trajectory
from support.trajectories import make_bad_trajectory, make_good_trajectory, replace_score

A, B = make_tap(100, 100), make_tap(500, 500)
REPAIRS_URL = "/api/datasets/set/repairs"


def test_repaired_row_equals_row_built_from_both_trajectories(
    import_dataset, run_cli, get_causes, build_plan, export_rows
):
    longer = make_trajectory(A, B, make_tap(300, 300), DONE, model="other")
    rows = [make_pair(make_good_trajectory(0), make_bad_trajectory(0)), make_pair(longer, make_bad_trajectory(1))]
    import_dataset(rows)
    run_cli("flag", "--row", 0, "--reason", "Wrong alarm")
    assert run_cli("repair", "--row", 0).out == "Repaired row 0. It reaches 1 pair.\n"
    exported, manifest = export_rows()
    assert exported == [make_pair(longer, make_bad_trajectory(0)), rows[1]]
    (change_entry,) = manifest[0]["changes"]
    assert (change_entry["change"], change_entry["flags"][0]["reason"]) == ("repair", "Wrong alarm")
    assert manifest[0]["chosen"]["identity"] == change_entry["identity"] == manifest[1]["chosen"]["identity"]
    assert (build_plan().count_changes(), build_plan().pairs["chosen_steps"].to_list()) == ({"repair": 1}, [4, 4])
    assert get_causes(recipe={"chosen_models": ["other"], "max_uses": 1}) == [None, "max_uses"]
    assert export_rows("--all")[0] == rows
    run_cli("undo")
    assert get_causes() == ["chosen_flagged", None]


def test_repair_is_active_only_while_original_is_flagged_and_replacement_is_not(
    import_dataset, make_decision, get_causes, build_plan
):
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
            make_pair(make_good_trajectory(1), make_bad_trajectory(1)),
        ]
    )
    make_decision("flag", 0)
    make_decision("repair", 0)
    make_decision("flag", 1)
    assert get_causes() == ["chosen_flagged"] * 2
    make_decision("unflag", 1)
    make_decision("unflag", 0)
    assert (get_causes(), build_plan().count_changes()) == ([None, None], {})
    make_decision("flag", 0)
    make_decision("veto", 0)
    assert get_causes() == ["vetoed", None]


def test_repair_candidates_are_clean_successes_with_same_task_and_instruction(
    import_dataset, make_decision, client, run_cli
):
    other_system = make_pair(make_good_trajectory(7), make_bad_trajectory(7))
    for step in other_system["steps"]:
        step["prompt"] = step["prompt"].replace("Operate", "Drive")
    reworded = make_trajectory(make_tap(100, 100, "Press."), make_tap(200, 200, "Press."), DONE)
    ineligible = [
        make_good_trajectory(1, tags="incomplete"),
        make_good_trajectory(2, score=0.8),
        make_trajectory(A, B),
        make_trajectory(A, A, A, DONE),
        reworded,
        make_good_trajectory(3),
    ]
    import_dataset(
        [
            *(
                make_pair(chosen, make_bad_trajectory(number))
                for number, chosen in enumerate([make_good_trajectory(0), *ineligible])
            ),
            make_pair(make_good_trajectory(4, instruction="Other"), make_bad_trajectory(1, instruction="Other")),
            make_pair(make_good_trajectory(5), task="clock.Other"),
            make_pair(make_good_trajectory(6), make_bad_trajectory(1)) | {"margin": 7.0},
            other_system,
        ]
    )
    make_decision("flag", 0)
    make_decision("flag", 6)
    assert client.get(REPAIRS_URL, params={"row": 0}).json()[0]["offers"] == []
    assert "no other clean success" in run_cli("repair", "--row", 0).error_line
    tagged = client.get("/api/datasets/set/pairs/1").json()["chosen"]["identity"]
    assert "not a clean success" in run_cli("repair", "--row", 0, "--with", tagged).error_line
    assert "not flagged" in run_cli("repair", "--row", 1).error_line


@pytest.mark.parametrize("obstacle", ["vetoed", "reversed", "no_margin", "duplicate"])
def test_repair_never_creates_an_excluded_pair(import_dataset, make_decision, client, run_cli, obstacle):
    rejected = make_bad_trajectory(0, 1.0 if obstacle == "no_margin" else 0.0)
    second = {
        "reversed": make_pair(replace_score(rejected, 3.0), make_good_trajectory(1)),
        "no_margin": make_pair(make_good_trajectory(1), make_bad_trajectory(1)),
    }
    import_dataset(
        [
            make_pair(make_good_trajectory(0, score=2.0), rejected),
            second.get(obstacle, make_pair(make_good_trajectory(1), rejected)),
        ]
    )
    make_decision("flag", 0)
    if obstacle == "vetoed":
        make_decision("veto", 1)
    (case,) = client.get(REPAIRS_URL).json()
    assert (case["state"], case["obstacle"]) == ("stuck", obstacle)
    assert "No other run fits" in run_cli("repair", "--all").error_line
    assert (run_cli("repair", "--row", 0, "--with", case["offers"][0]["identity"]).status == 0) == (
        obstacle == "duplicate"
    )


def test_duplicates_vetoes_and_reverses_are_evaluated_after_repair(import_dataset, make_decision, client, get_causes):
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
            make_pair(make_good_trajectory(1), make_bad_trajectory(0)),
        ]
    )
    make_decision("flag", 0)
    make_decision("repair", 0, replacement=client.get(REPAIRS_URL).json()[0]["offers"][0]["identity"])
    assert get_causes() == [None, "duplicate"]
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
            make_pair(replace_score(make_bad_trajectory(0), 2.0), make_good_trajectory(1)),
        ],
        "next",
    )
    assert get_causes("next") == ["contradiction"] * 2
    make_decision("veto", 1)
    assert get_causes() == ["vetoed", "vetoed"]


def test_repair_all_distributes_replacements_and_is_undone_atomically(
    import_dataset, make_decision, run_cli, build_plan, get_causes
):
    flagged = [
        make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
        make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
        make_pair(make_good_trajectory(0), make_bad_trajectory(1)),
        make_pair(task="clock.Alone"),
    ]
    import_dataset(
        [
            *flagged,
            make_pair(make_good_trajectory(1), make_bad_trajectory(2)),
            make_pair(make_good_trajectory(2), make_bad_trajectory(2)),
        ]
    )
    make_decision("flag", 0)
    make_decision("flag", 3)
    preview = run_cli("repair", "--all", "--dry-run", "--json").json
    assert (preview["pairs"], preview["skipped"]) == (3, 1)
    assert "Skipped 1 pair" in run_cli("repair", "--all").out
    assert get_causes() == [None, "duplicate", None, "chosen_flagged", None, None]
    assert build_plan().pairs["chosen_identity"].value_counts()["count"].to_list() == [2, 2]
    assert [case["state"] for case in run_cli("repairs", "--json").json] == ["repaired", "repaired", "stuck"]
    run_cli("repair", "--row", 2, "--clear")
    assert get_causes()[:3] == [None, "duplicate", "chosen_flagged"]
    run_cli("undo")
    run_cli("undo")
    assert get_causes()[:4] == ["chosen_flagged"] * 4


def test_unpaired_replacement_applies_until_its_dataset_is_removed(
    workspace, import_dataset, make_decision, get_causes, export_rows, tmp_path
):
    unpaired_row = make_pair(make_good_trajectory(1), make_bad_trajectory(0))
    steps = [step | {"extra": 1} for step in unpaired_row["steps"][:3]]
    pool_record = {
        "processed_images": unpaired_row["processed_images"][:3],
        "steps": steps,
        "metadata": unpaired_row["chosen_metadata"],
    }
    pq.write_table(pa.Table.from_pylist([pool_record]), tmp_path / "pool.parquet")
    pool = import_dataset(tmp_path / "pool.parquet", "pool")
    import_dataset([make_pair(make_good_trajectory(0), make_bad_trajectory(0))])
    make_decision("flag", 0)
    make_decision("repair", 0)
    assert export_rows()[0] == [unpaired_row]
    mark_dataset_removed(workspace, pool)
    assert get_causes() == ["chosen_flagged"]


def test_dataset_with_other_coordinates_has_no_repair_candidates(workspace, import_dataset, make_decision, client):
    other = import_dataset([make_pair(make_good_trajectory(1), make_bad_trajectory(1))], "other")
    import_dataset([make_pair(make_good_trajectory(0), make_bad_trajectory(0))])
    make_decision("flag", 0)
    assert [offer["dataset"] for offer in client.get(REPAIRS_URL).json()[0]["offers"]] == ["other"]
    update_dataset(workspace, other, coordinates="pixels")
    assert client.get(REPAIRS_URL).json()[0]["offers"] == []
