"""The same dataset with the types of different writers, and in different directory layouts."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pairsift.formats.arrow.schema import PAIR_SCHEMA, STEP
from support import data

TEXT_ONLY = data.make_pair(
    data.make_trajectory(data.DONE, size=None),
    data.make_trajectory(data.make_tap(1, 1), size=None, score=0.0),
    task="text.Only",
)
ROWS = [*data.make_pairs(2), TEXT_ONLY]


def write_with_pandas(path):
    data.make_table(ROWS).to_pandas().set_axis([7, 3, 5]).to_parquet(path)


def write_with_polars(path):
    import polars as pl

    pl.from_arrow(data.make_table(ROWS)).write_parquet(path)


def write_with_datasets(path):
    import datasets

    as_images = datasets.List(datasets.Image())
    datasets.Dataset.from_list(ROWS).cast_column("processed_images", as_images).to_parquet(path)


def write_with_save_to_disk(path):
    import datasets

    datasets.Dataset.from_list(ROWS).save_to_disk(path, num_shards=2)


def write_narrow_reordered_types(path):
    ids = pa.large_list(pa.int32())
    step = pa.struct([field.with_type(ids) if pa.types.is_list(field.type) else field for field in reversed(STEP)])
    types = {
        "steps": pa.large_list(step),
        "processed_images": pa.list_(pa.binary()),
        "n_chosen_steps": pa.uint8(),
        "margin": pa.float32(),
        "pos_return": pa.int8(),
        "task_id": pa.dictionary(pa.int8(), pa.string()),
        "chosen_metadata": pa.large_string(),
    }
    schema = pa.schema([field.with_type(types.get(field.name, field.type)) for field in reversed(PAIR_SCHEMA)])
    pq.write_table(pa.Table.from_pylist([row | {"pos_return": 1} for row in ROWS], schema), path)


def write_inferred_type_shards(path):
    """`prompt_tokens` is of type null in the first two, and images and their indices are in the last."""
    (path / "deep/er").mkdir(parents=True)
    for name, row in zip(("deep/er/part2", "deep/er/part10.pq", "z.PARQUET"), ROWS, strict=True):
        pq.write_table(pa.Table.from_pylist([row]), path / name)
    pq.write_table(data.make_table([]), path / "empty.parquet")
    (path / "._z.PARQUET").write_bytes(b"left by macOS")


@pytest.mark.parametrize(
    "write_source",
    [
        write_with_pandas,
        write_with_polars,
        write_with_datasets,
        write_with_save_to_disk,
        write_narrow_reordered_types,
        write_inferred_type_shards,
    ],
)
def test_schema_variants_import_as_the_same_rows(run_cli, tmp_path, write_source):
    source = tmp_path / "我的 [set] *1"
    write_source(source)
    (imported,) = run_cli("import", source, "--json").json
    assert (imported["name"], imported["rows"], imported["malformed"]) == ("我的 [set] *1", 3, 0)
    assert run_cli("export", tmp_path / "out", "--all").status == 0
    exported = data.read_export(tmp_path / "out")
    assert [{name: row[name] for name in PAIR_SCHEMA.names} for row in exported] == ROWS


def test_extra_columns_and_step_fields_round_trip(run_cli, tmp_path):
    first, second = data.make_pairs(2)
    first |= {"weight": 2, "labels": {"by": ["a"]}, "steps": [step | {"logp": -1.5} for step in first["steps"]]}
    (tmp_path / "set").mkdir()
    for index, row in enumerate((first, second)):
        pq.write_table(pa.Table.from_pylist([row]), tmp_path / f"set/{index}.parquet")
    assert run_cli("import", tmp_path / "set").status == 0
    assert run_cli("export", tmp_path / "out", "--all").status == 0
    second |= {"weight": None, "labels": None, "steps": [step | {"logp": None} for step in second["steps"]]}
    assert data.read_export(tmp_path / "out") == [first, second]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["data/train-00000-of-00001.parquet", "data/test-00000-of-00001.parquet"], {"set-train": 1, "set-test": 1}),
        (["train/a.parquet", "train/b.parquet", "val/a.parquet"], {"set-train": 2, "set-validation": 1}),
        (["train-00000-of-00001.parquet", "hard-00000-of-00001.parquet"], {"set-train": 1, "set-hard": 1}),
        (["v1/easy-00000-of-00001.parquet", "v1/heldout-00000-of-00001.parquet"], {"set-easy": 1, "set-heldout": 1}),
        (["train/part-00000-of-00001.parquet", "test/part-00000-of-00001.parquet"], {"set-train": 1, "set-test": 1}),
        (["test/a-00000-of-00001.parquet", "test/b-00000-of-00001.parquet"], {"set-test-a": 1, "set-test-b": 1}),
        (["latest.parquet", "contest.parquet"], {"set": 2}),
        (["test/a.parquet", "test/b.parquet"], {"set": 2}),
    ],
)
def test_splits_are_never_merged(run_cli, tmp_path, files, expected):
    for file in files:
        data.write_pairs(tmp_path / "set" / file, data.make_pairs(1))
    assert {
        dataset["name"]: dataset["rows"] for dataset in run_cli("import", tmp_path / "set", "--json").json
    } == expected


DICTIONARY_TYPE = pa.dictionary(pa.int8(), pa.string())


@pytest.mark.parametrize(
    ("data_type", "make_value"),
    [
        (pa.list_(DICTIONARY_TYPE), list),
        (pa.list_(DICTIONARY_TYPE, 60), list),
        (pa.large_list(pa.struct({"word": DICTIONARY_TYPE})), lambda values: [{"word": value} for value in values]),
        (pa.map_(pa.string(), DICTIONARY_TYPE), lambda values: [(value, value) for value in values]),
    ],
)
def test_extra_column_with_a_dictionary_per_row_group_round_trips(
    import_dataset, run_cli, tmp_path, data_type, make_value
):
    rows = [
        row | {"extra": make_value(f"{row_index}-{value}" for value in range(60))}
        for row_index, row in enumerate(data.make_pairs(9))
    ]
    with pq.ParquetWriter(
        tmp_path / "set.parquet", schema := PAIR_SCHEMA.append(pa.field("extra", data_type))
    ) as writer:
        for row in rows:
            writer.write_table(pa.Table.from_pylist([row], schema))
    import_dataset(tmp_path / "set.parquet")
    assert run_cli("export", tmp_path / "out").status == 0
    assert data.read_export(tmp_path / "out") == rows


def test_dataset_dict_and_card_determine_split_names(run_cli, tmp_path):
    import datasets

    dataset = datasets.Dataset.from_list(data.make_pairs(1))
    datasets.DatasetDict(easy=dataset, hard=dataset).save_to_disk(tmp_path / "saved")
    assert [dataset["name"] for dataset in run_cli("import", tmp_path / "saved", "--json").json] == [
        "saved-easy",
        "saved-hard",
    ]
    for name in ("a", "b", "stale"):
        data.write_pairs(tmp_path / f"carded/{name}.parquet", data.make_pairs(1))
    files = [{"split": "first", "path": "a.parquet"}, {"split": "second", "path": "b*"}]
    card = f"\ufeff---\r\nconfigs: {json.dumps([{'config_name': 'default', 'data_files': files}])}\r\n---\r\n"
    (tmp_path / "carded/README.md").write_bytes(card.encode())
    names = [dataset["name"] for dataset in run_cli("import", tmp_path / "carded", "--json").json]
    assert names == ["carded-first", "carded-second"]


def test_saved_dataset_with_an_outside_file_is_rejected(run_cli, tmp_path):
    write_with_save_to_disk(tmp_path / "saved")
    write_with_save_to_disk(tmp_path / "other")
    state = json.loads((tmp_path / "saved/state.json").read_text())
    state["_data_files"][0]["filename"] = "../other/" + state["_data_files"][0]["filename"]
    (tmp_path / "saved/state.json").write_text(json.dumps(state))
    assert "outside" in run_cli("import", tmp_path / "saved").error_line


def _make_writer_without_column(column):
    return lambda path: pq.write_table(data.make_table(ROWS).drop_columns(column), path)


def _write_steps_as_text(path):
    pq.write_table(data.make_table(ROWS).drop_columns("steps").append_column("steps", pa.array(["[]"] * 3)), path)


@pytest.mark.parametrize(
    ("write_source", "cause"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.mkdir(), "holds no parquet file"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("task_id,margin\n"), "not a parquet file"),
        (lambda path: path.write_bytes(data.write_pairs(path, ROWS).read_bytes()[:-200]), "truncated"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
        (lambda path: data.write_pairs(path, []), "empty dataset"),
        (_make_writer_without_column("n_chosen_steps"), "no column n_chosen_steps"),
        (_write_steps_as_text, "steps"),
    ],
)
def test_invalid_source_prints_one_line_and_creates_no_workspace(run_cli, tmp_path, write_source, cause):
    write_source(tmp_path / "set.parquet")
    for command in ("import", "verify"):
        assert cause in run_cli(command, tmp_path / "set.parquet").error_line
    assert not (tmp_path / "workspace").exists()
