"""Exports of a dataset of unpaired runs, for SFT and KTO."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pairsift.formats.arrow.schema import POOL_SCHEMA
from support.data import make_pairs, read_export
from support.unpaired import make_scored_pool_row


@pytest.fixture
def pool(tmp_path, import_dataset):
    """Rows: a success, a failure, unscored, tagged, a duplicate of row 0, malformed, and a success of another task."""
    rows = [make_scored_pool_row(x, score) for x, score in ((100, 1.0), (200, 0.0), (300, 1.0))]
    rows[2]["metadata"] = rows[2]["metadata"].replace('"episode_return": 1.0, ', "")
    rows += [make_scored_pool_row(400, 1.0, tags="incomplete"), rows[0], make_scored_pool_row(500, 1.0)]
    rows[5]["steps"][0]["status"] = "unknown"
    rows.append(make_scored_pool_row(600, 1.0, model="student", task="mail.Send"))
    table = pa.Table.from_pylist(rows, POOL_SCHEMA).append_column("success", pa.array([row != 1 for row in range(7)]))
    pq.write_table(table, tmp_path / "pool.parquet")
    import_dataset(tmp_path / "pool.parquet")
    return table.to_pylist()


@pytest.fixture
def export_rows(run_cli, tmp_path):
    """Export to `out`, and return the cause of each excluded row. Asserts that the preview is exact."""

    def export_rows(*options):
        arguments = "export", tmp_path / "out", "--json", *options
        preview, result = run_cli(*arguments, "--dry-run").json, run_cli(*arguments).json
        assert preview.items() <= result.items()
        assert len(json.loads((tmp_path / "out" / "pairs.json").read_text())) == sum(preview["records"].values())
        entries = json.loads((tmp_path / "out" / "left_out.json").read_text())
        return {entry["source_row"]: entry["cause"] for entry in entries}

    return export_rows


def test_runs_format_keeps_extra_columns_as_fields(pool, export_rows, run_cli, tmp_path):
    export_rows("--format", "runs")
    assert json.loads((tmp_path / "out/runs.jsonl").read_text().splitlines()[0])["fields"] == {"success": True}
    run_cli("import", tmp_path / "out", "--name", "again")
    (run,) = run_cli("runs", "--dataset", "again", "--where", "field.success:false", "--json").json
    assert run["identity"] == run_cli("runs", "--dataset", "set", "--json").json[1]["identity"]


def test_defaults_of_each_format(pool, export_rows, run_cli, tmp_path):
    causes = {2: "unscored", 3: "tagged", 4: "duplicate", 5: "malformed"}
    assert export_rows() == {1: "failure"} | causes
    assert read_export(tmp_path / "out") == [pool[0], pool[6]]
    assert export_rows("--all") == {}
    assert read_export(tmp_path / "out") == pool
    assert export_rows("--format", "trl-kto") == causes
    assert sorted(record["label"] for record in read_export(tmp_path / "out")) == [False] + [True] * 4
    assert export_rows("--format", "trl-kto", "--all") == {2: "unscored", 5: "malformed"}
    assert export_rows("--format", "runs") == {5: "malformed"}
    assert "Pair them first" in run_cli("export", tmp_path / "out", "--format", "trl-dpo").error_line


def test_decisions_apply(pool, export_rows, run_cli, tmp_path):
    for command in (("flag", "--row", 0), ("approve", "--row", 3), ("flag", "--row", 1)):
        assert run_cli(*command).status == 0
    causes = {0: "flagged", 2: "unscored", 4: "flagged", 5: "malformed"}
    assert export_rows("--format", "trl-kto") == causes
    assert run_cli("flag", "--row", 1, "--side", "rejected").status == 0
    assert export_rows("--format", "trl-kto") == {1: "flagged"} | causes
    assert run_cli("correct", "--row", 2, "--return", 1).status == 0
    assert 2 not in export_rows()
    corrected = read_export(tmp_path / "out")[0]
    assert (json.loads(corrected["metadata"])["others"]["episode_return"], corrected["success"]) == (1, None)
    assert export_rows("--all") == {}
    assert read_export(tmp_path / "out") == pool


def test_filter_recipe_and_validation_split(pool, export_rows, run_cli, tmp_path):
    assert export_rows("--where", "app:mail")[0] == "filter"
    recipe = tmp_path / "recipe.toml"
    recipe.write_text('chosen_models = ["teacher"]\nmax_per_task = 1')
    assert (
        export_rows("--recipe", recipe, "--format", "trl-kto").items()
        >= {1: "max_per_task", 6: "chosen_models"}.items()
    )
    recipe.write_text("cut_loops = 2")
    assert "cut_loops" in run_cli("export", tmp_path / "out", "--recipe", recipe).error_line
    export_rows("--format", "runs", "--validation", 0.2)
    imports = run_cli("import", tmp_path / "out", "--name", "again", "--json").json
    assert sorted(dataset["runs"] for dataset in imports) == [1, 5]


def test_pairs_with_tokens_export_each_distinct_run(import_dataset, export_rows, run_cli, tmp_path):
    import_dataset(make_pairs(2))
    assert export_rows("--format", "runs") == {}
    entries = json.loads((tmp_path / "out" / "pairs.json").read_text())
    assert run_cli("import", tmp_path / "out", "--name", "again").status == 0
    runs = run_cli("runs", "--dataset", "again", "--json").json
    assert [run["return"] for run in runs] == [1, 0, 1, 0]
    assert [run["identity"] for run in runs] == [entry[entry["side"]]["identity"] for entry in entries]
