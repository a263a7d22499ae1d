"""Which workspace and dataset a command works on."""

import pytest

from support import data, unpaired


@pytest.mark.parametrize(
    "command",
    [
        "datasets",
        "list",
        "runs",
        "history",
        "undo",
        "agreement",
        "decisions export out",
        "views list",
        "team list",
        "compare a b",
    ],
)
def test_missing_workspace_is_rejected_and_not_created(run_cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert "no workspace" in run_cli(*command.split(), "--workspace", "typo").error_line
    assert not list(tmp_path.iterdir())


def test_unpaired_trajectories_count_as_rows(import_dataset, run_cli, tmp_path):
    import_dataset(
        unpaired.write_pool(
            tmp_path / "pool.parquet", [unpaired.make_scored_pool_row(1, 1.0), unpaired.make_scored_pool_row(2, 0.0)]
        )
    )
    assert run_cli("datasets").out.splitlines()[1].split()[:2] == ["set", "2"]


def test_dataset_option_scopes_history_undo_and_agreement(import_dataset, make_decision, run_cli):
    import_dataset(data.make_pairs(1))
    import_dataset(data.make_pairs(2)[1:], "other")
    make_decision("veto", 0)
    make_decision("keep", 0, dataset_name="other")
    make_decision("veto", 0, dataset_name="other", curator="bo")
    run_cli("rename", "new", "--dataset", "set")
    assert run_cli("undo", "--dataset", "new", "--json").json["undid"] == "veto"
    assert [entry["action"] for entry in run_cli("history", "--dataset", "new", "--json").json] == ["undo", "veto"]
    assert "no decision left" in run_cli("undo", "--dataset", "new").error_line
    assert "no dataset typo" in run_cli("history", "--dataset", "typo").error_line
    reports = [run_cli("agreement", "--dataset", name, "--json").json for name in ("new", "other")]
    assert [len(report["disagreements"]) for report in reports] == [0, 1]
