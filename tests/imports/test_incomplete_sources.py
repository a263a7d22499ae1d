"""A source must be exactly one complete dataset. Otherwise it is rejected and the existing dataset is unchanged."""

import json
import shutil

import pytest

from pairsift.errors import UserError
from pairsift.formats.sources.discovery import find_splits
from support import data


def write_shards(directory, names, card=None):
    for index, name in enumerate(names):
        data.write_pairs(directory / f"{name}.parquet", [data.make_pair(task=f"clock.Task{index}")])
    if card:
        (directory / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")
    return directory


def get_row_counts(path):
    return {split.name: split.row_count for split in find_splits(path)}


def test_missing_shard_preserves_the_existing_dataset(run_cli, tmp_path):
    source = write_shards(tmp_path / "set", [f"data/train-0000{index}-of-00003" for index in range(3)])
    assert run_cli("import", source).status == 0
    (source / "data/train-00001-of-00003.parquet").unlink()
    for command in ("import", "verify"):
        assert "missing 1 of 3 shards (data/train-00001-of-00003.parquet)" in run_cli(command, source).error_line
    assert [(dataset["state"], dataset["rows"]) for dataset in run_cli("datasets", "--json").json] == [("ready", 3)]


@pytest.mark.parametrize(
    ("names", "expected_message"),
    [
        (["train-00000-of-00002"], "train-00001-of-00002.parquet"),
        (["part_1_of_3", "part_3_of_3"], "part_2_of_3.parquet"),
        (["a-0-of-999999999"], "and 999,999,990 more"),
        (["train/p-0-of-2", "train/p-1-of-2", "test/p-0-of-2"], "test/p-1-of-2.parquet"),
        (["train/p-0-of-2", "test/p-1-of-2"], "missing 1 of 2"),
        (["train-00000-of-00001", "train-00000-of-00002", "train-00001-of-00002"], "different series"),
        (["train-00000-of-00001-ab12", "train-00000-of-00001-cd34"], "train-00000-of-00001-cd34.parquet"),
        (["train-00000-of-00001", "train-00000-of-00001 (1)"], r"00001 \(1\).parquet"),
        (["train-00000-of-00001", "Copy of train-00000-of-00001"], "Copy of"),
        (["p-0-of-2", "p-1-of-2", "p-2-of-2"], "p-2-of-2.parquet"),
        (["train", "train-00000-of-00001"], "train.parquet"),
        (["pairs", "pairs copy"], "pairs copy.parquet"),
        (["train", "train 2"], "train 2.parquet"),
        (["part-00000", "part-00002"], "part-00001.parquet"),
        (["train/0000", "train/0002"], "train/0001.parquet"),
        (["pairs", "pairs.old"], "pairs.old.parquet"),
        (["pairs", "backup/pairs"], "backup/pairs.parquet"),
    ],
)
def test_inconsistent_shards_are_named(tmp_path, names, expected_message):
    with pytest.raises(UserError, match=expected_message):
        find_splits(write_shards(tmp_path, names))


@pytest.mark.parametrize(
    "names",
    [
        ["part-1-of-2", "part-2-of-2"],
        ["0/train-00000-of-00002", "1/train-00001-of-00002"],
        ["a/train-00000-of-00001", "b/train-00000-of-00001"],
        ["train-00000-of-00002-ab12", "train-00001-of-00002-cd34"],
        ["part (1)", "part (2)"],
        ["top1_of_8", "top2_of_8"],
        ["step_0000", "step_0500"],
    ],
)
def test_complete_series_are_accepted(tmp_path, names):
    assert get_row_counts(write_shards(tmp_path, names)) == {"": 2}


def test_data_directory_of_an_export_omits_stale_shards(import_dataset, run_cli, tmp_path):
    import_dataset(data.make_pairs(2))
    assert run_cli("export", tmp_path / "out").status == 0
    write_shards(tmp_path / "out/data", ["validation-00000-of-00001"])
    assert get_row_counts(tmp_path / "out/data") == {"": 2}


def test_copy_of_a_shard_in_another_directory_is_rejected(tmp_path):
    shutil.copytree(write_shards(tmp_path / "data", ["train-00000-of-00001"]), tmp_path / "data2")
    with pytest.raises(UserError, match="data2/train-00000-of-00001"):
        find_splits(tmp_path)


def test_one_shard_can_be_imported_by_its_path(tmp_path):
    assert get_row_counts(write_shards(tmp_path, ["p-0-of-2"]) / "p-0-of-2.parquet") == {"": 1}


def test_unfinished_download_is_rejected(tmp_path):
    (write_shards(tmp_path, ["a"]) / "b.parquet.crdownload").write_bytes(b"PAR1")
    with pytest.raises(UserError, match=r"b\.parquet\.crdownload"):
        find_splits(tmp_path)


@pytest.mark.parametrize("directory", ["data/", ""])
def test_card_lists_a_missing_file(tmp_path, directory):
    data_files = [{"split": "train", "path": "data/train-*"}, {"split": "test", "path": "data/test-*"}]
    write_shards(tmp_path, [f"{directory}train-0"], {"configs": [{"data_files": data_files}]})
    with pytest.raises(UserError, match=rf"\({directory}test-\*\)"):
        find_splits(tmp_path)
    assert get_row_counts(write_shards(tmp_path, [f"{directory}test-0"])) == {"train": 1, "test": 1}


def test_config_in_another_format_is_not_missing(tmp_path):
    configs = [{"config_name": "pairs", "data_files": "a.parquet"}, {"config_name": "log", "data_files": "log.jsonl"}]
    assert get_row_counts(write_shards(tmp_path, ["a"], {"configs": configs})) == {"": 1}


def test_row_count_must_match_dataset_info(tmp_path):
    card = {"dataset_info": {"splits": [{"name": "train", "num_examples": 2}]}}
    with pytest.raises(UserError, match=r"1 rows in split train \(a.parquet\).* declares 2"):
        find_splits(write_shards(tmp_path, ["a"], card))
    assert get_row_counts(write_shards(tmp_path, ["a", "b"])) == {"": 2}


def test_saved_dataset_lists_missing_files(tmp_path):
    import datasets

    dataset = datasets.Dataset.from_list(data.make_pairs(2))
    datasets.DatasetDict(easy=dataset, hard=dataset).save_to_disk(tmp_path, num_shards={"easy": 2, "hard": 1})
    (tmp_path / "easy/data-00001-of-00002.arrow").unlink()
    with pytest.raises(UserError, match=r"data-00001-of-00002\.arrow"):
        find_splits(tmp_path)
    shutil.rmtree(tmp_path / "easy")
    with pytest.raises(UserError, match=r"\(easy\)"):
        find_splits(tmp_path)


def test_nested_export_is_rejected(run_cli, tmp_path):
    source = write_shards(tmp_path / "set", ["a"])
    run_cli("import", source)
    assert run_cli("export", tmp_path / "exports/curated").status == 0
    assert get_row_counts(tmp_path / "exports") == {"": 1}
    (tmp_path / "exports").rename(source / "exports")
    assert "export exports/curated (exports/curated/data/train-00000" in run_cli("import", source).error_line


def test_nested_workspace_is_ignored(workspace, tmp_path):
    write_shards(workspace.exports_directory, ["train"])
    assert get_row_counts(write_shards(tmp_path, ["a"])) == {"": 1}
