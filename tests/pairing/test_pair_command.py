"""`pairsift pair` and `pairsift runs`, from the import of a pool to the export of its pairs."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import data
from support.unpaired import make_pool_row, make_scored_pool_row, write_pool

LOOP = [data.make_tap(5, 5)] * 3


@pytest.fixture
def import_pool(import_dataset, tmp_path):
    return lambda rows, name="pool": import_dataset(write_pool(tmp_path / f"{name}.parquet", rows), name)


@pytest.fixture
def pair_and_export(run_cli, tmp_path):
    """Pair into a new dataset and return all of its exported rows."""
    names = iter("abcdefgh")

    def pair_and_export(*options):
        name = next(names)
        assert (
            run_cli("pair", name, *(options if "--dataset" in options else ("--dataset", "pool", *options))).status == 0
        )
        assert run_cli("export", tmp_path / name, "--dataset", name, "--all").status == 0
        return data.read_export(tmp_path / name)

    return pair_and_export


def parse_tags(metadata):
    return json.loads(metadata)["others"].get("exclude_reason")


def test_two_pool_rows_form_one_pair_row(run_cli, import_pool, pair_and_export, tmp_path):
    chosen = data.make_trajectory(data.make_tap(1, 1), data.DONE, screenshots=[data.make_png(n) for n in range(3)])
    rejected = data.make_trajectory(data.make_tap(9, 9), model="student", score=0.0)
    import_pool([make_pool_row(rejected), make_pool_row(chosen)])
    assert pair_and_export() == [data.make_pair(chosen, rejected)]
    assert run_cli("verify", tmp_path / "a", "--json").json["ok"]
    assert '"dataset": "pool"' in json.dumps(json.loads((tmp_path / "a/pairs.json").read_text()))


def test_gates_add_tags_preserve_source_tags_and_can_be_waived(run_cli, import_pool, pair_and_export):
    failure = data.make_trajectory(*LOOP, model="student", score=0.0, tags="env_fault")
    import_pool(
        [make_scored_pool_row(1, 1.0), make_pool_row(data.make_trajectory(*LOOP, data.DONE)), make_pool_row(failure)]
    )
    preview = run_cli("pair", "x", "--preview", "--json").json
    assert [(gate["tag"], gate["runs"], gate["successes"]) for gate in preview["gates"]] == [
        ("footgun:loop", 2, 1),
        ("env_fault", 1, 0),
    ]
    assert len(run_cli("datasets", "--json").json) == 1
    (row,) = pair_and_export()
    assert (parse_tags(row["chosen_metadata"]), parse_tags(row["rejected_metadata"])) == (
        None,
        "footgun:loop,env_fault",
    )
    assert len(row["steps"]) == 2 + len(LOOP)
    waived = pair_and_export("--ignore-gate", "footgun:loop")
    assert [parse_tags(row["chosen_metadata"]) for row in waived] == [None, None]
    assert {parse_tags(row["rejected_metadata"]) for row in waived} == {"footgun:loop,env_fault"}
    assert "no gate or tag loop" in run_cli("pair", "x", "--dataset", "pool", "--ignore-gate", "loop").error_line


def test_the_no_submit_gate_is_opt_in(client, import_pool, pair_and_export):
    def create_desktop_row(x, score, *end):
        row = make_pool_row(
            data.make_trajectory(
                data.make_tool_call("left_click", tool="computer_use", coordinate=[x, 1]), *end, score=score
            )
        )
        return row | {"metadata": row["metadata"].replace("mobile", "desktop")}

    import_pool([create_desktop_row(1, 1.0), create_desktop_row(2, 1.0, "All done."), create_desktop_row(3, 0.0)])
    assert len(pair_and_export()) == 2
    (row,) = pair_and_export("--require-submit")
    assert (row["n_chosen_steps"], parse_tags(row["rejected_metadata"])) == (2, "footgun:no_submit")
    bodies = [{"datasets": ["pool"], "require_submit": require_submit} for require_submit in (True, False, True)]
    assert [client.post("/api/pairings/preview", json=body).json()["pairs"] for body in bodies] == [1, 2, 1]


def test_trajectories_with_equal_calls_are_deduplicated_with_their_decisions(run_cli, import_pool, pair_and_export):
    reworded = make_pool_row(data.make_trajectory(data.make_tap(1, 100, "In other words."), data.DONE))
    import_pool(
        [
            make_scored_pool_row(1, 1.0),
            reworded,
            make_scored_pool_row(2, 1.0),
            make_scored_pool_row(3, 0.0),
            make_scored_pool_row(4, 0.0),
        ]
    )
    assert len(pair_and_export("--per-task", 9)) == 4
    records = run_cli("runs", "--dataset", "pool", "--json").json
    assert run_cli("flag", "--dataset", "pool", "--run", records[1]["identity"]).status == 0
    assert len(pair_and_export()) == 2
    assert run_cli("veto", "--dataset", "b", "--row", 0).status == 0
    (row,) = pair_and_export()
    assert "[2, 100]" in row["steps"][0]["response"]


def test_a_corrected_return_is_written_to_columns_and_metadata(run_cli, import_pool, pair_and_export):
    import_pool([make_scored_pool_row(1, 1.0), make_scored_pool_row(2, 1.0)])
    assert "every run has the same return" in run_cli("pair", "x").error_line
    identity = run_cli("runs", "--json").json[1]["identity"]
    assert run_cli("correct", "--run", identity, "--return", 0.25).status == 0
    (row,) = pair_and_export()
    assert (row["neg_return"], row["margin"]) == (0.25, 0.75)
    assert (
        json.loads(row["rejected_metadata"])["others"].items()
        >= {"episode_return": 0.25, "original_return": 1.0}.items()
    )


def test_datasets_of_either_kind_merge(run_cli, import_dataset, pair_and_export, tmp_path):
    import_dataset([data.make_pair()], "old")
    student = make_scored_pool_row(7, 0.0, "Org/newer")
    student["steps"] = [step | {"logp": -1.0} for step in student["steps"]]
    pq.write_table(pa.Table.from_pylist([student]), tmp_path / "new.parquet")
    import_dataset(tmp_path / "new.parquet", "new")
    both = "--dataset", "old", "--dataset", "new"
    assert len(pair_and_export(*both)) == 2
    (row,) = pair_and_export(*both, "--rejected-model", "newer", "--chosen-model", "teacher")
    assert [step["logp"] for step in row["steps"]] == [None] * 3 + [-1.0] * 2
    assert "No run is by the model gpt" in run_cli("pair", "x", *both, "--rejected-model", "gpt").error_line


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("prompt", lambda text: text.replace("Operate", "Use"), "different system prompts"),
        ("response_tokens", lambda ids: [id + 7 for id in ids], "different tokenizers"),
    ],
)
def test_pair_rejects_incompatible_datasets(run_cli, import_pool, name, change, cause):
    import_pool([make_scored_pool_row(1, 1.0)], "one")
    other = make_scored_pool_row(2, 0.0)
    import_pool([other | {"steps": [step | {name: change(step[name])} for step in other["steps"]]}], "two")
    assert cause in run_cli("pair", "x", "--dataset", "one", "--dataset", "two").error_line


def test_replace_option_replaces_only_a_paired_dataset(run_cli, import_pool):
    import_pool([make_scored_pool_row(1, 1.0), make_scored_pool_row(2, 0.6), make_scored_pool_row(3, 0.0)])
    assert "already a dataset pool" in run_cli("pair", "pool", "--replace").error_line
    assert "Made new: 2 pairs over 1 task." in run_cli("pair", "new").out
    assert "--replace" in run_cli("pair", "new", "--dataset", "pool").error_line
    assert run_cli("pair", "new", "--dataset", "pool", "--margin", 0, "--replace").status == 0
    run_cli("remove", "--dataset", "pool")
    assert [round(pair["margin"], 1) for pair in run_cli("list", "--json").json] == [1.0, 0.6, 0.4]


def test_malformed_pool_rows_are_stored_but_not_paired(run_cli, import_pool, tmp_path):
    broken, unscored = make_scored_pool_row(3, 0.0) | {"processed_images": []}, make_scored_pool_row(4, 0.0)
    unscored["metadata"] = unscored["metadata"].replace("episode_return", "other")
    import_pool([make_scored_pool_row(1, 1.0), make_scored_pool_row(2, 0.0), broken, unscored, {"metadata": "{}"}])
    assert json.loads(run_cli("verify", tmp_path / "pool.parquet", "--json").out)["malformed"] == 2
    assert [record["row"] for record in run_cli("runs", "--where", "is:malformed", "--json").json] == [2, 4]
    summary = run_cli("pair", "x", "--preview", "--json").json
    assert (summary["pairs"], summary["malformed_runs"], summary["unusable_runs"]) == (1, 2, 1)


def test_trajectories_are_filtered_and_sorted_and_pair_commands_reject_a_pool(run_cli, import_pool):
    import_pool(
        [
            make_scored_pool_row(1, 0.2),
            make_scored_pool_row(2, 0.0, "student", instruction="找到 Li"),
            make_pool_row(data.make_trajectory(*LOOP), "mail.Send"),
        ]
    )

    def list_rows(where, *options):
        return [record["row"] for record in run_cli("runs", "--where", where, *options, "--json").json]

    assert list_rows("return>0 -tag:footgun:loop") == [0]
    assert list_rows("找到") == list_rows("model:student") == [1]
    assert list_rows("app:mail OR finished", "--sort", "-return") == [2, 0, 1]
    assert "Did you mean model:student?" in run_cli("runs", "--where=-model:studnet").error_line
    assert "Did you mean ending:success?" in run_cli("runs", "--where=-ending:sucess").error_line
    assert "-app:clock2 excludes nothing: no run has it." in run_cli("runs", "--where=-app:clock2").err
    assert "no field margin" in run_cli("runs", "--where", "margin>0").error_line
    for command in (["list"], ["veto", "--row", 0]):
        assert "unpaired runs" in run_cli(*command).error_line


def test_preview_reflects_decisions_rules_and_a_replaced_dataset(client, run_cli, import_pool):
    def count_pairs(**body):
        return client.post("/api/pairings/preview", json={"datasets": ["pool"], **body}).json()["pairs"]

    import_pool([make_scored_pool_row(1, 1.0), make_scored_pool_row(2, 1.0), make_scored_pool_row(3, 0.0)])
    assert (count_pairs(), count_pairs(margin=1), count_pairs(per_task=1)) == (2, 0, 1)
    assert run_cli("pair", "made").status == run_cli("veto", "--dataset", "made", "--row", 0).status == 0
    assert count_pairs() == 1
    assert run_cli("undo").status == 0
    assert count_pairs() == 2
    assert run_cli("remove", "--dataset", "pool").status == 0
    import_pool([make_scored_pool_row(1, 1.0), *(make_scored_pool_row(x, 0.0) for x in (3, 4, 5))])
    assert (count_pairs(), count_pairs(datasets=["made"]), count_pairs(datasets=["pool", "made"], per_task=9)) == (
        3,
        2,
        6,
    )
