import csv
import io
import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pairsift.core.decisions.ledger import normalize_reason
from pairsift.core.decisions.merge import DecisionEntry
from pairsift.errors import UserError
from pairsift.formats.decision_files import parse_decision_file, serialize_decision_file
from pairsift.services.decisions.import_export import import_decision_file, list_decision_entries
from pairsift.store.decision_history import count_decisions
from pairsift.store.workspace import Workspace
from support import data
from support.data import make_pair
from support.trajectories import make_bad_trajectory, make_good_trajectory

IDENTITY = "0123456789abcdef" * 2
DECISION_FILE_URL = "/api/decisions/file"


@pytest.fixture
def other_workspace(tmp_path):
    with closing(Workspace(tmp_path / "elsewhere")) as opened_workspace:
        yield opened_workspace


@pytest.fixture
def download_file(client):
    return lambda file_format="jsonl": client.get(DECISION_FILE_URL, params={"format": file_format}).content


@pytest.mark.parametrize("name", ["决定 [1].jsonl", "decisions.CSV"])
def test_every_action_round_trips_to_another_workspace(import_dataset, make_decision, run_cli, tmp_path, name):
    rows = [make_pair(make_good_trajectory(n), make_bad_trajectory(n)) for n in range(4)]
    import_dataset(rows)
    make_decision("flag", 0, step=1, reason='=1+1, "so"\n第二行')
    make_decision("approve", 1, curator="ann")
    make_decision("repair", 0)
    make_decision("veto", 2, curator="ann")
    make_decision("keep", 2)
    make_decision("correct", 3, value=-0.5)
    make_decision("note", 3, side="rejected", step=0, reason="Here")
    assert run_cli("decisions", "export", tmp_path / name).out.startswith("Wrote 7 decisions")
    workspace_option = "--workspace", tmp_path / "there"
    run_cli("import", data.write_pairs(tmp_path / "next.parquet", rows[::-1]), *workspace_option)
    report = run_cli("decisions", "import", tmp_path / name, "--json", *workspace_option).json
    assert report == {"new": 7, "same": 0, "older": 0, "foreign": 0, "unmatched": []}
    assert [pair["left_out"] for pair in run_cli("list", "--json", *workspace_option).json] == [
        "no_margin",
        "vetoed",
        None,
        None,
    ]
    assert run_cli("decisions", "import", tmp_path / name, "--json", *workspace_option).json["same"] == 7
    assert len(run_cli("history", "--json", *workspace_option).json) == 7
    assert "Flagged a chosen run of clock.Open at its 2nd step" in run_cli("history", *workspace_option).out
    run_cli("decisions", "export", tmp_path / f"again-{name}", *workspace_option)
    assert (tmp_path / f"again-{name}").read_bytes() == (tmp_path / name).read_bytes()


def test_bulk_decision_exports_task_replacement_and_latest_decision_per_pair(
    import_dataset, make_decision, download_file
):
    import_dataset(
        [
            make_pair(make_good_trajectory(n), make_bad_trajectory(n), task)
            for task in ("a.One", "b.Two")
            for n in range(2)
        ]
    )
    make_decision("keep", where="")
    make_decision("veto", 1)
    make_decision("flag", 0)
    make_decision("flag", 2)
    make_decision("repair", where="")
    lines = [json.loads(line) for line in download_file().splitlines()]
    verdicts = sorted((line["task_id"], line["action"]) for line in lines if line["action"] in ("keep", "veto"))
    assert verdicts == [("a.One", "keep"), ("a.One", "veto"), ("b.Two", "keep"), ("b.Two", "keep")]
    repairs = [line for line in lines if line["action"] == "repair"]
    assert [line["task_id"] for line in repairs] == ["a.One", "b.Two"]
    assert len({line["replacement"] for line in repairs}) == 2


def test_new_decision_changes_single_line(import_dataset, make_decision, download_file):
    import_dataset(data.make_pairs(5))
    make_decision("veto", where="-row:2")
    before = download_file().splitlines()
    make_decision("keep", 2)
    assert [line for line in download_file().splitlines() if b'"keep"' not in line] == before


def test_import_order_does_not_change_latest_decision(import_dataset, make_decision, download_file, other_workspace):
    import_dataset(data.make_pairs(1))
    files = []
    for action, row_index in [("veto", 0), ("keep", 0), ("undo", None), ("undo", None)]:
        make_decision(action, row_index)
        files.append(download_file())
    for number, expected_action, older in [
        (0, "veto", 0),
        (2, "veto", 0),
        (1, "veto", 1),
        (3, "clear", 0),
        (0, "clear", 1),
    ]:
        assert import_decision_file(other_workspace, files[number], "nobody").older == older
        assert [entry.action for entry in list_decision_entries(other_workspace)] == [expected_action]
    assert parse_decision_file(files[3] + files[0])[0].action == "clear"
    assert import_decision_file(other_workspace, files[3] + files[0], "nobody").same == 1


def test_import_ignores_whitespace_changes_in_reason(workspace, import_dataset, make_decision, download_file):
    import_dataset(data.make_pairs(1))
    make_decision("veto", 0, reason="Both fail")
    assert (
        import_decision_file(
            workspace, download_file("csv").replace(b"Both fail", "Both\u00a0fail".encode()), "tester"
        ).same
        == 1
    )


def test_edited_entry_is_imported_once_and_undated_entry_overrides_nothing(
    import_dataset, make_decision, download_file, client, get_causes
):
    import_dataset(data.make_pairs(1))
    identity = make_decision("veto", 0).entry.subject.identity
    original = download_file("csv")
    edited = original.replace(b"veto", b"keep")
    assert client.post(DECISION_FILE_URL, content=edited, params={"dry_run": True}).json()["new"] == 1
    assert get_causes() == ["vetoed"]
    assert client.post(DECISION_FILE_URL, content=edited).json()["new"] == 1
    undated = f"identity,action\n{identity},veto"
    assert [client.post(DECISION_FILE_URL, content=content).json()["older"] for content in (original, undated)] == [
        1,
        1,
    ]
    assert get_causes() == [None]
    client.post(DECISION_FILE_URL, content=undated, params={"overwrite": True})
    assert get_causes() == ["vetoed"]


def test_unmatched_identities_are_reported_and_apply_after_dataset_import(
    import_dataset, make_decision, download_file, run_cli, tmp_path
):
    import_dataset(data.make_pairs(2))
    identity = make_decision("veto", 1).entry.subject.identity
    (tmp_path / "file").write_bytes(download_file())
    workspace_option = "--workspace", tmp_path / "there"
    assert f"{identity}  veto  app1.Task1" in run_cli("decisions", "import", tmp_path / "file", *workspace_option).out
    run_cli("import", tmp_path / "sources" / "set.parquet", *workspace_option)
    assert [pair["verdict"] for pair in run_cli("list", "--json", *workspace_option).json] == [None, "veto"]


def test_non_owner_cannot_import_decisions_of_other_curators(workspace):
    result = import_decision_file(
        workspace,
        f"identity,action,curator\n{IDENTITY},veto,ann\n{IDENTITY},keep,BOB".encode(),
        "bob",
        importer_only=True,
    )
    assert (result.new, result.foreign) == (1, 1)
    assert [(entry.curator, entry.action) for entry in list_decision_entries(workspace)] == [("bob", "keep")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Identity;Action;My comment;Due\n{IDENTITY};veto;ask Ana;", "column 'My comment', column 'Due'"),
        (f"Our review\nidentity,action,\n{IDENTITY},veto,ask Ana", "title row 1, unnamed column 3"),
        (json.dumps({"Identity": IDENTITY, "action": "veto", "comment": "ask Ana"}), "key 'comment'"),
    ],
)
def test_export_does_not_overwrite_user_content(run_cli, tmp_path, text, expected):
    path = tmp_path / "decisions.csv"
    path.write_text(text)
    run_cli("decisions", "import", path)
    assert f"would be lost: {expected}. " in run_cli("decisions", "export", path).error_line
    assert path.read_text() == text
    assert run_cli("decisions", "export", path, "--overwrite").status == 0
    assert run_cli("decisions", "export", path, "--json").json["decisions"] == 1


def test_export_does_not_overwrite_unimported_decisions(import_dataset, make_decision, run_cli, tmp_path):
    import_dataset(data.make_pairs(1))
    make_decision("veto", 0)
    path = tmp_path / "decisions.jsonl"
    for text in ("My thesis", json.dumps({"identity": IDENTITY, "action": "veto", "curator": "ann"})):
        path.write_text(text)
        assert "--overwrite" in run_cli("decisions", "export", path).error_line
        assert path.read_text() == text
    run_cli("decisions", "import", path)
    assert run_cli("decisions", "export", path, "--json").json["decisions"] == 2
    make_decision("keep", 0)
    assert run_cli("decisions", "export", path, "--json").json["decisions"] == 2
    assert len(run_cli("decisions", "export", "-", "--dataset", "set").out.splitlines()) == 1


@pytest.mark.parametrize(
    "text",
    [
        f"identity,action,value,decided_at\n{IDENTITY},correct,0.5,2020-01-02T03:04:05Z\n",
        f"\ufeffOur review\r\n\r\nAction;Decided At;VALUE;Identity;Mine\r\n;;;;\r\n"
        f"Correct;2020-01-02 04:04:05+01:00;0,5; {IDENTITY.upper()} ;x\r\n",
        f"\tidentity\taction\tvalue\tdecided_at\n0\t{IDENTITY}\tcorrect\t5E-01\t2020-01-02 03:04:05\n",
        f'\ufeff\r\n{{"Identity": "{IDENTITY}", "action": "CORRECT", "value": "0.5", "step": null, "version": 1.0, '
        '"decided_at": "2020-01-02T03:04:05.000Z"}\r\n\r\n',
    ],
    ids=["plain", "spreadsheet", "tabs", "json"],
)
def test_parser_accepts_csv_dialects_and_json_lines(text):
    assert parse_decision_file(text.encode()) == [
        DecisionEntry(IDENTITY, "correct", "", "2020-01-02T03:04:05.000Z", value=0.5)
    ]


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("1.2E+31,veto", "Row 3: the identity '1.2E\\+31'"),
        (f"{IDENTITY},delete", "action 'delete'"),
        (f"{IDENTITY},veto,3", "format version 3"),
        (f"{IDENTITY},veto,1,01/02/2020", "decided_at"),
        (f"{IDENTITY},veto,1,2999-01-01", "future"),
        (f"{IDENTITY},correct,1,,nan", "out of range"),
        (f'{IDENTITY},correct,1,,"1,000"', "plain number"),
        (f"{IDENTITY},note", "step"),
        (f"{IDENTITY},repair", "replacement"),
        (f"{IDENTITY},veto,1,,,stray", "more values"),
        (f'{IDENTITY},"veto', "quote"),
        ("<<<<<<< HEAD", "git conflict"),
    ],
)
def test_invalid_record_is_reported_and_aborts_import(workspace, line, expected_message):
    with pytest.raises(UserError, match=expected_message):
        import_decision_file(
            workspace, f"identity,action,version,decided_at,value\n{IDENTITY},keep\n{line}\n".encode(), "ann"
        )
    assert count_decisions(workspace) == 0


@given(
    st.text(st.sampled_from("=+-@' \t\n,;\"a\u2028") | st.characters(codec="utf-8")).map(normalize_reason).filter(bool)
)
def test_any_text_round_trips_with_formulas_escaped(text):
    entry = DecisionEntry(IDENTITY, "veto", text, "2020-01-02T03:04:05.000Z", text, task_id=text)
    written = serialize_decision_file([entry], "csv")
    assert parse_decision_file(written) == parse_decision_file(serialize_decision_file([entry], "jsonl")) == [entry]
    values = [value for line in csv.reader(io.StringIO(written.decode(), newline="")) for value in line]
    assert not any(value.startswith(tuple("=+-@\t\r")) for value in values)


@pytest.mark.parametrize(
    "reason",
    ["taps Send; nothing happens\nthen loops; never submits", "step\taction\n3\ttap", "a;b\nidentity;action\nc;d"],
)
def test_delimiter_detection_ignores_separators_in_reasons(reason):
    entries = [
        DecisionEntry(f"{number:032x}", "veto", "ann", "2020-01-02T03:04:05.000Z", reason) for number in range(5)
    ]
    assert parse_decision_file(serialize_decision_file(entries, "csv")) == entries
