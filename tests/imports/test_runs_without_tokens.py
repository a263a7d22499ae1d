"""Conversion of runs to the target's form, their storage without tokens, and what works on them."""

import json

import pytest

from pairsift.core.runs.conversion import convert_run
from pairsift.core.runs.models import Run, dump_run
from pairsift.core.runs.unrendered import extract_rollout, extract_run
from pairsift.core.trajectories.models import Screenshot
from pairsift.core.trajectories.responses import parse_response
from pairsift.formats.arrow.unrendered import build_unrendered_rows
from pairsift.formats.images import ImageReader
from pairsift.formats.sources.discovery import find_splits
from pairsift.store.datasets import find_dataset
from pairsift.store.pairs import load_pair
from pairsift.store.trajectories import load_unpaired_row
from support import data
from support.runs import TERMINATE, make_run, write_runs
from support.unpaired import make_messages, make_observation, write_rollout

PORTRAIT, LANDSCAPE = Screenshot("a.png", 540, 1200), Screenshot("b.png", 1200, 540)
CLICK = {"action": "click", "coordinate": [270, 270]}


def convert_steps(*steps, **values):
    run = Run(task_id="task", instruction="Do it", steps=steps, **values)
    return [turn.response for turn in convert_run(run).transcript.turns]


def load_trajectory(workspace, dataset, row=0):
    return load_unpaired_row(workspace, dataset, row).trajectory.parse_trajectory(dataset)


@pytest.mark.parametrize(
    ("screenshots", "screen_size", "expected_points"),
    [
        ([None, PORTRAIT, LANDSCAPE], None, [(500, 225), (500, 225), (225, 500)]),
        ([PORTRAIT, LANDSCAPE], (1080, 2400), [(250, 112), (112, 250)]),
        ([None], (1000, 500), [(270, 540)]),
    ],
)
def test_pixels_are_scaled_to_the_grid(screenshots, screen_size, expected_points):
    steps = [{"screenshot": screenshot, "actions": [CLICK]} for screenshot in screenshots]
    responses = convert_steps(*steps, coordinates="pixels", screen_size=screen_size)
    assert [parse_response(response).actions[0].point for response in responses] == expected_points


def test_pixels_are_scaled_beside_a_raw_response_and_in_json_arguments():
    steps = (
        {"actions": [CLICK], "response": "tap(270, 270)"},
        {"actions": [{"name": "mobile_use", "arguments": json.dumps(CLICK)}]},
    )
    responses = convert_steps(*steps, coordinates="pixels", screen_size=(540, 1200))
    assert [parse_response(response).actions[0].point for response in responses] == [(500, 225)] * 2


def test_responses_have_the_form_that_identities_depend_on():
    call = (
        '<tool_call>\n{"name": "mobile_use", "arguments": {"action": "click", "coordinate": [270, 270]}}\n</tool_call>'
    )
    assert convert_steps(
        {
            "text": "Tap.",
            "actions": [{"coordinate": ["270", 270.0], "text": None, "action": "Click"}],
            "raw_reply": "click(270, 270)",
        },
        {"text": "Thought: Hm.\nAction: Tap.\n<tool_call>{}</tool_call>", "actions": [CLICK]},
        {"actions": [{"name": "ask_user", "arguments": {"text": "¿Qué?"}}]},
        {"text": "It is 5."},
    ) == [
        f"Action: Tap.\n{call}",
        f"Thought: Hm.\nAction: Tap.\n{call}",
        '<tool_call>\n{"name": "ask_user", "arguments": {"text": "¿Qué?"}}\n</tool_call>',
        "It is 5.",
    ]
    assert '"left_click"' in convert_steps({"actions": [CLICK]}, platform="desktop")[0]
    assert '"computer_use"' in convert_steps({"actions": [{"action": "click", "element": "12"}]})[0]


def test_run_is_stored_losslessly(import_dataset, workspace, tmp_path):
    record = make_run(
        45,
        coordinates="pixels",
        checker_reason="The alarm is set.",
        fields={"app": "alarms", "seed": 7},
        config={"temperature": 0.5},
        final_screenshot="images/2.png",
    )
    record["steps"][0] = {"actions": [CLICK], "observation": "Opened.", "raw_reply": "tap 270 270", "latency": 2}
    dataset = import_dataset(write_runs(tmp_path / "source", [record]))
    trajectory, stored = load_trajectory(workspace, dataset), load_unpaired_row(workspace, dataset, 0).trajectory.record
    paths = {data.make_png(index): f"images/{index}.png" for index in range(3)}
    assert record == dump_run(
        extract_run(trajectory), lambda screenshot: paths[workspace.screenshots.get_path(screenshot.key).read_bytes()]
    )
    assert (trajectory.observations, trajectory.step_screenshots[0]) == (["Opened.", ""], None)
    assert (stored.checker_reason, stored.app, stored.bad_call_step) == ("The alarm is set.", "alarms", 0)


def test_rollout_is_stored_as_the_renderer_reads_it(import_dataset, workspace, tmp_path):
    messages = make_messages(3)
    messages[2:3] = [make_observation(1, text="Saved."), make_observation(None, "user", "Hurry.")]
    write_rollout(tmp_path / "raw", [*messages, make_observation(3)], images=4)
    (rollout,) = find_splits(tmp_path / "raw")[0].read_rows(ImageReader())
    assert extract_rollout(load_trajectory(workspace, import_dataset(tmp_path / "raw")), rollout.origin) == rollout


def test_run_of_a_tokenized_pair_keeps_its_identity_and_metadata(import_dataset, workspace):
    dataset = import_dataset([data.make_pair(data.make_trajectory(f"<think>Hm.</think>\n\n{data.make_tap(1, 2)}"))])
    trajectory = load_pair(workspace, dataset, 0).chosen.parse_trajectory(dataset)
    converted = next(build_unrendered_rows([convert_run(extract_run(trajectory))])).trajectory
    assert (converted.identity, converted.screenshots) == (trajectory.identity, trajectory.screenshots)
    assert json.loads(converted.metadata_text) == json.loads(trajectory.metadata_text)


def test_identity_is_equal_with_and_without_tokens(run_cli, demo_directory, tmp_path):
    source = write_runs(tmp_path / "source", [make_run(45, coordinates="pixels", instruction=" Instruction: a\n\nb ")])
    (tmp_path / "system.txt").write_text("Be brief.")
    options = "--system-prompt", tmp_path / "system.txt", "--tokenizer", demo_directory / "tokenizer"
    assert run_cli("import", source, "--name", "rendered", *options, "--json").json[0]["has_tokens"]
    run_cli("import", source, "--name", "plain")
    rendered, plain = (run_cli("runs", "--dataset", name, "--json").json[0] for name in ("rendered", "plain"))
    assert rendered["identity"] == plain["identity"]
    error_line = run_cli("pair", "mixed", "--dataset", "rendered", "--dataset", "plain").error_line
    assert "only plain is stored without tokens" in error_line


def test_pairs_of_different_screen_sizes_are_aligned_and_audited(run_cli, client, workspace, tmp_path):
    def make_sized_run(scale, x, episode_return):
        points = [[500 * scale, 300 * scale], [x * scale, 600 * scale]]
        steps = [{"actions": [{"action": "click", "coordinate": point}]} for point in points]
        values = {"coordinates": "pixels", "screen_size": [720 * scale, 1600 * scale], "checker_reason": f"x is {x}"}
        return make_run(episode_return=episode_return, steps=[*steps, {"actions": [TERMINATE]}], model="a", **values)

    run_cli("import", write_runs(tmp_path / "source", [make_sized_run(1, 100, 1), make_sized_run(2, 600, 0)]))
    assert run_cli("pair", "paired").status == 0
    dataset = find_dataset(workspace, "paired")
    pair = load_pair(workspace, dataset, 0)
    assert (dataset.has_tokens, pair.record.malformed, pair.record.diverges_at) == (False, False, 1)
    assert pair.rejected.record.checker_reason == "x is 600"
    assert extract_run(pair.rejected.parse_trajectory(dataset)).steps[0].actions[0]["coordinate"] == [1000, 600]
    audit = run_cli("audit", "--dataset", "paired", "--json").json
    assert audit["tokens_estimated"] and 80 < audit["chosen_tokens"] < 120
    assert not audit["student"]
    assert "chosen tokens, estimated" in client.get("/datasets/paired").text
    assert "no prompts or tokens" in run_cli("score", "--dataset", "paired", "--model", "any").error_line


def test_pairing_preview_counts_equal_reruns(run_cli, tmp_path):
    run_cli("import", write_runs(tmp_path / "source", [make_run(), make_run(), make_run(500, 0)]))
    preview = run_cli("pair", "paired", "--preview", "--json").json
    assert (preview["runs"], preview["distinct_runs"], preview["malformed_runs"]) == (3, 2, 0)
