import json
from tempfile import mkdtemp

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pairsift.core.exports.validation_split import select_validation_groups
from support import data
from support.data import DONE, make_pair, make_png, make_tap, make_trajectory

A, B, C = make_tap(100, 100), make_tap(200, 200), make_tap(800, 800)


@pytest.fixture
def export_and_load(run_cli, tmp_path):
    def export(*options):
        output_directory = tmp_path / "out"
        summary = run_cli("export", output_directory, *options, "--json").json
        assert run_cli("export", output_directory, *options, "--dry-run", "--json").json.items() <= summary.items()
        loaded = datasets.load_dataset(str(output_directory), cache_dir=mkdtemp(dir=tmp_path))
        manifest, excluded = (
            json.loads((output_directory / name).read_text()) for name in ("pairs.json", "left_out.json")
        )
        assert len(manifest) == sum(map(len, loaded.values()))
        return summary, loaded, manifest, {entry["source_row"]: entry["cause"] for entry in excluded}

    return export


def create_diverging_rows():
    reworded_row = make_pair(task="a.Worded")
    reworded_row["steps"][4]["prompt"] = reworded_row["steps"][4]["prompt"].replace("1 steps", "one step")
    return [
        make_pair(task="a.Strict"),
        reworded_row,
        make_pair(rejected=make_trajectory(A, C, score=0, screenshots=[make_png(0), make_png(2)]), task="a.Screens"),
        make_pair(make_trajectory(A, B, DONE), make_trajectory(A, B, score=0), task="a.Stops"),
        make_pair(rejected=make_trajectory(A, C, C, score=0), task="a.Strict"),
    ]


def test_strict_context_requires_equal_prompts_and_screenshots(import_dataset, export_and_load):
    rows = create_diverging_rows()
    import_dataset(rows)
    summary, loaded, manifest, excluded = export_and_load("--format", "trl-dpo")
    assert summary["step_pairs"] == {"strict": 1, "chosen": 2, "of": 5}
    assert excluded == {1: "contexts_differ", 2: "screens_differ", 3: "no_fork", 4: "repeated"}
    (record,), steps = loaded["train"], rows[0]["steps"]
    assert (record["prompt"], record["chosen"]) == (steps[1]["prompt"], steps[1]["response"])
    assert (record["rejected"], manifest[0]["step"]) == (steps[4]["response"], 1)
    assert [image.size for image in record["images"]] == [(90, 200)]


def test_chosen_context_accepts_different_history_text(import_dataset, export_and_load, client):
    rows = create_diverging_rows()
    import_dataset(rows)
    _, loaded, manifest, _ = export_and_load("--format", "trl-dpo", "--context", "chosen")
    assert [entry["source_row"] for entry in manifest] == [0, 1]
    assert loaded["train"][1]["prompt"] == rows[1]["steps"][1]["prompt"]
    preview = client.post("/api/datasets/set/exports/preview", json={"format": "trl-dpo"}).json()
    assert preview["step_pairs"] == {"strict": 1, "chosen": 2, "of": 5}


def test_empty_step_pair_export_reports_count_for_other_context(import_dataset, run_cli, tmp_path):
    import_dataset(create_diverging_rows()[1:2])
    assert "1 with the chosen side's" in run_cli("export", tmp_path / "out", "--format", "trl-dpo").error_line
    assert not (tmp_path / "out").exists()


def test_text_only_record_has_no_images_and_ends_with_end_token(import_dataset, export_and_load):
    import_dataset([make_pair(make_trajectory(A, size=None), make_trajectory(B, size=None, score=0))])
    (record,) = export_and_load("--format", "trl-dpo")[1]["train"]
    assert "images" not in record and record["chosen"] == f"{A}<|im_end|>"


def test_kto_labels_each_step_of_each_distinct_trajectory(import_dataset, export_and_load):
    import_dataset(
        [make_pair(), make_pair(rejected=make_trajectory(C, score=0)), make_pair(task="x.Bad") | {"margin": 9.0}]
    )
    _, loaded, manifest, excluded = export_and_load("--format", "trl-kto", "--all")
    records = {
        (entry["source_row"], entry["side"], entry["step"]): record
        for entry, record in zip(manifest, loaded["train"], strict=True)
    }
    assert [records[key]["label"] for key in sorted(records)] == [True] * 3 + [False] * 2
    assert [key for key in records if records[key]["shared"]] == [(0, "chosen", 0)] and excluded == {2: "malformed"}
    assert records[1, "rejected", 0]["completion"] == f"{C}<|im_end|>\n"


def test_pool_contains_each_chosen_trajectory_once(import_dataset, export_and_load):
    rows = [make_pair(), make_pair(rejected=make_trajectory(C, score=0)), make_pair(make_trajectory(B, DONE))]
    import_dataset(rows)
    _, loaded, _, excluded = export_and_load("--format", "pool")
    assert excluded == {1: "repeated"}
    assert loaded["train"].to_list() == [
        {
            "processed_images": source_row["processed_images"][:n],
            "steps": source_row["steps"][:n],
            "metadata": source_row["chosen_metadata"],
        }
        for source_row, n in ((rows[0], 3), (rows[2], 2))
    ]


def test_sharegpt_writes_messages_image_files_and_dataset_info(import_dataset, export_and_load, tmp_path):
    import_dataset([make_pair(), make_pair(make_trajectory(data.make_tool_call("type", text="<video>")), task="b.Tag")])
    _, loaded, _, excluded = export_and_load("--format", "sharegpt")
    (record,), output_directory = loaded["train"], tmp_path / "out"
    assert excluded == {1: "not_sharegpt"} and record["system"] == "Operate the device."
    assert [(turn["from"], turn["value"].count("<image>")) for turn in record["conversations"]] == [("human", 1)]
    assert (record["chosen"], record["rejected"]) == ({"from": "gpt", "value": B}, {"from": "gpt", "value": C})
    assert [(output_directory / path).read_bytes() for path in record["images"]] == [make_png(1)]
    entry = json.loads((output_directory / "dataset_info.json").read_text())["pairsift_train"]
    assert (
        entry["ranking"]
        and (output_directory / entry["file_name"]).exists()
        and set(entry["columns"].values()) <= set(record)
    )


def test_loop_truncation_is_exported_and_listed_in_manifest(import_dataset, export_and_load, tmp_path):
    import_dataset([make_pair(rejected=make_trajectory(A, *[C] * 8, score=0))])
    (tmp_path / "recipe.toml").write_text("cut_loops = 3")
    _, loaded, manifest, _ = export_and_load("--recipe", tmp_path / "recipe.toml")
    assert len(loaded["train"][0]["steps"]) == 3 + 4 and manifest[0]["rejected"]["steps"] == 4
    assert [change["change"] for change in manifest[0]["changes"]] == ["cut_loop"]


def test_tasks_derived_from_an_evaluation_task_are_in_the_same_split(import_dataset, export_and_load):
    import_dataset(
        [make_pair(task=f"perturb_osworld_calc_{origin:08x}_{n:08x}") for n in range(3) for origin in range(8)]
    )
    validation_sets = []
    for seed in (0, 1):
        _, loaded, manifest, _ = export_and_load("--validation", 0.25, "--seed", seed)
        train, validation = ({task[:-9] for task in loaded[split]["task_id"]} for split in ("train", "validation"))
        assert (len(train), len(validation), len(loaded["validation"])) == (6, 2, 6)
        assert [entry["split"] for entry in manifest] == ["train"] * 18 + ["validation"] * 6
        validation_sets.append(validation)
    assert validation_sets[0] != validation_sets[1]


def test_validation_split_rejects_a_single_task(import_dataset, run_cli, tmp_path):
    import_dataset([make_pair(), make_pair(make_trajectory(B, DONE))])
    assert "at least two" in run_cli("export", tmp_path / "out", "--validation", 0.5).error_line


@given(st.lists(st.sampled_from("abcdefg"), max_size=40), st.floats(0.001, 0.999), st.integers(0, 99))
def test_neither_split_is_empty_and_order_does_not_matter(more, share, seed):
    group_ids = ["a", "b", *more]
    validation_groups = select_validation_groups(group_ids, share, seed)
    assert set() < validation_groups < set(group_ids) and validation_groups == select_validation_groups(
        reversed(group_ids), share, seed
    )


@pytest.mark.parametrize("others", [{}, {"task_id": "another"}])
def test_pool_preserves_trajectory_identity(import_dataset, export_and_load, run_cli, tmp_path, others):
    import_dataset([make_pair() | {"chosen_metadata": json.dumps({"others": others})}])
    (entry,) = export_and_load("--format", "pool")[2]
    import_dataset(tmp_path / "out", "again")
    (trajectory,) = run_cli("runs", "--dataset", "again", "--json").json
    assert (trajectory["task_id"], trajectory["identity"]) == ("clock.Open", entry["chosen"]["identity"])


def create_diverging_row(chosen_response, rejected_response, next_position, screenshot_index=0):
    screenshots = [make_png(screenshot_index), make_png(1)]
    return make_pair(
        make_trajectory(chosen_response, make_tap(next_position, 1), screenshots=screenshots),
        make_trajectory(rejected_response, make_tap(next_position, 2), score=0, screenshots=screenshots),
    )


@pytest.mark.parametrize("format_", ["trl-dpo", "sharegpt"])
def test_reversed_step_pairs_are_excluded_without_keep_verdict(import_dataset, export_and_load, run_cli, format_):
    import_dataset(
        [
            create_diverging_row(A, C, 1),
            create_diverging_row(A, B, 2),
            create_diverging_row(C, A, 3),
            create_diverging_row(C, A, 4, screenshot_index=2),
        ]
    )
    assert export_and_load("--format", format_)[3] == {0: "step_reversed", 2: "step_reversed"}
    assert export_and_load("--format", format_, "--where", "-row:2")[3] == {2: "filter"}
    run_cli("keep", "--row", 2)
    assert export_and_load("--format", format_)[3] == {0: "step_reversed"}


def test_equal_responses_with_different_screenshots_are_not_duplicates(import_dataset, export_and_load):
    import_dataset(
        [
            create_diverging_row(A, C, 1),
            create_diverging_row(A, C, 2, screenshot_index=2),
            create_diverging_row(A, C, 3),
        ]
    )
    assert export_and_load("--format", "trl-dpo")[3] == {2: "repeated"}
