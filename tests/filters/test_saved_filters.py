import pytest

from pairsift.errors import UserError
from pairsift.formats.csv_reader import read_csv_rows
from pairsift.formats.task_lists import parse_task_list

EXISTING_IDS = {"wechat.send", "clock.alarm"}
EXPECTED_IDS = ["notes.gone", "wechat.send", "clock.alarm"]
LIST_FORMATS = {
    "plain": "notes.Gone\nwechat.Send\nclock.Alarm\n",
    "windows": "\ufeffnotes.Gone\r\n\r\n WECHAT.SEND \r\nclock.Alarm\r\nwechat.send",
    "one line": "notes.Gone, wechat.Send, clock.Alarm",
    "title and comment": "Our test split\nnotes.Gone\n# messaging\nwechat.Send\nclock.Alarm",
    "header": "Task ID\nnotes.Gone\nwechat.Send\nclock.Alarm",
    "title, semicolons": "Eval, March;;\n;;\nid;Task_Id;rate\n1;notes.Gone;0,5\n2;wechat.Send;0,1\n3;clock.Alarm;1\n",
    "tabs, no header": '1\tnotes.Gone\t"a, b"\n2\twechat.Send\tc\n3\tclock.Alarm\t"d\ne"',
    "id is a counter": "id,name\n1,notes.Gone\n2,wechat.Send\n3,clock.Alarm",
    "annotated first line": "notes.Gone (notes)\nwechat.Send - flaky\nclock.Alarm  # new",
    "fence and totals": "```csv\ntask,runs\nnotes.Gone,1\nwechat.Send,2\nclock.Alarm,3\nTotal,6\n```",
    "annotations on one line": "notes.Gone (hard) wechat.Send (easy)\nclock.Alarm (see notes.md)",
    "spaces": "notes.Gone wechat.Send clock.Alarm",
    "bullets": "Test split\n- notes.Gone\n* `wechat.Send`\n3. clock.Alarm",
    "quoted": "'notes.Gone', “wechat.Send”，clock.Alarm.",
    "label": "Evaluation tasks: notes.Gone, wechat.Send, clock.Alarm",
    "numbered rows": "#1,notes.Gone,easy\n#2,wechat.Send,easy\n#3,clock.Alarm,easy",
    "excel's separator line": "sep=;\ntask;note\nnotes.Gone;a,b,c\nwechat.Send;a,b,c\nclock.Alarm;a,b,c",
}


@pytest.mark.parametrize("form", LIST_FORMATS)
def test_every_list_format_parses_to_same_ids(form):
    assert [task.lower() for task in parse_task_list(LIST_FORMATS[form].encode(), EXISTING_IDS).ids] == EXPECTED_IDS


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("wechat.Send".encode("utf-16"), "not UTF-8"),
        (b"\n \n", "no task id"),
        (b"a,b\nc,d\n", "which column"),
        (b'a\n"b\nc\n', "Row 2 opens a quote"),
        (b'["wechat.Send"]', "JSON"),
    ],
)
def test_invalid_list_raises_specific_error(data, cause):
    with pytest.raises(UserError, match=cause):
        parse_task_list(data, EXISTING_IDS)


@pytest.mark.parametrize(
    "template",
    [
        "{0}, {1}, {2},\n{3}, {4}, {5}\n",
        "task_id\n{0},{1},{2}\n{3},{4},{5}",
        "{0};{1}\n{2},{3},{4}\n{5}",
        "{0}\t{1}\t{2}\t{3}\n{4} (new)\t{5}",
    ],
)
@pytest.mark.parametrize("id_format", ["clock.Task{}", "MarkorNote{}", "task-{}", "17{}"])
def test_ids_of_other_datasets_are_read_from_every_column(template, id_format):
    expected_ids = [id_format.format(index) for index in range(6)]
    assert parse_task_list(template.format(*expected_ids).encode(), {expected_ids[0].lower()}).ids == expected_ids


def test_ids_with_spaces_are_not_titles():
    assert parse_task_list(b"open the map\nsend a mail", {"send a mail"}).ids == ["open the map", "send a mail"]


def test_replacing_a_list_or_view_reports_the_previous_content(varied_dataset, run_cli, tmp_path):
    for content in ("wechat.Send\nclock.Alarm", "CLOCK.alarm"):
        (tmp_path / "ids.txt").write_text(content)
        result = run_cli("task-lists", "save", "eval", tmp_path / "ids.txt", "--json")
    assert result.json["removed"] == ["wechat.Send"]
    run_cli("views", "save", "Chats", "--where", "app:wechat")
    assert "whose filter was: app:wechat" in run_cli("views", "save", "chats", "--where", "app:clock").err


def test_id_after_an_id_like_label_is_extracted():
    assert {"wechat.Send", "clock.Alarm"} <= set(parse_task_list(b"fold_1: wechat.Send, clock.Alarm", EXISTING_IDS).ids)


def test_column_is_selected_by_heading_or_number():
    data = b"ours,theirs\na,wechat.Send\nb,c\n"
    assert parse_task_list(data, EXISTING_IDS, "Ours").ids == ["a", "b"]
    assert parse_task_list(b"a,b\nc,d", EXISTING_IDS, "2").ids == ["b", "d"]
    with pytest.raises(UserError, match="no column headed 'mine'"):
        parse_task_list(data, EXISTING_IDS, "mine")


def test_csv_reader_preserves_blank_rows():
    assert read_csv_rows(b'a;"b;1"\r\n;\r\n\r\nc; d') == [["a", "b;1"], [], [], ["c", "d"]]


def test_cli_saves_task_list_and_prints_unmatched_ids(varied_dataset, run_cli, tmp_path):
    (tmp_path / "ids.csv").write_text("task\nCLOCK.alarm\nosworld_chrome_0a1b2c3d\nnotes.Gone\n")
    result = run_cli("task-lists", "save", "Our eval", tmp_path / "ids.csv")
    assert "finds 2 pairs" in result.out
    assert "Matches nothing: notes.Gone" in result.out
    assert [pair["row"] for pair in run_cli("list", "--where", 'touches:"our eval"', "--json").json] == [2, 3]
    assert run_cli("task-lists", "list", "--json").json[0]["unmatched"] == ["notes.Gone"]
    assert "missing.csv" in run_cli("task-lists", "save", "x", tmp_path / "missing.csv").error_line
    assert run_cli("task-lists", "delete", "our eval").status == 0
    assert "no saved list" in run_cli("list", "--where", 'touches:"Our eval"').error_line


def test_task_list_is_replaced_atomically(varied_dataset, client):
    assert client.put("/api/datasets/set/task-lists/eval", content="wechat.Send").json()["pairs"] == 2
    assert client.put("/api/datasets/set/task-lists/EVAL", content="clock.Alarm").json()["pairs"] == 1
    assert client.put("/api/datasets/set/task-lists/eval", content=b"\xff").status_code == 400
    assert [task_list["task_ids"] for task_list in client.get("/api/datasets/set/task-lists").json()] == [
        ["clock.Alarm"]
    ]
    assert client.delete("/api/task-lists/eval").status_code == 200
    assert client.get("/api/task-lists/eval").status_code == 404


def test_cli_and_api_share_views(varied_dataset, client, run_cli):
    assert run_cli("views", "save", "Chats", "--where", "app:wechat", "--sort", "-margin").status == 0
    assert client.get("/api/views").json() == [{"name": "Chats", "filter": "app:wechat", "sort": "-margin"}]
    assert client.post("/api/datasets/set/views", json={"name": "Chats", "filter": "ap:x"}).status_code == 400
    assert client.post("/api/datasets/set/views", json={"name": "a/b"}).status_code == 400
    assert run_cli("views", "show", "chats").out == "app:wechat\n"
    assert run_cli("views", "delete", "Chats").status == 0
    assert run_cli("views", "list", "--json").json == []
    assert client.delete("/api/views/Chats").status_code == 404


def test_facets_reflect_decisions(varied_dataset, client):
    client.post("/api/datasets/set/decisions", json={"action": "veto", "row": 0})
    response = client.get("/api/datasets/set/facets", params={"q": "app:wechat"}).json()
    assert response["total"] == 3
    assert response["facets"]["left_out"] == [{"value": "vetoed", "pairs": 2, "term": "left_out:vetoed"}]
