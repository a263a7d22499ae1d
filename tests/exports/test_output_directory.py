"""Loading from an export's output directory, and protection of the user's files in it."""

import os
import stat
import zipfile
from io import BytesIO

import datasets
import pytest

from pairsift.errors import UserError
from pairsift.formats.exports.checksums import CHECKSUM_FILE
from pairsift.formats.exports.dataset_card import LOADER_METADATA_FILE
from pairsift.formats.exports.zip_archive import VirtualZipArchive
from pairsift.formats.parquet import parallel_writer, row_groups
from pairsift.services.exports.request import ExportRequest
from pairsift.services.exports.service import ExportJob, get_finished_directory
from pairsift.store.exports import get_export, list_exports, update_export
from pairsift.utils import files
from support import data


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "curated"


@pytest.fixture
def load_splits(tmp_path):
    def load_splits(directory):
        splits = datasets.load_dataset(str(directory), cache_dir=str(tmp_path / "cache"))
        return {name: split.data.to_pylist() for name, split in splits.items()}

    return load_splits


def create_distinct_rows(row_count):
    return [
        data.make_pair(
            data.make_trajectory(data.make_tap(100, index), data.DONE),
            data.make_trajectory(data.make_tap(800, index), data.DONE, model="student", score=0.0),
            task=f"app.Task{index}",
        )
        for index in range(row_count)
    ]


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("validation", [0, 0.3])
@pytest.mark.parametrize("format_name", ["pairs", "pool", "trl-dpo", "trl-kto", "sharegpt"])
def test_load_dataset_returns_the_latest_export(
    import_dataset, run_cli, output_directory, load_splits, format_name, validation
):
    import_dataset(create_distinct_rows(6))
    arguments = "export", output_directory, "--format", format_name, "--validation", validation, "--json"
    run_cli(*arguments)
    assert "app.Task0" in repr(load_splits(output_directory))
    run_cli("veto", "--row", 0)
    expected_counts = run_cli(*arguments).json["records"]
    splits = load_splits(output_directory)
    assert {name: len(records) for name, records in splits.items()} == expected_counts
    assert "app.Task0" not in repr(splits)


def test_restoring_an_earlier_card_does_not_load_earlier_rows(import_dataset, run_cli, output_directory, load_splits):
    import_dataset(data.make_pairs(3))
    run_cli("export", output_directory)
    load_splits(output_directory)
    card_text = (output_directory / "README.md").read_text()
    run_cli("veto", "--row", 0)
    run_cli("export", output_directory)
    (output_directory / "README.md").write_text(card_text)
    assert load_splits(output_directory) == {"train": data.make_pairs(3)[1:]}


def test_copy_without_hidden_files_loads_the_latest_export(import_dataset, run_cli, tmp_path, load_splits):
    import_dataset(data.make_pairs(3))
    for index in range(2):
        directory = tmp_path / str(index) / "curated"
        run_cli("export", directory, "--where", f"row:{index}")
        (directory / LOADER_METADATA_FILE).unlink()
        assert load_splits(directory) == {"train": [data.make_pairs(3)[index]]}


def test_download_unpacked_over_an_earlier_one(
    import_dataset, run_cli, output_directory, tmp_path, load_splits, monkeypatch
):
    monkeypatch.setattr(row_groups, "MAX_GROUP_ROW_COUNT", 1)
    monkeypatch.setattr(parallel_writer, "TARGET_SHARD_BYTES", 1)
    import_dataset(data.make_pairs(4))
    for row_count in (4, 2):
        run_cli("export", output_directory, "--where", f"row<{row_count}")
        archive = VirtualZipArchive(output_directory)
        zipfile.ZipFile(BytesIO(b"".join(archive.read(0, archive.size)))).extractall(tmp_path / "download")
        assert load_splits(tmp_path / "download") == {"train": data.make_pairs(row_count)}
    assert len(list(tmp_path.glob("download/data/*"))) == 6


@pytest.mark.parametrize("names", [("out1", "out[1]"), ("out[1]", "out1"), ("a1/out", "a?/out")])
def test_path_that_globs_to_another_export_is_rejected(import_dataset, run_cli, tmp_path, names):
    import_dataset(data.make_pairs(1))
    assert run_cli("export", tmp_path / names[0]).status == 0
    assert "glob pattern" in run_cli("export", tmp_path / names[1]).error_line


@pytest.mark.parametrize(
    "name", ["README.md", "recipe.toml", "dataset_info.json", "pairs.json", "left_out.json", "data/train.jsonl"]
)
def test_edited_file_is_named_and_not_replaced(import_dataset, run_cli, output_directory, name):
    import_dataset(data.make_pairs(2))
    run_cli("export", output_directory, "--format", "sharegpt", "--where", "margin>0")
    path = output_directory / name
    status = path.stat()
    path.write_bytes(path.read_bytes().swapcase()[:-1] + b" ")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    expected_files = read_files(output_directory)
    for options in ((), ("--dry-run",)):
        assert f"the edits to {name}." in run_cli("export", output_directory, *options).error_line
    assert read_files(output_directory) == expected_files
    path.unlink()
    assert run_cli("export", output_directory).status == 0


def test_added_entries_are_named(import_dataset, run_cli, output_directory, tmp_path):
    import_dataset(data.make_pairs(1))
    run_cli("export", output_directory)
    (output_directory / ".git/objects").mkdir(parents=True)
    (output_directory / "data/validation-00000-of-00001.parquet").write_text("user data")
    (output_directory / "pairs.json").symlink_to((output_directory / "pairs.json").rename(tmp_path / "moved.json"))
    assert (
        ": .git, data/validation-00000-of-00001.parquet, pairs.json." in run_cli("export", output_directory).error_line
    )


def test_edit_during_the_export_is_not_replaced(import_dataset, run_cli, workspace, output_directory):
    dataset = import_dataset(data.make_pairs(1))
    run_cli("export", output_directory)
    job = ExportJob(workspace, dataset, ExportRequest(), output_directory)
    (output_directory / "README.md").write_text("edited")
    with pytest.raises(UserError, match=r"the edits to README\.md"):
        job.run()
    assert (output_directory / "README.md").read_text() == "edited"


def test_permissions_group_and_a_symbolic_link_survive(import_dataset, run_cli, output_directory, tmp_path):
    import_dataset(data.make_pairs(4))
    group_id = 12345 if os.geteuid() == 0 else max(os.getgroups(), default=os.getegid())
    output_directory.mkdir()
    os.chown(output_directory, -1, group_id)
    output_directory.chmod(0o2750)
    (link := tmp_path / "link").symlink_to(output_directory)
    run_cli("export", link)
    for path in (output_directory / "pairs.json", *output_directory.glob("data/*")):
        path.chmod(0o600)
    assert run_cli("export", link, "--validation", 0.5).status == 0
    assert link.is_symlink() and stat.S_IMODE(output_directory.stat().st_mode) == 0o2750
    assert {path.stat().st_gid for path in (output_directory, *output_directory.rglob("*"))} == {group_id}
    private_paths = [output_directory / "pairs.json", *output_directory.glob("data/*")]
    assert [stat.S_IMODE(path.stat().st_mode) for path in private_paths] == [0o600] * 3
    output_directory.chmod(0o550)
    assert "read-only" in run_cli("export", link).error_line


@pytest.mark.parametrize("edit", [None, "longer", "same_size", "no_record"])
def test_export_without_checksums_is_replaced_only_if_unedited(
    import_dataset, run_cli, workspace, output_directory, edit
):
    import_dataset(data.make_pairs(2))
    export_id = run_cli("export", output_directory, "--json").json["id"]
    for name in (CHECKSUM_FILE, LOADER_METADATA_FILE):
        (output_directory / name).unlink()
    update_export(workspace, export_id, size=sum(map(len, read_files(output_directory).values())))
    assert get_finished_directory(workspace, get_export(workspace, export_id)) == output_directory
    card = output_directory / "README.md"
    if edit == "no_record":
        run_cli("exports", "--delete", export_id)
    elif edit == "longer":
        card.write_text(card.read_text() + "Citation")
    elif edit == "same_size":
        card.write_text(card.read_text().replace("curated", "CURATED"))
        os.utime(card, (card.stat().st_atime, card.stat().st_mtime + 60))
    result = run_cli("export", output_directory)
    assert "README.md" in result.error_line if edit else result.status == 0


@pytest.mark.parametrize("relative_path", ["a#b/source/curated", "a#b/source/data/new/x", "link/curated", "a#b"])
def test_output_directory_that_overlaps_a_source_is_rejected(import_dataset, run_cli, tmp_path, relative_path):
    source = tmp_path / "a#b/source"
    data.write_pairs(source / "data/train.parquet", data.make_pairs(2))
    (tmp_path / "link").symlink_to(source)
    import_dataset(source)
    assert f"{source}, which is the source of set" in run_cli("export", tmp_path / relative_path).error_line
    assert run_cli("export", tmp_path / "a#b/source-curated").status == 0


def test_output_directory_that_a_deletion_would_remove_is_rejected(import_dataset, run_cli, workspace):
    import_dataset(data.make_pairs(1))
    assert "part of the workspace" in run_cli("export", workspace.exports_directory / "1" / "mine").error_line


def test_everything_is_flushed_before_the_export_is_done(import_dataset, workspace, tmp_path, monkeypatch):
    output_directory = tmp_path / "new" / "curated"
    job = ExportJob(workspace, import_dataset(data.make_pairs(2)), ExportRequest(format="sharegpt"), output_directory)
    flushes, fsync = [], os.fsync

    def record_flush(descriptor):
        flushes.append((os.fstat(descriptor).st_ino, output_directory.exists(), list_exports(workspace)[0].state))
        fsync(descriptor)

    monkeypatch.setattr(files.os, "fsync", record_flush)
    job.run()
    for path in (tmp_path, output_directory, *output_directory.rglob("*")):
        assert flushes.count((path.stat().st_ino, False, "running")) == 1
    assert (output_directory.parent.stat().st_ino, True, "running") in flushes


def test_replacing_a_file_keeps_its_mode_and_symbolic_link(tmp_path):
    target, link = tmp_path / "scores", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with files.replace_atomically(link) as temporary_path:
        temporary_path.write_text("new")
    assert link.is_symlink() and (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", 0o600)
