"""The user's own fields: from columns, metadata and tables, to filters, lists and exports."""

import json

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from pairsift.core.fields.distributions import count_distribution
from pairsift.errors import UserError
from pairsift.services.fields.service import add_fields
from pairsift.services.snapshots import load_snapshot
from pairsift.store.recompute import recompute_derived_values
from support.data import make_pair, make_pairs, make_table, read_export
from support.trajectories import make_bad_trajectory, make_good_trajectory
from support.unpaired import make_scored_pool_row, write_pool


def add_metadata(text, **others):
    metadata = json.loads(text)
    return json.dumps(metadata | {"others": metadata["others"] | others})


@pytest.fixture
def dataset(import_dataset, tmp_path):
    pairs = make_pairs(3)
    for index, pair in enumerate(pairs):
        pair["chosen_metadata"] = add_metadata(
            pair["chosen_metadata"], run_id=f"c{index}", usage={"cost": index / 10_000}
        )
    pairs[0]["rejected_metadata"] = add_metadata(pairs[0]["rejected_metadata"], usage={"cost": 5}, frames=[1])
    columns = {
        "Level": pa.array(["Hard", "<b>easy</b>", None]),
        "judge": pa.array([{"agrees": True}, {"agrees": False}, None]),
        "weight": pa.array([0.1, float("nan"), 2], pa.float32()),
        "embedding": pa.array([[1], [2], [3]]),
    }
    table = make_table(pairs)
    for name, values in columns.items():
        table = table.append_column(name, values)
    pq.write_table(table, tmp_path / "pairs.parquet")
    return import_dataset(tmp_path / "pairs.parquet")


@pytest.fixture
def find_rows(workspace, dataset):
    return lambda where="", sort="": load_snapshot(workspace, dataset).find_rows(where, sort).to_list()


def test_columns_and_metadata_are_typed_filter_fields(find_rows, run_cli):
    expected_rows = {
        "field.level:hard": [0],
        "field.level:*easy*": [1],
        "-has:field.level": [2],
        "field.judge.agrees:false": [1],
        "-field.judge.agrees:true": [1, 2],
        "field.weight:0.1": [0],
        "chosen_field.usage.cost:0": [0],
        "rejected_field.usage.cost>1": [0],
        "Field.Usage.Cost > 0.00015": [0, 2],
        '"field.level"': [],
    }
    assert {where: find_rows(where) for where in expected_rows} == expected_rows
    assert find_rows(sort="-field.weight") == [2, 0, 1]
    pair = run_cli("list", "--json").json[0]
    assert pair["fields"] == {"judge.agrees": True, "level": "Hard", "weight": 0.1}
    assert pair["rejected"]["fields"] == {"run_id": None, "usage.cost": 5}
    assert "field.level" in run_cli("list", "--where", "field.level:hard").out.splitlines()[0]
    errors = {
        "field.levl:hard": "Did you mean field.level?",
        "field.level:hadr": "level:Hard?",
        "-field.level": "needs a value",
    }
    for where, message in errors.items():
        assert message in run_cli("list", f"--where={where}").error_line


def test_migration_recomputes_source_fields(workspace, find_rows):
    with workspace.open_write_session() as session:
        session.connection().exec_driver_sql("DELETE FROM field")
        recompute_derived_values(session.connection())
    assert find_rows("field.level:hard rejected_field.usage.cost:5") == [0]


def test_imported_fields_are_merged_and_outlive_the_dataset(
    workspace, dataset, find_rows, import_dataset, run_cli, tmp_path
):
    (path := tmp_path / "fields.csv").write_text("run_id,score\nc0,1\nc1,2\nc1,2\nother,3\n")
    result = run_cli("fields", "import", path, "--json").json
    assert (result["matched"], result["unmatched"]) == (2, ["other"])
    assert find_rows("field.score>0") == [0, 1]
    for frame, message in [
        ({"run_id": ["c0", "c0"], "score": [1, 2]}, "two values of score"),
        ({"run_id": ["c0"], "new": [1], "score": ["high"]}, "has type number"),
        ({"pair_id": ["c0"], "score": [1]}, "No pair_id of the table"),
    ]:
        with pytest.raises(UserError, match=message):
            add_fields(workspace, dataset, pl.DataFrame(frame))
    result = add_fields(workspace, dataset, pl.DataFrame({"run_id": ["c0", "c2"], "score": [None, 0.5]}))
    assert result.notices == ["Replaced 1 stored value of score."]
    assert find_rows("has:field.score", "field.score") == [2, 1]
    (notice,) = add_fields(workspace, dataset, pl.DataFrame({"run_id": ["c0"], "return": [1]})).notices
    assert "return does not change" in notice and run_cli("fields", "remove", "return").status == 0
    assert run_cli("remove", "--dataset", "set").status == 0
    import_dataset(make_pairs(2)[::-1], "again")
    assert [pair["chosen"]["fields"] for pair in run_cli("list", "--json").json] == [{"score": 2}, {"score": None}]
    assert run_cli("fields", "remove", "Score").status == 0
    assert workspace.fetch_rows("SELECT name FROM field") == []


def test_fields_of_a_pool_reach_its_pairing(workspace, import_dataset, run_cli, client, tmp_path):
    path = write_pool(tmp_path / "pool.parquet", [make_scored_pool_row(100, 1.0), make_scored_pool_row(800, 0.0)])
    pq.write_table(pq.read_table(path).append_column("seed", pa.array([7, 8])), path)
    pool = import_dataset(path, "pool")
    (run,) = run_cli("runs", "--where", "field.seed>7", "--json").json
    add_fields(workspace, pool, pl.DataFrame({"run_id": [run["identity"]], "flaky": [True]}))
    assert "field.flaky:true" in client.get("/datasets/pool/runs?sort=field.seed").text
    assert client.get("/api/datasets/pool/facets").json()["facets"]["field.seed"][0]["term"] == "field.seed:7"
    assert run_cli("pair", "paired", "--dataset", "pool").status == 0
    assert run_cli("remove", "--dataset", "pool").status == 0
    (pair,) = run_cli("list", "--json").json
    assert [pair[side]["fields"] for side in ("chosen", "rejected")] == [
        {"flaky": None, "seed": 7},
        {"flaky": True, "seed": 8},
    ]


def test_duplicates_with_own_ids_have_separate_values(workspace, import_dataset, run_cli, tmp_path):
    rows = [make_scored_pool_row(x, score) for x, score in [(100, 1.0), (100, 1.0), (800, 0.0)]]
    for index, row in enumerate(rows):
        row["metadata"] = add_metadata(row["metadata"], run_id=index)
    import_dataset(write_pool(tmp_path / "pool.parquet", rows), "pool")
    assert run_cli("pair", "paired").status == 0
    add_fields(workspace, None, pl.DataFrame({"run_id": [0, 1, 2], "cost": [5, 6, 7]}))
    runs = run_cli("runs", "--dataset", "pool", "--json").json
    assert [run["fields"]["cost"] for run in runs] == [5, 6, 7]
    chosen = run_cli("list", "--dataset", "paired", "--json").json[0]["chosen"]["fields"]
    assert chosen["cost"] == 5 + chosen["run_id"]
    add_fields(workspace, None, pl.DataFrame({"run_id": [runs[0]["identity"]], "cost": [1]}))
    assert [run["fields"]["cost"] for run in run_cli("runs", "--dataset", "pool", "--json").json] == [1, 1, 7]


def test_recipe_uses_the_fields_of_a_replacement_and_rejects_a_missing_field(
    workspace, import_dataset, run_cli, tmp_path
):
    dataset = import_dataset([make_pair(make_good_trajectory(index), make_bad_trajectory(index)) for index in range(2)])
    (recipe := tmp_path / "recipe.toml").write_text('where = "chosen_field.score>1"')
    assert "no chosen_field.score" in run_cli("export", tmp_path / "out", "--recipe", recipe).error_line
    identities = load_snapshot(workspace, dataset).pairs["chosen_identity"]
    add_fields(workspace, dataset, pl.DataFrame({"run_id": identities, "score": [1, 2]}))
    run_cli("flag", "--row", 0)
    run_cli("repair", "--row", 0)
    assert run_cli("export", tmp_path / "out", "--recipe", recipe).status == 0
    assert len(read_export(tmp_path / "out")) == 2


@pytest.mark.parametrize(
    "values",
    [
        [index * 0.1 - 1 for index in range(11)],
        [index * 1e-7 for index in range(11)],
        [index**5 for index in range(11)],
        [1e-5, 0.5] * 5 + [2.0],
        ["a b", "A B", "c*"] * 3 + ["c", "d"],
    ],
)
def test_each_bar_filter_matches_exactly_its_count(workspace, import_dataset, values):
    dataset = import_dataset(make_pairs(12))
    identities = load_snapshot(workspace, dataset).pairs["identity"]
    add_fields(workspace, dataset, pl.DataFrame({"pair_id": identities, "x": [*values, None]}))
    snapshot = load_snapshot(workspace, dataset)
    bars = count_distribution(snapshot.pairs["field.x"])
    assert [bar.pairs for bar in bars] == [snapshot.compute_mask(bar.term).sum() for bar in bars]
    assert sum(bar.pairs for bar in bars) == 12


def test_completion_lists_fields_and_values(dataset, client):
    def complete_filter(typed):
        response = client.get("/api/datasets/set/completions", params={"typed": typed})
        return [option["text"] for option in response.json()["options"]]

    assert complete_filter("-field.lev") == ["field.level:"]
    assert complete_filter("field.level:h") == ["Hard"]


def test_page_imports_charts_pins_and_removes_a_field(dataset, page):
    page.goto("/datasets/set/fields")
    table = {"name": "fields.csv", "mimeType": "text/csv", "buffer": b"run_id;score\nc0;0,5\nc1;1,5\nother;1"}
    page.set_input_files("#field-table", table)
    expect(page.locator("#import-result")).to_contain_text("Skipped 1 unmatched id")
    page.check("[data-pin=score]")
    page.click("a[title='chosen_field.score:1.5']")
    expect(page.locator("#total")).to_contain_text("1 pair")
    page.goto("/datasets/set/pairs?sort=field.level")
    expect(page.locator("tr[data-row='1'] .field-value div")).to_have_text(["<b>easy</b>", "1.5", "–"])
    page.goto("/datasets/set/fields")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("[data-pin=score]")).to_have_count(0)
