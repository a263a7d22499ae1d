"""Corrected returns, and rows that combine corrections, repairs and truncations."""

import json

import pytest

from support.data import make_pair, make_tap
from support.trajectories import make_bad_trajectory, make_good_trajectory, make_looping_trajectory, replace_score

A, B = make_tap(100, 100), make_tap(500, 500)


def test_corrected_return_is_exported_in_columns_and_metadata(
    import_dataset, run_cli, make_decision, get_causes, export_rows
):
    rows = [
        make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
        make_pair(make_good_trajectory(1), make_bad_trajectory(1)),
    ]
    import_dataset(rows)
    output = run_cli("correct", "--row", 0, "--side", "rejected", "--return", 0.25).out
    assert output.startswith("Corrected the return of the rejected run of row 0 to 0.25.")
    make_decision("correct", 1, value=0)
    assert get_causes() == [None, "no_margin"]
    assert get_causes(where="margin>0.8") == ["filter", "no_margin"]
    exported, manifest = export_rows()
    metadata = json.loads(rows[0]["rejected_metadata"])
    metadata["others"] |= {"episode_return": 0.25, "original_return": 0.0}
    assert exported == [rows[0] | {"neg_return": 0.25, "margin": 0.75, "rejected_metadata": json.dumps(metadata)}]
    assert [(entry["side"], entry["from"], entry["to"]) for entry in manifest[0]["changes"]] == [
        ("rejected", 0.0, 0.25)
    ]
    assert export_rows("--all")[0] == rows
    make_decision("correct", 1, curator="ann", value=0.5)
    assert get_causes() == [None, None]
    make_decision("correct", 1, curator="ann")
    assert get_causes() == [None, "no_margin"]


def test_repair_correction_and_truncation_combine_in_a_row(import_dataset, make_decision, export_rows):
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_looping_trajectory(A, *[B] * 6)),
            make_pair(make_good_trajectory(1), make_bad_trajectory(1)),
        ]
    )
    make_decision("flag", 0, step=1)
    make_decision("repair", 0)
    make_decision("correct", 1, value=2)
    exported, manifest = export_rows(recipe="cut_loops = 1")
    assert [change_entry["change"] for change_entry in manifest[0]["changes"]] == ["repair", "correct", "cut_loop"]
    assert manifest[0]["changes"][0]["flags"][0]["step"] == 1
    assert (exported[0]["margin"], len(exported[0]["steps"])) == (2.0, 5)


def test_keep_verdict_applies_only_to_the_exported_pair(
    import_dataset, make_decision, get_causes, export_rows, tmp_path
):
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
            make_pair(make_good_trajectory(1), make_bad_trajectory(1)),
        ]
    )
    make_decision("keep", 0)
    make_decision("note", 0, step=0, reason="Odd")
    make_decision("flag", 0)
    make_decision("repair", 0)
    assert get_causes(recipe={"only_kept": True}) == ["only_kept"] * 2
    assert get_causes(where="is:reviewed") == get_causes(where="is:noted") == ["filter"] * 2
    export_rows()
    assert "| pairs that a curator kept | 0 |" in (tmp_path / "out/README.md").read_text()
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
            make_pair(replace_score(make_bad_trajectory(0), 2.0), make_good_trajectory(1)),
        ],
        "reversed",
    )
    assert get_causes("reversed") == ["contradiction"] * 2
    import_dataset([make_pair(make_good_trajectory(1), make_bad_trajectory(0))], "written")
    make_decision("keep", 0, dataset_name="written")
    assert get_causes(recipe={"only_kept": True}) == [None, "only_kept"]
    assert get_causes("reversed") == [None, "contradiction"]


@pytest.mark.parametrize(("corrected", "value", "other_changes"), [(0, 0.2, []), (1, 1.0, []), (1, 2.0, ["correct"])])
def test_summary_counts_exported_corrections(
    import_dataset, make_decision, build_plan, export_rows, corrected, value, other_changes
):
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
            make_pair(make_good_trajectory(1), make_bad_trajectory(1)),
        ]
    )
    make_decision("flag", 0)
    make_decision("correct", corrected, value=value)
    make_decision("repair", 0)
    assert [change_entry["change"] for change_entry in export_rows()[1][0]["changes"]] == ["repair", *other_changes]
    assert build_plan(where="row:0").count_changes() == dict.fromkeys(["repair", *other_changes], 1)
