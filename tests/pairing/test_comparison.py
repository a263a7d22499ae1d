import time

import pytest

from pairsift.core.dataset_diff import RowDigest, diff_rows
from support import data
from support.unpaired import make_scored_pool_row, write_pool


def test_compare_matches_pairs_by_identity_and_names_changed_parts(run_cli, import_dataset):
    before = data.make_pairs(5)
    after = data.make_pairs(6)[1:]
    after[0]["processed_images"][4] = data.make_png(50)
    after[1] |= {"neg_return": 0.25, "margin": 0.75}
    after[2]["steps"][0]["response_tokens"] = [9]
    import_dataset([*before, before[4]], "before")
    import_dataset(after[::-1], "after")
    result = run_cli("compare", "before", "after", "--json").json
    assert [(entry["row"], entry["duplicate"]) for entry in result["added"]] == [(0, False)]
    assert [(entry["row"], entry["duplicate"]) for entry in result["removed"]] == [(0, False), (5, True)]
    assert [(entry["was_row"], entry["row"], entry["in"]) for entry in result["changed"]] == [
        (3, 2, ["chosen tokens"]),
        (2, 3, ["returns"]),
        (1, 4, ["rejected screenshots"]),
    ]
    assert "1 added, 2 removed, 3 changed, 1 unchanged" in run_cli("compare", "before", "after").out


def test_compare_lists_pairs_excluded_from_an_export(run_cli, client, import_dataset, tmp_path):
    import_dataset(data.make_pairs(3))
    run_cli("veto", "--row", 1)
    assert run_cli("export", tmp_path / "out").status == 0
    by_path = run_cli("compare", "set", tmp_path / "out", "--json").json
    assert ([entry["row"] for entry in by_path["removed"]], by_path["unchanged"]) == ([1], 2)
    job = client.post("/api/comparisons", json={"before": "set", "after": "export:1"}).json()
    while job["state"] == "running" or "result" not in job:
        time.sleep(0.01)
        job = client.get(f"/api/comparisons/{job['id']}").json()
    assert job["result"] == by_path | {"after": "export:1"}
    assert client.post("/api/comparisons", json={"before": "set", "after": str(tmp_path / "out")}).status_code == 404


def test_compare_lists_a_truncated_trajectory_as_changed(run_cli, import_dataset, tmp_path):
    import_dataset([data.make_pair(rejected=data.make_trajectory(*[data.make_tap(5, 5)] * 9, score=0.0))])
    (tmp_path / "recipe.toml").write_text("cut_loops = 2")
    assert run_cli("export", tmp_path / "out", "--recipe", tmp_path / "recipe.toml").status == 0
    assert [entry["in"] for entry in run_cli("compare", "set", tmp_path / "out", "--json").json["changed"]] == [
        ["rejected length"]
    ]


def test_compare_requires_datasets_of_the_same_layout(run_cli, import_dataset, tmp_path):
    import_dataset(data.make_pairs(1))
    import_dataset(
        write_pool(tmp_path / "one.parquet", [make_scored_pool_row(1, 1.0), make_scored_pool_row(2, 0.0)]), "pool"
    )
    other = write_pool(tmp_path / "two.parquet", [make_scored_pool_row(2, 0.5), make_scored_pool_row(1, 1.0)])
    assert [entry["in"] for entry in run_cli("compare", "pool", other, "--json").json["changed"]] == [["metadata"]]
    assert "Compare two of one kind" in run_cli("compare", "set", "pool").error_line
    assert "does not exist" in run_cli("compare", "set", "nothing").error_line


def test_compare_rejects_an_overwritten_export(run_cli, import_dataset, tmp_path):
    import_dataset(data.make_pairs(2))
    run_cli("export", tmp_path / "out")
    run_cli("export", tmp_path / "out", "--where", "row:0")
    assert "export 1 was moved or changed" in run_cli("compare", "export:1", "export:2").error_line


@pytest.mark.parametrize("parts", [["column length", "column z"], ["length", "column z"]])
def test_diff_always_names_a_changed_column(parts):
    before, after = ([RowDigest("", 0, "a", "t", dict.fromkeys(parts, value))] for value in (1, 2))
    assert diff_rows(before, after).changed[0][2] == parts
