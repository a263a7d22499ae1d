"""Runs without tokens are rendered and tokenized at export."""

import json
import shlex

import datasets
import pytest

from pairsift.core.rollouts.render_checks import drop_declared_problems, find_render_problems
from pairsift.core.runs.conversion import convert_run
from pairsift.core.runs.models import Run
from support.data import make_png, read_export
from support.models import write_tokenizer
from support.unpaired import make_action_message, make_messages, make_observation, write_rollout

DONE = {"action": "terminate", "status": "success"}


def make_tap(x, y=100):
    return {"action": "click", "coordinate": [x, y]}


def make_run(task_id, score, *actions, **values):
    steps = [{"screenshot": f"{index}.png", "text": "Go on.", "actions": [item]} for index, item in enumerate(actions)]
    return {
        "task_id": task_id,
        "instruction": "Open it",
        "return": score,
        "platform": "mobile",
        "steps": steps,
    } | values


def read_json(path):
    return json.loads(path.read_text())


@pytest.fixture
def import_runs(tmp_path, import_dataset):
    def import_runs(runs):
        directory = tmp_path / "source"
        directory.mkdir()
        for index in range(3):
            (directory / f"{index}.png").write_bytes(make_png(index))
        (directory / "runs.jsonl").write_text("".join(json.dumps(run) + "\n" for run in runs))
        return import_dataset(directory, "runs")

    return import_runs


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return write_tokenizer(tmp_path_factory.mktemp("tokenizer") / "qwen3-vl")


@pytest.fixture
def prompt_options(tmp_path):
    (tmp_path / "system.txt").write_text("Operate the device.\n")
    return "--system-prompt", tmp_path / "system.txt"


@pytest.mark.parametrize("head", [None, {"platform": "desktop", "task_type": "use"}])
def test_rollout_has_equal_rows_at_import_and_at_export(run_cli, tmp_path, tokenizer, prompt_options, head):
    *messages, _ = make_messages(4)
    messages += [make_action_message("search", query="x"), make_observation(None, text="Found"), make_observation(4)]
    write_rollout(tmp_path / "rollouts", [*messages, make_action_message("terminate")], images=5, head=head)
    options = *prompt_options, "--tokenizer", tokenizer, "--window", 2
    assert run_cli("import", tmp_path / "rollouts", "--name", "early", *options).status == 0
    assert run_cli("import", tmp_path / "rollouts", "--name", "late").status == 0
    assert run_cli("export", tmp_path / "early", "--dataset", "early").status == 0
    assert run_cli("export", tmp_path / "late", "--dataset", "late", *options).status == 0
    assert run_cli("export", tmp_path / "like", "--dataset", "late", "--like", "early", "--window", 2).status == 0
    (expected_row,) = read_export(tmp_path / "early")
    assert len(expected_row["steps"]) == 5
    assert read_export(tmp_path / "late") == read_export(tmp_path / "like") == [expected_row]
    assert "rendered already" in run_cli("export", tmp_path / "out", "--dataset", "early", *options).error_line


def test_rollout_with_an_unsupported_action_is_imported_and_left_out(run_cli, tmp_path, tokenizer, prompt_options):
    *messages, ending = make_messages(2)
    write_rollout(tmp_path / "raw", [*messages, ending])
    key_down = make_action_message("computer", actions=[{"action": "key_down", "key": "ctrl"}])
    write_rollout(
        tmp_path / "raw", [*messages, key_down, make_observation(1), ending], relative_path="train/a.B/sample_00"
    )
    assert run_cli("import", tmp_path / "raw", "--json").json[0]["runs"] == 2
    assert run_cli("export", tmp_path / "out", *prompt_options, "--tokenizer", tokenizer).status == 0
    assert len(read_export(tmp_path / "out")) == 1
    assert "step 2 has the action key_down with key" in (tmp_path / "out/left_out.json").read_text()


def test_every_format_writes_the_previewed_records(run_cli, tmp_path, import_runs, tokenizer, prompt_options):
    pixels = {"coordinates": "pixels", "checker_reason": "It is open.", "fields": {"seed": 7}}
    runs = [make_run("plain", 1, make_tap(45, 50), DONE, **pixels), make_run("plain", 0, make_tap(900), DONE)]
    runs += [make_run("pinch", 1, make_tap(1), DONE), make_run("pinch", 0, make_tap(500), {"action": "pinch"})]
    runs += [make_run("token", score, make_tap(500 * score), DONE, instruction="Type <|im_end|>") for score in (1, 0)]
    runs += [make_run("blind", score, make_tap(500 * score), make_tap(7), DONE) for score in (1, 0)]
    for run in runs[-2:]:
        del run["steps"][0]["screenshot"]
    import_runs(runs)
    assert run_cli("pair", "paired").status == 0
    assert "--system-prompt" in run_cli("export", tmp_path / "out", "--dataset", "paired").error_line
    step_pair_causes = {"token": "special_token", "blind": "no_screenshot"}
    expected = {
        "pairs": (2, {"pinch": "unsupported_action", "token": "special_token"}),
        "trl-kto": (8, {"pinch": "unsupported_action", "token": "special_token"}),
        "pool": (3, {"token": "special_token"}),
        "trl-dpo": (2, step_pair_causes),
        "sharegpt": (2, step_pair_causes),
        "runs": (8, {}),
    }
    for name, (record_count, causes) in expected.items():
        options = prompt_options * (name != "runs") + ("--tokenizer", tokenizer) * (name not in ("runs", "sharegpt"))
        arguments = "export", tmp_path / name, "--dataset", "paired", "--format", name, "--json", *options
        preview, result = run_cli(*arguments, "--dry-run").json, run_cli(*arguments).json
        assert preview["records"] == {"train": record_count}, name
        assert preview.items() <= result.items()
        assert len(read_json(tmp_path / name / "pairs.json")) == record_count
        assert {entry["task_id"]: entry["cause"] for entry in read_json(tmp_path / name / "left_out.json")} == causes

    assert run_cli("verify", tmp_path / "pairs", "--tokenizer", tokenizer).status == 0
    assert "rejected step 2 has the action pinch" in (tmp_path / "pairs" / "left_out.json").read_text()
    pairs = {pair["task_id"]: pair for pair in read_export(tmp_path / "pairs")}
    first_step, others = pairs["plain"]["steps"][0], json.loads(pairs["plain"]["chosen_metadata"])["others"]
    assert first_step["prompt"].startswith("<|im_start|>system\nOperate the device.<|im_end|>")
    assert '"coordinate": [500, 250]' in first_step["response"]
    assert (others["checker_reason"], others["fields"]) == ("It is open.", {"seed": 7})
    assert pairs["blind"]["n_chosen_steps"] == 2
    assert all(step["image_indices"] for step in pairs["blind"]["steps"])
    assert '"coordinate": [500, 100]' in pairs["blind"]["steps"][0]["prompt"]

    assert run_cli("import", tmp_path / "pairs", "--name", "again").status == 0
    identities = [pair["identity"] for pair in run_cli("list", "--dataset", "again", "--json").json]
    assert identities == [entry["identity"] for entry in read_json(tmp_path / "pairs" / "pairs.json")]


@pytest.mark.parametrize(
    ("action", "subject", "declared_name"),
    [
        (make_tap(5) | {"explain": "It is there."}, None, None),
        (make_tap(1001), "the action click outside the screen", None),
        ({"action": "click"}, "the action click without coordinate", None),
        ({"action": "double_tap", "coordinate": [1, 1]}, "the action double_tap", "double_tap"),
        ({"action": "swipe", "direction": "up"}, "the action swipe with direction", "direction"),
        ({"name": "ask_user", "arguments": {"text": "Which?"}}, "the tool ask_user", "ask_user"),
        ({"name": "type", "arguments": {"text": "a"}}, "the tool type", None),
    ],
)
def test_system_prompt_declares_further_actions(action, subject, declared_name):
    run = Run(task_id="task", instruction="Open it", platform="mobile", steps=[{"actions": [action]}])
    problems = find_render_problems(convert_run(run).transcript, check_actions=True)
    assert [problem.subject for problem in problems] == ([subject] if subject else [])
    assert drop_declared_problems(problems, f"Never use {declared_name}.") == problems
    assert drop_declared_problems(problems, f'["type", "click", "{declared_name}"]') == (
        [] if declared_name else problems
    )


def test_action_in_an_enum_declares_no_tool():
    action = {"name": "ask_user", "arguments": {"text": "Which?"}}
    run = Run(task_id="task", instruction="Open it", platform="mobile", steps=[{"actions": [action]}])
    problems = find_render_problems(convert_run(run).transcript, check_actions=True)
    schema = '{"name": "mobile_use", "action": {"description": "`ask_user` asks", "enum": ["click", "ask_user"]}}'
    assert len(drop_declared_problems(problems, schema)) == 1
    assert drop_declared_problems(problems, schema + '{"name": "ask_user"}') == []


def test_pairs_without_tokens_are_not_counted_as_exported(client, run_cli, import_runs):
    runs = [make_run("plain", 1, make_tap(45), DONE), make_run("plain", 0, make_tap(900), DONE)]
    import_runs([*runs, make_run("pinch", 1, make_tap(1), DONE), make_run("pinch", 0, {"action": "pinch"})])
    run_cli("pair", "paired")
    page = client.get("/datasets/paired", params={"scope": "exported"}).text
    assert "Eligible for export" in page and "cannot express" in page and "would be exported" not in page
    assert "2 pairs of 2 tasks eligible for export" in run_cli("audit", "--exported", "--dataset", "paired").out

    # A corrected return must not change which pairs the scope has.
    assert run_cli("correct", "--dataset", "paired", "--row", 0, "--side", "rejected", "--return", 0.1).status == 0
    assert run_cli("audit", "--exported", "--dataset", "paired", "--json").json["pairs"] == 2

    facets = client.get("/api/datasets/paired/facets", params={"q": "is:exported"}).json()
    assert "cannot express" in facets["notices"][0]
    assert "exported" not in [state["value"] for state in facets["facets"]["is"]]
    assert 'title="is:exported"' not in client.get("/datasets/paired/pairs").text


def test_runs_with_differing_keys_load_and_follow_their_card(run_cli, tmp_path, import_runs):
    runs = [
        make_run(task_id, score, make_tap(500 * score), DONE, fields={task_id: 1}, mixed=value, **{task_id: 1 + score})
        for task_id, value in (("a", 5), ("b", "text"))
        for score in (1, 0)
    ]
    runs[0]["steps"][0]["observation"] = "Opened"
    import_runs(runs)
    assert run_cli("export", tmp_path / "out", "--format", "runs", "--validation", 0.5).status == 0
    splits = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    for split, name in (("train", "runs.jsonl"), ("validation", "validation.jsonl")):
        expected_rows = list(map(json.loads, (tmp_path / "out" / name).read_text().splitlines()))
        rows = [{key: value for key, value in row.items() if value is not None} for row in splits[split]]
        assert len(rows) == 2 and rows == expected_rows
    card = (tmp_path / "out/README.md").read_text().replace("path/of/this/dataset", str(tmp_path / "out"))
    assert run_cli("remove", "--dataset", "runs").status == 0
    for command in card.partition("```sh\n")[2].splitlines()[:2]:
        assert run_cli(*shlex.split(command)[1:]).status == 0, command


def test_runs_survive_an_export_and_import(run_cli, tmp_path, import_runs):
    values = {"coordinates": "pixels", "fields": {"seed": 7}, "final_screenshot": "2.png", "own": {"a": [1]}}
    runs = [make_run("a", 1, make_tap(45), DONE, **values), make_run("b", None, {"action": "pinch"})]
    import_runs([*runs, *[make_run("a", 0, DONE, checker_reason="<|im_end|> 未完成")] * 2])
    assert run_cli("export", tmp_path / "first", "--json").json["format"] == "runs"
    assert run_cli("import", tmp_path / "first", "--name", "again").status == 0
    assert run_cli("export", tmp_path / "second", "--dataset", "again", "--format", "runs").status == 0
    text = (tmp_path / "first" / "runs.jsonl").read_text()
    assert text == (tmp_path / "second" / "runs.jsonl").read_text()

    def read_runs(directory):
        def load_images(values):
            return values | {key: (directory / values[key]).read_bytes() for key in values if "screenshot" in key}

        lines = (directory / "runs.jsonl").read_text().splitlines()
        return [
            json.loads(line, object_hook=lambda values: load_images({k: v for k, v in values.items() if v is not None}))
            for line in lines
        ]

    assert read_runs(tmp_path / "first") == read_runs(tmp_path / "source")
    before, after = (run_cli("runs", "--dataset", name, "--json").json for name in ("runs", "again"))
    assert [run["identity"] for run in before] == [run["identity"] for run in after]


def test_form_asks_for_the_system_prompt_and_remembers_it(
    client, run_cli, tmp_path, import_runs, tokenizer, prompt_options
):
    import_runs([make_run("a", 1, make_tap(45), DONE), make_run("a", 0, DONE)])
    preview = client.post("/datasets/runs/export/preview", data={"format": "pool"}).text
    assert "data-nothing" in preview and "system prompt" in preview
    assert "--like" in client.post("/api/datasets/runs/exports/preview", json={"format": "pool"}).json()["problem"]
    assert run_cli("export", tmp_path / "out", *prompt_options, "--tokenizer", tokenizer).status == 0
    page = client.get("/datasets/runs/export").text
    assert "Operate the device." in page and f'value="{tokenizer}"' in page
    for name, row_count in (("pool", 1), ("runs", 2)):
        form = {"format": name, "system_prompt": "Operate.\r\n", "tokenizer": str(tokenizer), "window": "4"}
        preview = client.post("/datasets/runs/export/preview", data=form).text
        assert f"<strong>{row_count}</strong> of 2 runs" in preview and "data-nothing" not in preview
