import copy
import json
import random
import resource
import signal

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from pairsift.errors import UserError
from pairsift.formats.arrow.schema import PAIR_SCHEMA
from pairsift.formats.parquet import parallel_writer, row_groups
from pairsift.services.exports.request import ExportRequest
from pairsift.services.exports.service import ExportJob, cancel_export
from pairsift.store.exports import get_export
from support import data


@pytest.fixture
def output_directory(tmp_path):
    (tmp_path / "outs").mkdir()
    return tmp_path / "outs" / "导出 [1]"


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_entries(directory, name="pairs.json"):
    return json.loads((directory / name).read_text())


def create_edge_case_rows():
    rows = [
        *data.make_pairs(7),
        data.make_pair(data.make_trajectory(data.DONE, size=None), data.make_trajectory("No.", size=None, score=0)),
    ]
    rows[0]["processed_images"].append(None)
    rows[1]["steps"][0]["image_indices"] = [99]
    rows[2] |= {"steps": None, "task_id": None, "margin": None}
    rows[3]["processed_images"] = None
    rows[4]["processed_images"][1] = b""
    rows[5]["steps"][1] = None
    return [*rows, copy.deepcopy(rows[6])]


@pytest.mark.parametrize("group_rows", [1, 1000])
def test_export_all_preserves_every_value(import_dataset, run_cli, tmp_path, output_directory, monkeypatch, group_rows):
    monkeypatch.setattr(row_groups, "MAX_GROUP_ROW_COUNT", group_rows)
    source = data.make_table(create_edge_case_rows()).append_column("extra", pa.array([{"a": [n]} for n in range(9)]))
    pq.write_table(source, tmp_path / "set.parquet")
    import_dataset(tmp_path / "set.parquet")
    run_cli("veto", "--row", 6)
    assert run_cli("export", output_directory, "--all", "--json").json["rows"] == 9
    assert pq.read_table(output_directory / "data").equals(source)


def test_export_loads_with_datasets_and_lists_exclusion_causes(import_dataset, run_cli, output_directory, tmp_path):
    output_directory = output_directory.with_name("导出 1")  # `datasets` treats brackets as a glob pattern
    rows = [*data.make_pairs(4), data.make_pairs(4)[0], data.make_pair(task="x.Bad") | {"margin": 5.0}]
    import_dataset(rows)
    run_cli("veto", "--row", 1, "--reason", "wrong app")
    run_cli("flag", "--row", 2)
    run_cli("keep", "--row", 3, "--reason", "fine")
    run_cli("export", output_directory)
    loaded = datasets.load_dataset(str(output_directory), cache_dir=str(tmp_path / "cache"))
    assert list(loaded) == ["train"] and loaded["train"].to_list() == [rows[0], rows[3]]
    first, second = read_entries(output_directory)
    assert (first["source_row"], first["changes"], first["chosen"]["model_id"]) == (0, [], "teacher")
    assert [(decision["curator"], decision["reason"]) for decision in second["decisions"]] == [("tester", "fine")]
    excluded = {entry["source_row"]: entry for entry in read_entries(output_directory, "left_out.json")}
    assert [excluded[row]["cause"] for row in excluded] == ["vetoed", "chosen_flagged", "duplicate", "malformed"]
    assert excluded[1]["decisions"][0]["reason"] == "wrong app" and "margin is 5" in excluded[5]["explanation"]


def test_shards_have_bounded_row_groups_and_equal_schemas(import_dataset, run_cli, output_directory, monkeypatch):
    monkeypatch.setattr(row_groups, "MAX_GROUP_BYTES", 12_000)
    monkeypatch.setattr(parallel_writer, "TARGET_SHARD_BYTES", 8_000)
    import_dataset(data.make_pairs(30))
    run_cli("export", output_directory)
    shards = sorted((output_directory / "data").iterdir())
    assert len(shards) > 1 and data.read_export(output_directory) == data.make_pairs(30)
    for index, shard in enumerate(shards):
        assert shard.name == f"train-{index:05d}-of-{len(shards):05d}.parquet"
        assert pq.read_schema(shard).equals(PAIR_SCHEMA)
        group = pq.read_metadata(shard).row_group(0)
        assert group.num_rows < 5
        for column in map(group.column, range(group.num_columns)):
            assert column.has_offset_index
            assert not (column.is_stats_set and column.path_in_schema.startswith(("processed_images", "steps")))


def test_card_preserves_licence_and_escapes_source_text(import_dataset, run_cli, tmp_path, output_directory):
    model = "`<img src=x> | [a](b)\n# up"
    directory = data.write_pairs(
        tmp_path / "src" / "a.parquet", [data.make_pair(data.make_trajectory(data.DONE, model=model))]
    ).parent
    (directory / "README.md").write_text("---\nlicense: other\nlicense_name: 'a: b'\n---\n")
    (directory / "LICENSE").write_text("Terms. 条款\n")
    (directory / "pairs.json").write_text('[{"from": "somewhere"}]')
    import_dataset(directory)
    run_cli("export", output_directory)
    _, front_matter, body = (output_directory / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(front_matter)["license_name"] == "a: b"
    assert "| `` `<img src=x> \\| [a](b) # up `` | 1 |" in body and str(tmp_path) not in body
    assert (output_directory / "LICENSE").read_text() == "Terms. 条款\n"
    assert read_entries(output_directory)[0]["source_entry"] == {"from": "somewhere"}
    import_dataset(data.make_pairs(1))
    assert run_cli("export", output_directory).status == 0 and not (output_directory / "LICENSE").exists()


def test_export_is_deterministic(import_dataset, run_cli, output_directory):
    import_dataset(data.make_pairs(9))
    run_cli("veto", "--row", 1)
    run_cli("export", output_directory, "--validation", 0.3)
    before = read_files(output_directory)
    assert run_cli("export", output_directory, "--validation", 0.3).status == 0
    assert read_files(output_directory) == before and list(output_directory.parent.iterdir()) == [output_directory]


def test_export_ignores_decisions_recorded_after_its_start(import_dataset, run_cli, workspace, output_directory):
    job = ExportJob(workspace, import_dataset(data.make_pairs(3)), ExportRequest(), output_directory)
    run_cli("veto", "--row", 0)
    job.run()
    assert [(entry["source_row"], entry["verdict"]) for entry in read_entries(output_directory)] == [
        (0, None),
        (1, None),
        (2, None),
    ]


@pytest.mark.parametrize("format_name", ["pairs", "sharegpt"])
def test_cancelled_export_preserves_previous_export(import_dataset, run_cli, workspace, output_directory, format_name):
    dataset = import_dataset(data.make_pairs(3))
    run_cli("export", output_directory, "--where", "row:1")
    before, job = (
        read_files(output_directory),
        ExportJob(workspace, dataset, ExportRequest(format=format_name), output_directory),
    )
    with pytest.raises(UserError, match="cancelled"):
        job.run(lambda stage, done, total: done == total and cancel_export(workspace, job.export.id))
    assert get_export(workspace, job.export.id).state == "cancelled"
    assert read_files(output_directory) == before and list(output_directory.parent.iterdir()) == [output_directory]


def test_full_disk_leaves_no_files(import_dataset, run_cli, output_directory):
    rows = data.make_pairs(2)
    rows[1]["processed_images"].append(random.Random(0).randbytes(6_000_000))
    import_dataset(rows)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, limits[1]))
    try:
        result = run_cli("export", output_directory, "--all")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "disk is full" in result.error_line and not list(output_directory.parent.iterdir())
    assert run_cli("exports", "--json").json[0]["state"] == "failed"


@pytest.mark.parametrize("name", ["notice_to_team.md", "LICENSE", "recipe.toml", "data/test-00000-of-00001.parquet"])
def test_directory_with_foreign_files_is_not_replaced(import_dataset, run_cli, output_directory, name):
    import_dataset(data.make_pairs(1))
    run_cli("export", output_directory)
    (output_directory / name).write_text("mine")
    before = read_files(output_directory)
    assert "not a pairsift export" in run_cli("export", output_directory).error_line
    assert "not a pairsift export" in run_cli("export", output_directory / name).error_line
    assert read_files(output_directory) == before


def test_directory_populated_during_export_is_not_replaced(import_dataset, workspace, output_directory):
    job = ExportJob(workspace, import_dataset(data.make_pairs(1)), ExportRequest(), output_directory)
    output_directory.mkdir()
    (output_directory / "mine").write_text("mine")
    with pytest.raises(UserError, match="not a pairsift export"):
        job.run()
    assert [path.name for path in output_directory.parent.rglob("*")] == [output_directory.name, "mine"]


def test_working_directory_is_rejected_as_output(import_dataset, run_cli, output_directory, monkeypatch):
    import_dataset(data.make_pairs(1))
    monkeypatch.chdir(output_directory.parent)
    assert "is the current directory" in run_cli("export", ".").error_line


@pytest.mark.parametrize("format_name", ["pairs", "trl-kto", "sharegpt"])
@pytest.mark.parametrize("state", ["missing from", "damaged in"])
def test_missing_or_corrupt_screenshot_fails_export_until_reimport(
    import_dataset, run_cli, workspace, output_directory, state, format_name
):
    import_dataset(data.make_pairs(2))
    for path in workspace.screenshots.list_files():
        path.unlink() if state == "missing from" else path.write_bytes(path.read_bytes()[::-1])
    assert f"is {state} the workspace" in run_cli("export", output_directory, "--format", format_name).error_line
    assert not list(output_directory.parent.iterdir())
    import_dataset(data.make_pairs(2))
    assert run_cli("export", output_directory, "--format", format_name).status == 0


def test_export_fails_cleanly_if_dataset_is_removed(import_dataset, client, workspace, output_directory):
    job = ExportJob(workspace, import_dataset(data.make_pairs(2)), ExportRequest(), output_directory)
    assert client.delete("/api/datasets/set").is_success
    with pytest.raises(UserError, match="removed"):
        job.run()
    assert get_export(workspace, job.export.id).state == "failed" and not list(output_directory.parent.iterdir())


def test_empty_export_is_rejected(import_dataset, run_cli, output_directory):
    import_dataset(data.make_pairs(2))
    assert "No pair would go" in run_cli("export", output_directory, "--where", "margin>5").error_line
