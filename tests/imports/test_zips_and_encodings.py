"""Zip sources, and encodings whose decoded size is much larger than the file."""

import tempfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pairsift.formats.arrow.schema import PAIR_SCHEMA
from pairsift.formats.sources import archives, shard_readers
from pairsift.formats.sources.discovery import find_splits
from support import data

ROWS = data.make_pairs(3)


@pytest.fixture(autouse=True)
def temporary_directory(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def shard_bytes(tmp_path):
    return data.write_pairs(tmp_path / "shard.parquet", ROWS).read_bytes()


@pytest.mark.parametrize("top_directory", ["", "curated/"])
def test_zip_is_a_source(run_cli, workspace, tmp_path, temporary_directory, shard_bytes, top_directory):
    members = {
        f"{top_directory}data/train-00000-of-00001.parquet": shard_bytes,
        f"{top_directory}README.md": "---\nlicense: mit\n---\n",
        f"__MACOSX/{top_directory}data/._train-00000-of-00001.parquet": "resource fork",
        ".DS_Store": "",
    }
    path = write_zip(tmp_path / "download.zip", members)
    assert run_cli("verify", path, "--json").json["rows"] == 3
    assert [run_cli("import", path, "--json").json[0]["changed"] for _ in range(2)] == [True, False]
    assert run_cli("compare", "download", path).status == 0
    next(workspace.screenshots.list_files()).unlink()
    assert len(run_cli("doctor", "--json").json["mended"]) == 1
    assert run_cli("export", tmp_path / "out").status == 0
    assert data.read_export(tmp_path / "out") == ROWS
    assert "license: mit" in (tmp_path / "out/README.md").read_text()
    assert not list(temporary_directory.glob("pairsift-zip-*"))


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("../a.parquet", "outside the archive"),
        ("/a.parquet", "outside the archive"),
        ("a\\..\\..\\a.parquet", "outside the archive"),
        ("p-0-of-2.parquet", "set.zip is missing 1 of 2 shards (p-1-of-2.parquet)"),
        ("notes.txt", "set.zip holds no parquet file"),
    ],
)
def test_invalid_zip_leaves_nothing(run_cli, tmp_path, temporary_directory, shard_bytes, name, expected_message):
    assert expected_message in run_cli("import", write_zip(tmp_path / "set.zip", {name: shard_bytes})).error_line
    assert not list(temporary_directory.iterdir())


def test_truncated_or_oversized_zip_is_rejected(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 1000)
    path = write_zip(tmp_path / "set.zip", {"a.parquet": bytes(1 << 20)})
    assert "more than 100 times its size" in run_cli("import", path).error_line
    path.write_bytes(path.read_bytes()[:-30])
    assert "truncated or damaged zip" in run_cli("import", path).error_line


def test_only_orphaned_extractions_are_deleted(tmp_path, temporary_directory, shard_bytes):
    (split,) = find_splits(write_zip(tmp_path / "set.zip", {"a.parquet": shard_bytes}))
    orphan = temporary_directory / "pairsift-zip-killed"
    (orphan / "files").mkdir(parents=True)
    archives.delete_orphaned_extractions()
    assert (orphan.exists(), split.shards[0].path.exists()) == (False, True)


@pytest.mark.parametrize(
    ("image_type", "options"),
    [
        (pa.binary(), {}),
        (pa.binary_view(), {}),
        (pa.dictionary(pa.int32(), pa.binary()), {}),
        (
            pa.binary(),
            {"use_dictionary": False, "column_encoding": {"processed_images.list.element": "DELTA_BYTE_ARRAY"}},
        ),
    ],
)
def test_batch_size_is_bounded_by_decoded_bytes(tmp_path, image_type, options):
    images = [bytes(100_000)] * 6
    table = data.make_table(data.make_pairs(64)).drop_columns("processed_images")
    table = table.append_column("processed_images", pa.array([images] * 64, pa.list_(image_type)))
    pq.write_table(table, tmp_path / "set.parquet", **options)
    batches = list(find_splits(tmp_path / "set.parquet")[0].read_batches())
    assert max(batch.nbytes for batch in batches) <= shard_readers.BATCH_BYTES * 1.1
    assert [row for batch in batches for row in batch["processed_images"].to_pylist()] == [images] * 64


@pytest.mark.parametrize("text_type", [pa.string_view(), pa.dictionary(pa.int32(), pa.string())])
def test_text_encodings_round_trip(run_cli, tmp_path, text_type):
    def convert(field):
        return field.with_type(text_type) if field.type == pa.string() else field

    schema = pa.schema(map(convert, PAIR_SCHEMA))
    rows = [row | {"note": "a note of more than twelve bytes"} for row in ROWS]
    pq.write_table(pa.Table.from_pylist(rows, schema.append(pa.field("note", text_type))), tmp_path / "set.parquet")
    assert run_cli("import", tmp_path / "set.parquet", "--json").json[0]["malformed"] == 0
    assert run_cli("export", tmp_path / "out").status == 0
    assert data.read_export(tmp_path / "out") == rows
