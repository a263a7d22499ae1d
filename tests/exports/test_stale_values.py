"""After a repair, a corrected return or a loop truncation, each value is correct for the new row, or null."""

import json

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import data
from support.data import DONE, make_pair, make_png, make_tap, make_trajectory, read_export

LOOP = [make_tap(800, 800)] * 8
# For each extra column, the changes that invalidate it. Row 0 is changed, on the chosen side only by the repair.
EXPECTED_INVALIDATIONS = {
    "chosen_logp": {"repair"},
    "refChosenLogps": {"repair"},
    "chosen_embedding": {"repair"},
    "chosen_image": {"repair"},
    "rejected_logp": {"cut"},
    "n_rejected_steps": {"cut"},
    "rejected_model": set(),
    "rejected_success": {"correct"},
    "neg_reward": {"correct", "cut"},
    "logp_margin": {"repair", "cut"},
    "judge_score": {"repair", "correct", "cut"},
    "comment": {"repair", "cut"},
    "teacher": {"repair"},
    "chosen_goal_progress": {"repair"},
    "goal_score": {"repair", "correct", "cut"},
    "goal_reached": {"repair", "correct", "cut"},
    "max_step_reached": {"repair", "cut"},
    "instruction_following": {"repair", "cut"},
    "goal_distance": {"repair", "cut"},
    "human_steps": {"repair", "cut"},
    "rejected_result": {"correct", "cut"},
    "rejected_status": {"correct", "cut"},
    "difficulty_score": set(),
    "step_limit": set(),
    "region": set(),
    "difficulty": set(),
    "max_steps": set(),
    "__index_level_0__": set(),
}


def create_row(chosen_index, rejected_index, task="clock.Open"):
    chosen = make_trajectory(make_tap(100 * chosen_index, 100), DONE)
    pair = make_pair(chosen, make_trajectory(make_tap(100 * rejected_index, 900), *LOOP, score=0.25), task)
    for side, step_count in (("chosen", 2), ("rejected", 9)):
        metadata = json.loads(pair[f"{side}_metadata"])
        metadata["others"] |= {"num_steps": step_count, "max_steps": 30, "success": side == "chosen"}
        pair[f"{side}_metadata"] = json.dumps(metadata)
    for index, step in enumerate(pair["steps"]):
        step |= {"logp": -float(chosen_index if index < 2 else 10 + index), "is_last": index in (1, 10)}
    pair["steps"][-1]["reward"] = 0.25
    number = 10.0 * chosen_index + rejected_index
    return (
        pair
        | dict.fromkeys(EXPECTED_INVALIDATIONS, number)
        | dict.fromkeys(("difficulty_score", "step_limit", "difficulty", "max_steps"), float(len(task) + ord(task[0])))
        | {"comment": f"text {number}", "teacher": f"teacher {chosen_index}", "region": task}
        | {"chosen_image": {"bytes": make_png(chosen_index), "path": "a.png"}, "chosen_embedding": [number, number]}
        | {"statistics": {"chosen_tokens": 5, "rejected_tokens": 7}}
    )


@pytest.fixture
def source_rows(import_dataset, tmp_path):
    pairs = [create_row(1, 1), create_row(2, 2), create_row(2, 3), create_row(3, 4, "notes.Open")]
    table = pa.Table.from_pylist(pairs)
    embeddings = table["chosen_embedding"].cast(pa.list_(pa.float64(), 2))
    source_directory = tmp_path / "source"
    source_directory.mkdir()
    table = table.drop_columns("chosen_embedding").append_column("chosen_embedding", embeddings)
    pq.write_table(table, source_directory / "train.parquet")
    manifest = [
        {
            "task_id": pair["task_id"],
            "chosen": {"file": "chosen.parquet", "episode_return": 1.0},
            "rejected": {"file": "rejected.parquet", "episode_return": 0.25, "steps": 9},
        }
        for pair in pairs
    ]
    (source_directory / "pairs.json").write_text(json.dumps(manifest))
    import_dataset(source_directory)
    return pairs


@pytest.fixture
def export_changed(run_cli, source_rows, tmp_path):
    def export_changed(change, *options):
        commands = {
            "repair": [("flag", "--row", 0), ("repair", "--row", 0)],
            "correct": [("correct", "--row", 0, "--side", "rejected", "--return", 0.5)],
            "correct_chosen": [("correct", "--row", 0, "--side", "chosen", "--return", 0.75)],
            "cut": [],
        }
        for command in commands[change]:
            assert run_cli(*command).status == 0
        (tmp_path / "recipe.toml").write_text("cut_loops = 2" if change == "cut" else "")
        assert run_cli("export", tmp_path / "out", "--recipe", tmp_path / "recipe.toml", *options, "--json").json
        return read_export(tmp_path / "out"), json.loads((tmp_path / "out" / "pairs.json").read_text())

    return export_changed


def read_others(metadata_text):
    return json.loads(metadata_text)["others"]


@pytest.mark.parametrize("change", ["repair", "correct", "cut"])
def test_only_invalidated_columns_become_null(export_changed, source_rows, change, tmp_path):
    exported, _ = export_changed(change)
    expected = {
        name: None if change in changes else source_rows[0][name] for name, changes in EXPECTED_INVALIDATIONS.items()
    }
    assert {name: exported[0][name] for name in expected} == expected
    assert exported[0]["statistics"] == {
        "chosen_tokens": None if change == "repair" else 5,
        "rejected_tokens": None if change == "cut" else 7,
    }
    assert change == "cut" or exported[1:] == source_rows[1:]
    loaded = datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=str(tmp_path / "cache"))
    assert loaded[0]["chosen_embedding"] == expected["chosen_embedding"]


def test_a_repair_replaces_step_fields_and_clears_the_source_entry(export_changed, source_rows):
    (pair, *_), (entry, *_) = export_changed("repair")
    assert [step["logp"] for step in pair["steps"][:3]] == [-2.0, -2.0, -12.0]
    assert pair["rejected_metadata"] == source_rows[0]["rejected_metadata"]
    assert pair["chosen_metadata"] == source_rows[1]["chosen_metadata"]
    assert entry["source_entry"] == {
        "task_id": "clock.Open",
        "chosen": {"file": None, "episode_return": None},
        "rejected": {"file": "rejected.parquet", "episode_return": 0.25, "steps": 9},
    }


def test_correction_updates_metadata_terminal_reward_and_source_entry(export_changed, source_rows):
    (pair, *_), (entry, *_) = export_changed("correct")
    changed_values = {"episode_return": 0.5, "original_return": 0.25, "success": None}
    assert read_others(pair["rejected_metadata"]) == read_others(source_rows[0]["rejected_metadata"]) | changed_values
    assert pair["chosen_metadata"] == source_rows[0]["chosen_metadata"]
    assert pair["steps"][-1]["reward"] == 0.5
    assert entry["source_entry"]["rejected"] == {"file": "rejected.parquet", "episode_return": None, "steps": 9}


def test_a_truncation_clears_values_that_depend_on_removed_steps(export_changed):
    (pair, *_), (entry, *_) = export_changed("cut")
    assert [step["is_last"] for step in pair["steps"]] == [False, True, None, None, None]
    assert [step["logp"] for step in pair["steps"][2:]] == [-12.0, -13.0, -14.0]
    others = read_others(pair["rejected_metadata"])
    assert (others["num_steps"], others["max_steps"], others["shortened"]["steps"]) == (None, 30, 9)
    assert entry["source_entry"]["rejected"] == {"file": "rejected.parquet", "episode_return": 0.25, "steps": None}


def test_source_entry_retains_only_task_properties(import_dataset, run_cli, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    data.write_pairs(source / "train.parquet", [create_row(1, 1), create_row(2, 2)])
    values = {"task_id": "clock.Open", "difficulty_level": 3, "instruction_following": 0.5, "goal_reached": False}
    (source / "pairs.json").write_text(json.dumps([values] * 2))
    import_dataset(source)
    for command in ("flag", "--row", 0), ("repair", "--row", 0), ("export", tmp_path / "out"):
        assert run_cli(*command).status == 0
    entry, _ = json.loads((tmp_path / "out" / "pairs.json").read_text())
    assert entry["source_entry"] == values | {"instruction_following": None, "goal_reached": None}


def test_a_pool_has_the_corrected_return(export_changed):
    (record, *_), _ = export_changed("correct_chosen", "--format", "pool")
    assert read_others(record["metadata"])["episode_return"] == 0.75


def test_export_all_is_unchanged_by_decisions(export_changed, source_rows):
    assert export_changed("repair", "--all")[0] == source_rows


@pytest.mark.parametrize("format_name", ["pool", "trl-dpo", "trl-kto", "sharegpt"])
def test_no_format_contains_the_replaced_trajectory(export_changed, tmp_path, format_name):
    export_changed("repair", "--format", format_name, "--where", "row:0")
    loaded = datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=str(tmp_path / "cache"))
    text = repr(loaded.to_list())
    assert "[200, 100]" in text and "[100, 100]" not in text


def test_pairing_writes_the_corrected_return(import_dataset, run_cli, tmp_path):
    import_dataset(data.make_pairs(1))
    run_cli("correct", "--row", 0, "--side", "rejected", "--return", 0.25)
    assert run_cli("pair", "paired").status == 0
    assert run_cli("export", tmp_path / "out", "--dataset", "paired", "--all").status == 0
    (pair,), (entry,) = read_export(tmp_path / "out"), json.loads((tmp_path / "out" / "pairs.json").read_text())
    assert pair["neg_return"] == read_others(pair["rejected_metadata"])["episode_return"] == 0.25
    assert entry["source_entry"]["rejected"]["episode_return"] == 0.25
