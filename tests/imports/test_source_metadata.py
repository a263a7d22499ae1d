"""Features, pandas indexes, partition columns and pairs.json entries reach the export, on the right rows."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pairsift.errors import UserError
from pairsift.formats.sources.discovery import find_splits
from support import data


@pytest.fixture
def export_all(run_cli, tmp_path):
    def export_all(source):
        for arguments in (("import", source), ("export", tmp_path / "out", "--all")):
            result = run_cli(*arguments)
            assert result.status == 0, result.err
        return tmp_path / "out"

    return export_all


@pytest.fixture
def load_dataset(tmp_path):
    import datasets

    return lambda path: datasets.load_dataset(str(path), split="train", cache_dir=tmp_path / "cache")


@pytest.mark.parametrize("method", ["to_parquet", "save_to_disk"])
def test_features_survive(export_all, load_dataset, tmp_path, method):
    import datasets

    label = datasets.ClassLabel(names=["easy", "hard"])
    extra_values = {"goal": {"bytes": data.make_png(1), "path": None}, "labels": [1, 0], "box": [[1, 2], [3, 4]]}
    rows = [row | extra_values | {"steps": [step | {"kind": 1} for step in row["steps"]]} for row in data.make_pairs(2)]
    features = datasets.Dataset.from_list(rows).features
    features.update(goal=datasets.Image(), labels=datasets.List(label), box=datasets.Array2D((2, 2), "int32"))
    features["steps"] = datasets.List(features["steps"].feature | {"kind": label})
    getattr(datasets.Dataset.from_list(rows, features), method)(tmp_path / "source")
    exported = load_dataset(export_all(tmp_path / "source"))
    assert [exported.features[name] for name in extra_values] == [features[name] for name in extra_values]
    assert exported.features["steps"].feature["kind"] == label
    assert (exported[1]["goal"].size, exported[1]["box"]) == ((90, 200), extra_values["box"])


def test_card_features_survive(export_all, load_dataset, tmp_path):
    (tmp_path / "source").mkdir()
    table = data.make_table(data.make_pairs(1)).append_column("label", pa.array(["hard"]))
    pq.write_table(table.append_column("goal", pa.array([data.make_png(1)])), tmp_path / "source/a.parquet")
    features = [
        {"name": "label", "dtype": {"class_label": {"names": {"0": "easy", "1": "hard"}}}},
        {"name": "goal", "dtype": "image"},
    ]
    (tmp_path / "source/README.md").write_text(f"---\n{json.dumps({'dataset_info': {'features': features}})}\n---\n")
    exported = load_dataset(export_all(tmp_path / "source"))
    assert (exported.features["label"].int2str(exported[0]["label"]), exported[0]["goal"].size) == ("hard", (90, 200))


def test_shards_with_different_label_names_are_rejected(tmp_path):
    for name, labels in {"a": ["easy", "hard"], "b": ["hard", "easy"]}.items():
        info = {"info": {"features": {"label": {"_type": "ClassLabel", "names": labels}}}}
        table = data.make_table(data.make_pairs(1)).append_column("label", pa.array([0]))
        pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(info)}), tmp_path / f"{name}.parquet")
    with pytest.raises(UserError, match=r"b\.parquet declares another feature for column label"):
        find_splits(tmp_path)


@pytest.mark.parametrize(
    "index", [pd.Index([7, 3, 5]), pd.Index(["a", "b", "c"], name="key"), pd.RangeIndex(10, 16, 2), pd.RangeIndex(3)]
)
def test_pandas_index_and_dtypes_survive(export_all, tmp_path, index):
    frame = data.make_table(data.make_pairs(3)).to_pandas().set_index(index)
    frame["rank"] = pd.array([1, None, 3], "Int64")
    frame["group"] = pd.Categorical(["x", "y", "x"])
    frame.to_parquet(tmp_path / "source.parquet")
    exported = pd.read_parquet(export_all(tmp_path / "source.parquet") / "data")
    pd.testing.assert_series_equal(exported["rank"], frame["rank"], check_index_type=False)
    assert (list(exported.columns), list(exported["group"])) == (list(frame.columns), ["x", "y", "x"])


def test_partition_columns_survive(export_all, tmp_path):
    rows = [
        data.make_pair(task="clock.test") | {"round": 1, "site": "a/b"},
        data.make_pair(task="mail.Send") | {"round": 2, "site": None},
    ]
    pq.write_to_dataset(pa.Table.from_pylist(rows), tmp_path / "source", ["task_id", "round", "site"])
    assert data.read_export(export_all(tmp_path / "source")) == rows


def test_split_partitions_are_not_merged(tmp_path):
    for name in ("train", "holdout"):
        data.write_pairs(tmp_path / f"split={name}/0.parquet", data.make_pairs(1))
    assert [split.name for split in find_splits(tmp_path)] == ["holdout", "train"]


def make_row(task_id, model):
    return data.make_pair(rejected=data.make_trajectory(data.DONE, model=model, score=0.0), task=task_id)


@pytest.mark.parametrize(
    ("rows", "entries", "expected_indices"),
    [
        (["a/x", "b/x", "c/x"], ["c", "b", "a"], [2, 1, 0]),
        (["a/x", "a/y", "b/x"], ["a/y", "a/x", "b/x"], [1, 0, 2]),
        (["a/x", "b/x", "b/y", "c/x"], ["c", "b", "b", "a"], [3, None, None, 0]),
        (["a/x", "a/y", "b/x"], ["a", "a", "other"], [0, 1, None]),
        (["a/x", "a/y"], ["a/lab-x", "a/lab-y"], [0, 1]),
        (["a/x", "b/y"], ["/y", "/x"], [1, 0]),
        (["a/x", "b/y"], ["", ""], [0, 1]),
    ],
)
def test_manifest_entries_follow_their_rows(export_all, tmp_path, rows, entries, expected_indices):
    """Rows and entries are written as `task_id/rejected model`."""
    data.write_pairs(tmp_path / "source/a.parquet", [make_row(*row.split("/")) for row in rows])
    manifest = [
        {"index": index, "task_id": task_id or None, "rejected": {"model_id": model or None}}
        for index, (task_id, _, model) in enumerate(entry.partition("/") for entry in entries)
    ]
    (tmp_path / "source/pairs.json").write_text(json.dumps(manifest))
    exported = json.loads((export_all(tmp_path / "source") / "pairs.json").read_text())
    assert [entry["source_entry"] and entry["source_entry"]["index"] for entry in exported] == expected_indices


def test_file_does_not_get_the_entries_of_another_split(tmp_path):
    paths = [data.write_pairs(tmp_path / f"{name}.parquet", data.make_pairs(1)) for name in ("train", "test")]
    (tmp_path / "pairs.json").write_text('[{"split": "train"}]')
    assert [find_splits(path)[0].manifest for path in paths] == [[{"split": "train"}], None]
