"""Names that match nothing: misspellings are errors, and other absent names are notices."""

import re

import pytest

from pairsift.core.exports.recipes import parse_recipe
from pairsift.core.filters.spelling import NameIndex
from pairsift.errors import UserError
from pairsift.services.exports.plan import plan_export
from pairsift.services.exports.request import ExportRequest
from support.data import DONE, make_pair, make_tap, make_trajectory

ERRORS = {
    "-app:wechta": "Did you mean app:wechat?",
    "app:clock,wecat": "Did you mean app:wechat?",
    '-app:" wechat"': "Did you mean app:wechat?",
    "-app:wechat;clock": "Did you mean app:wechat,clock?",
    "-task_id:wechat.Sned": "Did you mean task_id:wechat.Send?",
    "-task:Alarm": "Did you mean task:clock.Alarm?",
    "-task:wechta.*": "Did you mean task:wechat*?",
    "-model:gpt5.5": "Did you mean model:GPT-5.5?",
    "-chosen_model:gpt": "Did you mean chosen_model:GPT-5.5?",
    "-model:alibaba/qwen": "Did you mean model:qwen?",
    "-tag:loop": "Did you mean tag:footgun:loop?",
    "-tag:footgun:undo_strom": "Did you mean tag:footgun:undo_storm?",
    "-gate:slow": "gate:slow cannot exist",
    "-platform:mobil": "Did you mean platform:mobile?",
    "-pair_id:3": "32 hexadecimal digits",
    "-row:1.5": "an integer from 0",
    "-app:wechat|clock": "Write app:wechat,clock for either value",
}
NOTICES = {
    "-app:maps": ["-app:maps excludes nothing: no pair has it."],
    "app:clock,maps": ["app:maps matches nothing: no pair has it."],
    "-model:gpt-5.4": ["-model:gpt-5.4 excludes nothing: no pair has it. Did you mean model:GPT-5.5?"],
    "-tag:footgun:undo_storm": ["-tag:footgun:undo_storm excludes nothing: no pair has it."],
    "-platform:desktop": ["-platform:desktop excludes nothing: no pair has it."],
    "-row:4,5": ["-row:5 excludes nothing: no pair has it."],
    "-is:duplicate,vetoed": ["-is:vetoed excludes nothing: no pair matches it."],
    "-alrm": ["-alrm excludes nothing: no pair matches it."],
    "-(app:clock is:duplicate)": ["-(app:clock is:duplicate) excludes nothing: no pair matches it."],
    "not alarm": ["not is searched as text. To exclude a word, write -word."],
    "-app:clock -is:duplicate is:vetoed margin>9": [],
}


def make_named_pair(task_id, model="big"):
    return make_pair(
        make_trajectory(make_tap(1, 1), DONE, model=model, size=None),
        make_trajectory(make_tap(900, 900), DONE, score=0.0, size=None),
        task_id,
    )


def plan_recipe(snapshot, text):
    return plan_export(snapshot, ExportRequest(recipe=parse_recipe(text)))


@pytest.mark.parametrize("text", ERRORS)
def test_misspelled_or_impossible_value_is_an_error(snapshot, text):
    with pytest.raises(UserError, match=re.escape(ERRORS[text])):
        snapshot.find_rows(text)


@pytest.mark.parametrize("text", NOTICES)
def test_absent_value_is_a_notice(snapshot, text):
    snapshot.compile_filter(text)
    assert snapshot.list_notices(text) == NOTICES[text]


@pytest.mark.parametrize(
    ("value", "name"),
    [("webarena.17", "webarena.171"), ("gpt-5", "gpt-5.5"), ("webarena", "visualwebarena"), ("WifiOn", "WifiOff")],
)
def test_sibling_name_is_not_a_misspelling(value, name):
    index = NameIndex([name])
    assert (index.find_misspelled(value), index.find_abbreviated(value)) == (None, None)


def test_truncated_identity_suggests_the_full_one(varied_dataset, run_cli):
    identity = run_cli("list", "--json").json[2]["chosen"]["identity"]
    assert f"Did you mean id:{identity}?" in run_cli("list", f"--where=-id:{identity[:8]}").error_line
    assert f"Did you mean {identity}?" in run_cli("flag", "--run", identity[:12]).error_line


@pytest.mark.parametrize("where", ["-app:wechta", "-app:maps", "-row:5", f"-pair_id:{'0' * 32}"])
def test_bulk_decision_rejects_an_unknown_exclusion(varied_dataset, run_cli, client, where):
    assert "No pair has" in run_cli("veto", f"--where={where}").error_line
    assert client.post("/api/datasets/set/decisions", json={"action": "veto", "where": where}).status_code == 400
    assert run_cli("list", "--where", "is:vetoed", "--json").json == []


def test_bulk_decision_accepts_an_absent_gate_with_a_notice(varied_dataset, run_cli):
    result = run_cli("veto", "--where", "app:clock -tag:footgun:undo_storm")
    assert "-tag:footgun:undo_storm excludes nothing" in result.out + result.err
    assert [pair["row"] for pair in run_cli("list", "--where", "is:vetoed", "--json").json] == [2]


def test_name_in_another_dataset_is_not_a_misspelling(varied_dataset, import_dataset, client):
    def list_pairs():
        return client.get("/api/datasets/set/pairs", params={"q": "-app:cloak"})

    assert list_pairs().status_code == 400
    import_dataset([make_named_pair("cloak.Wear")], name="other")
    page = list_pairs().json()
    assert page["total"] == 5
    assert page["notices"][0].startswith("-app:cloak excludes nothing")


@pytest.mark.parametrize(
    "value",
    [
        '[" WECHAT.send ", "clock.Alarm\\u00a0"]',
        '"wechat.Send, clock.Alarm"',
        '"wechat.Send clock.Alarm"',
        '"""\nwechat.Send\nclock.Alarm\n"""',
        '["wechat.Send (chat)", "clock.Alarm;notes.Gone"]',
    ],
)
def test_evaluation_tasks_accept_ordinary_spellings(snapshot, value):
    plan = plan_recipe(snapshot, f"evaluation_tasks = {value}")
    assert (plan.rows.to_list(), plan.notices) == ([1, 3], [])


def test_evaluation_tasks_report_misspellings_and_an_ineffective_list(snapshot):
    assert plan_recipe(snapshot, 'evaluation_tasks = ["wechat.Sned", "notes.Gone"]').notices == [
        "The evaluation tasks exclude nothing: no pair touches any of them.",
        "The evaluation task wechat.Sned matches nothing. Did you mean wechat.Send?",
    ]


def test_chosen_models_are_split_and_checked(snapshot):
    assert plan_recipe(snapshot, 'chosen_models = "Qwen, gpt-5.5"').rows.to_list() == [0, 1, 2, 3]
    plan = plan_recipe(snapshot, 'chosen_models = ["qwen", "claude"]')
    assert (plan.rows.to_list(), plan.notices) == ([2], ["chosen_model:claude matches nothing: no pair has it."])
    with pytest.raises(UserError, match=r"Did you mean chosen_model:qwen\?"):
        plan_recipe(snapshot, 'chosen_models = ["gpt-5.5", "qwne"]')


def test_recipe_entry_that_is_an_id_is_not_split(import_dataset, run_cli, tmp_path):
    import_dataset([make_named_pair("a, b"), make_named_pair("a")])
    (tmp_path / "recipe.toml").write_text('evaluation_tasks = ["a, b"]')
    assert run_cli("export", tmp_path / "out", "--recipe", tmp_path / "recipe.toml", "--json").json["rows"] == 1


def test_commands_print_notices(varied_dataset, run_cli, tmp_path):
    (tmp_path / "recipe.toml").write_text('where = "-app:maps"')
    for arguments in (
        ("list", "--where=-app:maps"),
        ("views", "save", "view", "--where=-app:maps"),
        ("audit", "--recipe", tmp_path / "recipe.toml"),
        ("export", tmp_path / "out", "--recipe", tmp_path / "recipe.toml"),
    ):
        result = run_cli(*arguments)
        assert result.status == 0
        assert "-app:maps excludes nothing" in result.err + result.out, arguments


def test_pairing_accepts_ordinary_spellings(varied_dataset, run_cli):
    def preview_pairing(*options):
        return run_cli("pair", "new", "--preview", "--json", *options)

    expected = preview_pairing(
        "--chosen-model", "openai/GPT-5.5", "--chosen-model", "qwen", "--ignore-gate", "footgun:loop"
    )
    assert expected.json["pairs"] > 0
    assert preview_pairing("--chosen-model", "gpt–5.5, QWEN ", "--ignore-gate", "Footgun:Loop").json == expected.json
    assert "Did you mean qwen?" in preview_pairing("--rejected-model", "qwne").error_line
    assert "Did you mean footgun:loop?" in preview_pairing("--ignore-gate", "loop").error_line
