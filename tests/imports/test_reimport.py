"""Reimporting, renaming and removing a dataset, and interrupted imports."""

import shutil

import pytest

from pairsift.services.imports.service import ImportOptions, import_source
from pairsift.services.imports.sources import open_local_source
from support import data


def get_dataset_states(run_cli):
    return {dataset["name"]: (dataset["state"], dataset["rows"]) for dataset in run_cli("datasets", "--json").json}


def test_reimport_of_moved_source_changes_nothing(run_cli, tmp_path):
    source = data.write_pairs(tmp_path / "here/set.parquet", data.make_pairs(3))
    first = run_cli("import", source, "--json").json[0]
    assert run_cli("import", source, "--json").json[0] == first | {"changed": False}
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert not run_cli("import", tmp_path / "there/set.parquet", "--json").json[0]["changed"]
    assert get_dataset_states(run_cli) == {"set": ("ready", 3)}


def test_other_source_with_the_same_name_gets_a_suffix(run_cli, tmp_path):
    run_cli("import", data.write_pairs(tmp_path / "a/set.parquet", data.make_pairs(3)))
    run_cli("import", data.write_pairs(tmp_path / "b/set.parquet", data.make_pairs(2)))
    assert get_dataset_states(run_cli) == {"set": ("ready", 3), "set-2": ("ready", 2)}


def test_decisions_survive_a_reshuffle_a_rename_and_a_removal(run_cli, workspace, tmp_path):
    rows = data.make_pairs(3)
    source = data.write_pairs(tmp_path / "set.parquet", rows)
    run_cli("import", source)
    run_cli("veto", "--row", 0)
    assert run_cli("rename", "新 name").status == 0
    assert "cannot be a name" in run_cli("rename", "a/b").error_line
    run_cli("import", data.write_pairs(source, rows[::-1]))
    assert get_dataset_states(run_cli) == {"新 name": ("ready", 3)}
    assert [pair["verdict"] for pair in run_cli("list", "--json").json] == [None, None, "veto"]
    run_cli("remove", "--dataset", "新 name")
    assert not list(workspace.screenshots.list_files())
    run_cli("import", source)
    assert [pair["verdict"] for pair in run_cli("list", "--json").json] == [None, None, "veto"]


def test_removal_preserves_shared_screenshots(run_cli, import_dataset, tmp_path):
    import_dataset(data.make_pairs(1), "one")
    import_dataset(data.make_pairs(2), "two")
    run_cli("remove", "--dataset", "one")
    assert run_cli("export", tmp_path / "out").status == 0
    assert data.read_export(tmp_path / "out") == data.make_pairs(2)


def interrupt_import(workspace, source):
    def raise_interrupt(stage, completed_count, total):
        if completed_count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_source(workspace, open_local_source(source), ImportOptions(), raise_interrupt)


def test_interrupted_import_is_never_ready(run_cli, workspace, tmp_path):
    source = data.write_pairs(tmp_path / "set.parquet", data.make_pairs(3))
    interrupt_import(workspace, source)
    assert get_dataset_states(run_cli) == {"set": ("failed", 1)}
    assert "incomplete" in run_cli("export", tmp_path / "out").error_line
    run_cli("import", source)
    assert get_dataset_states(run_cli) == {"set": ("ready", 3)}
    interrupt_import(workspace, data.write_pairs(source, data.make_pairs(5)))
    assert get_dataset_states(run_cli) == {"set": ("ready", 3)}


def test_corrupt_shard_fails_the_import_with_its_name(run_cli, tmp_path):
    data.write_pairs(tmp_path / "set/0.parquet", data.make_pairs(2))
    damaged = data.write_pairs(tmp_path / "set/1.parquet", data.make_pairs(2))
    content = damaged.read_bytes()
    damaged.write_bytes(content[:4] + b"\xff" * 400 + content[404:])
    assert "1.parquet is damaged" in run_cli("import", tmp_path / "set").error_line
    assert get_dataset_states(run_cli)["set"][0] == "failed"


def test_explicit_coordinates_persist_across_reimports(run_cli, tmp_path):
    def import_coordinates(row_count, *options):
        source = data.write_pairs(tmp_path / "set.parquet", data.make_pairs(row_count))
        return run_cli("import", source, "--json", *options).json[0]["coordinates"]

    assert [
        import_coordinates(1),
        import_coordinates(2, "--coordinates", "pixels"),
        import_coordinates(3),
        import_coordinates(4),
    ] == ["grid", *["pixels"] * 3]
    assert [import_coordinates(4, "--coordinates", "grid"), import_coordinates(5)] == ["grid", "grid"]
