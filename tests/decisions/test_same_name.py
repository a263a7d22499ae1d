"""Two workspaces whose curators have the same name."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from support import data

EARLY, LATE = "2020-01-01T00:00:00.123Z", "2020-01-02T00:00:00.456Z"


def get_future_time():
    return (datetime.now(UTC) + timedelta(hours=5)).isoformat()


@pytest.fixture
def run_command(run_cli, tmp_path, monkeypatch):
    """Runs a command as the system user root in the named workspace, which starts with two pairs."""
    monkeypatch.delenv("PAIRSIFT_CURATOR")
    monkeypatch.setenv("LOGNAME", "root")
    monkeypatch.chdir(tmp_path)
    source = data.write_pairs(tmp_path / "set.parquet", data.make_pairs(2))

    def run_command(workspace_name, *arguments):
        if not (tmp_path / workspace_name).exists():
            run_cli("import", source, "--workspace", workspace_name)
        return run_cli(*arguments, "--workspace", workspace_name)

    return run_command


@pytest.fixture
def send_file(run_command):
    def send_file(source, target, *options):
        run_command(source, "decisions", "export", "sent.jsonl", "--overwrite")
        return run_command(target, "decisions", "import", "sent.jsonl", "--json", *options).json

    return send_file


@pytest.fixture
def get_cause(run_command):
    return lambda workspace_name: run_command(workspace_name, "list", "--json").json[0]["left_out"]


@pytest.fixture
def write_version_1(run_command, tmp_path):
    def write_version_1(*decisions, curator="root"):
        shared = {"version": 1, "identity": run_command("a", "list", "--json").json[0]["identity"], "curator": curator}
        lines = [json.dumps(shared | {"action": action, "decided_at": time}) for action, time in decisions]
        (tmp_path / "old.jsonl").write_text("\n".join(lines))
        return "old.jsonl"

    return write_version_1


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [("veto", "keep", "vetoed"), ("veto", "clear", "vetoed"), ("flag", "approve", "chosen_flagged")],
)
def test_an_exclusion_survives_in_both_directions(run_command, send_file, get_cause, first, second, cause):
    run_command("a", first, "--row", 0)
    run_command("b", second, "--row", 0)
    assert "--same-curator" in send_file("b", "a")["notices"][0]
    send_file("a", "b")
    assert [get_cause("a"), get_cause("b")] == [cause, cause]
    assert send_file("b", "a")["new"] == 0


def test_the_docker_images_curator_is_a_default_name(run_command, send_file, get_cause, monkeypatch):
    monkeypatch.setenv("PAIRSIFT_CURATOR", "owner")
    run_command("a", "veto", "--row", 0)
    run_command("b", "keep", "--row", 0)
    send_file("b", "a")
    assert get_cause("a") == "vetoed"


def test_only_author_can_clear_imported_veto(run_command, send_file, get_cause):
    run_command("a", "veto", "--row", 0)
    send_file("a", "b")
    assert "no decision left" in run_command("b", "undo").error_line
    assert "Still in effect: root@" in run_command("b", "keep", "--row", 0).out
    assert get_cause("b") == "vetoed"
    run_command("a", "clear", "--row", 0)
    assert "replaces 1 veto by root@" in send_file("a", "b")["notices"][0]
    assert get_cause("b") is None


def test_a_shared_file_and_a_git_merge_keep_both_peoples_decisions(run_command, get_cause, tmp_path):
    run_command("a", "veto", "--row", 0)
    run_command("b", "keep", "--row", 0)
    run_command("a", "decisions", "export", "shared.jsonl")
    assert "would be lost (1)" in run_command("b", "decisions", "export", "shared.jsonl").error_line
    (tmp_path / "merged.jsonl").write_text("".join(run_command(name, "decisions", "export", "-").out for name in "ab"))
    for name in "abc":
        run_command(name, "decisions", "import", "merged.jsonl")
        assert get_cause(name) == "vetoed"
    assert run_command("b", "decisions", "export", "shared.jsonl", "--json").json["decisions"] == 2


def test_a_copied_workspace_does_not_replace_a_veto(run_command, send_file, get_cause, tmp_path):
    run_command("a", "keep", "--row", 1)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    run_command("a", "veto", "--row", 0)
    run_command("b", "keep", "--row", 0)
    send_file("b", "a")
    assert get_cause("a") == "vetoed"


@pytest.fixture
def restore_copy(run_command, run_cli):
    """Restores a backup of workspace a as the workspace copy, so that both have the same id."""
    run_command("a", "keep", "--row", 1)
    run_command("a", "backup", "backup")
    assert run_cli("restore", "backup", "--workspace", "copy").status == 0


@pytest.mark.usefixtures("restore_copy")
def test_veto_from_restored_copy_survives_later_keep(run_command, send_file, get_cause):
    run_command("copy", "veto", "--row", 0)
    report = send_file("copy", "a")
    assert (report["new"], report["same"]) == (1, 1)
    assert "root@file" in report["notices"][0]
    assert "Still in effect: root@file" in run_command("a", "keep", "--row", 0).out
    assert send_file("copy", "a")["new"] == 0
    assert get_cause("a") == "vetoed"


@pytest.mark.usefixtures("restore_copy")
@pytest.mark.parametrize("source", ["b", "copy"])
@pytest.mark.parametrize(
    ("action", "clearing", "cause"), [("veto", ["clear"], "vetoed"), ("flag", ["flag", "--clear"], "chosen_flagged")]
)
def test_same_curator_reassigns_earlier_import(run_command, send_file, get_cause, source, action, clearing, cause):
    run_command(source, action, "--row", 0)
    send_file(source, "a")
    assert "notices" not in send_file(source, "a", "--same-curator")
    assert send_file(source, "a", "--same-curator")["new"] == 0
    for options in [], ["--same-curator"]:
        send_file("a", source, *options)
        assert [get_cause("a"), get_cause(source)] == [cause, cause]
    run_command("a", *clearing, "--row", 0)
    assert get_cause("a") is None


@pytest.mark.usefixtures("restore_copy")
def test_same_curator_retains_veto_from_another_file(run_command, send_file, get_cause):
    run_command("copy", "veto", "--row", 0)
    send_file("copy", "a")
    run_command("b", "keep", "--row", 0)
    send_file("b", "a", "--same-curator")
    assert get_cause("a") == "vetoed"


@pytest.mark.parametrize("chosen_name", ["ada", "root", None])
def test_same_curator_merges_decisions_from_two_workspaces(run_command, send_file, get_cause, monkeypatch, chosen_name):
    if chosen_name:
        monkeypatch.setenv("PAIRSIFT_CURATOR", chosen_name)
    run_command("a", "veto", "--row", 0)
    run_command("b", "keep", "--row", 0)
    report = send_file("b", "a", *[] if chosen_name else ["--same-curator"])
    assert report["notices"] == [f"The file replaces 1 veto by {chosen_name or 'root'}."]
    assert get_cause("a") is None
    assert run_command("a", "decisions", "export", "sent.jsonl", "--json").json["decisions"] == 1


def test_file_edited_in_spreadsheet_updates_source_workspace(run_command, get_cause, tmp_path):
    run_command("a", "veto", "--row", 0)
    run_command("a", "decisions", "export", "own.csv")
    (tmp_path / "edited.csv").write_bytes((tmp_path / "own.csv").read_bytes().replace(b"veto", b"keep"))
    assert run_command("a", "decisions", "import", "edited.csv", "--json").json["new"] == 1
    assert run_command("a", "decisions", "import", "own.csv", "--json").json["older"] == 1
    assert get_cause("a") is None
    assert {entry["curator"] for entry in run_command("a", "history", "--json").json} == {"root"}


@pytest.mark.parametrize(("local_action", "file_action"), [("keep", "veto"), ("veto", "keep")])
def test_conflicting_version_1_entry_gets_separate_curator_name(
    run_command, write_version_1, get_cause, local_action, file_action
):
    path = write_version_1((file_action, EARLY))
    run_command("a", local_action, "--row", 0)
    assert "would be lost" in run_command("a", "decisions", "export", path).error_line
    assert "root@file" in run_command("a", "decisions", "import", path).out
    assert get_cause("a") == "vetoed"
    assert run_command("a", "decisions", "import", path, "--json").json["new"] == 0
    assert run_command("a", "decisions", "export", path, "--json").json["decisions"] == 2


def test_version_1_files_of_two_people_keep_the_veto(run_command, write_version_1, get_cause):
    run_command("b", "decisions", "import", write_version_1(("veto", EARLY), ("keep", LATE), curator="ubuntu"))
    for decision in ("veto", EARLY), ("keep", LATE):
        run_command("a", "decisions", "import", write_version_1(decision, curator="ubuntu"))
    assert [get_cause("a"), get_cause("b")] == ["vetoed", "vetoed"]


def test_undo_does_not_revert_veto_imported_under_same_name(run_command, write_version_1, get_cause):
    assert "count as yours" in run_command("a", "decisions", "import", write_version_1(("veto", EARLY))).out
    assert [entry["curator"] for entry in run_command("a", "history", "--json").json] == ["root"]
    assert "imported from a file" in run_command("a", "undo").error_line
    assert "imported from a file" in run_command("a", "undo", "--dataset", "set").error_line
    assert get_cause("a") == "vetoed"


def test_a_name_in_another_letter_case_does_not_replace_a_veto(run_command, send_file, get_cause, monkeypatch):
    for workspace_name, curator, action in ("a", "alex", "veto"), ("b", "Alex", "keep"):
        monkeypatch.setenv("PAIRSIFT_CURATOR", curator)
        run_command(workspace_name, action, "--row", 0)
    send_file("b", "a")
    send_file("a", "b")
    assert [get_cause("a"), get_cause("b")] == ["vetoed", "vetoed"]


def test_a_veto_is_newer_than_the_keep_it_replaced_from_a_clock_that_is_ahead(
    run_command, send_file, get_cause, monkeypatch, tmp_path
):
    monkeypatch.setenv("PAIRSIFT_CURATOR", "ada")
    identity = run_command("a", "list", "--json").json[0]["identity"]
    (tmp_path / "ahead.csv").write_text(f"identity,action,decided_at\n{identity},keep,{get_future_time()}")
    run_command("a", "decisions", "import", "ahead.csv")
    run_command("a", "veto", "--row", 0)
    send_file("a", "b")
    assert run_command("b", "decisions", "import", "ahead.csv", "--json").json["older"] == 1
    assert get_cause("b") == "vetoed"


@pytest.mark.parametrize("same_curator", [False, True])
def test_history_page_has_same_curator_option(import_dataset, make_decision, get_causes, page, tmp_path, same_curator):
    import_dataset(data.make_pairs(1))
    decision = make_decision("veto", 0).entry
    record = {"version": 2, "identity": decision.subject.identity, "action": "keep", "curator": "tester@0123abcd"}
    (tmp_path / "file.jsonl").write_text(json.dumps(record | {"decided_at": get_future_time()}))
    page.goto("/history")
    page.get_by_label("Made by me elsewhere").set_checked(same_curator)
    page.get_by_label("Read a file back").set_input_files(tmp_path / "file.jsonl")
    expect(page.locator("#merged .warning")).to_contain_text("replaces 1 veto" if same_curator else "tester@0123abcd")
    assert get_causes() == [None if same_curator else "vetoed"]
