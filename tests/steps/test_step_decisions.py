"""Masks, error marks and corrections as decisions, and the filter of steps."""

import json
from contextlib import closing

import pytest

from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.corrections import CorrectionAction, find_correction_problem, format_correction
from pairsift.core.trajectories.models import Screenshot, Step, Trajectory
from pairsift.core.trajectories.template_markers import CHATML
from pairsift.errors import UserError
from pairsift.formats.decision_files import serialize_decision_file
from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.import_export import import_decision_file, list_decision_entries
from pairsift.services.decisions.service import record_decision
from pairsift.store.decision_history import load_history
from pairsift.store.decisions import load_ledger
from pairsift.store.workspace import Workspace
from support import data

DECISIONS = "/api/datasets/set/decisions"


def make_pairs():
    """Row 0's chosen run has a tap without effect, and its rejected run a loop. Row 1 has the same chosen run."""
    screenshots = [data.make_png(seed) for seed in (0, 1, 1, 2)]
    typing = data.make_tool_call("type", "Enter the city.", text="Oslo")
    chosen = data.make_trajectory(
        data.make_tap(1, 1), data.make_tap(500, 500), typing, data.DONE, screenshots=screenshots
    )
    looping = data.make_trajectory(*[data.make_tap(900, 900)] * 3, model="student", score=0.0)
    off_screen = data.make_trajectory(data.make_tap(5000, 1), model="student", score=0.0)
    return [data.make_pair(chosen, looping), data.make_pair(chosen, off_screen)]


def make_run(response):
    step = Step("", f"{response}<|im_end|>\n", (0,), 1, "completed")
    return Trajectory("task", (step,), (Screenshot("key", 560, 1120),), '{"platform": "mobile"}', CHATML)


def test_step_filter_combines_step_and_pair_terms(import_dataset, client):
    import_dataset(make_pairs())
    expected_steps = {
        "is:no_effect": [(0, "chosen", 1)],
        "is:repeated,bad_call": [(0, "rejected", 1), (0, "rejected", 2), (1, "rejected", 0)],
        "action:type row:1": [(1, "chosen", 2)],
        "oslo OR (text:finished is:last)": [(0, "chosen", 2), (0, "chosen", 3)],
        "model:student -row:0": [(1, "rejected", 0)],
        "side:chosen -action:click step>2": [(0, "chosen", 3)],
    }
    for where, expected in expected_steps.items():
        steps = client.get("/api/datasets/set/steps", params={"q": where}).json()["steps"]
        assert [(step["row"], step["side"], step["step"]) for step in steps] == expected, where
    assert "Did you mean no_effect?" in client.get("/api/datasets/set/steps?q=is:noeffect").text


def test_bulk_mask_is_counted_first_and_undone_at_once(import_dataset, client, run_cli):
    import_dataset(make_pairs())
    where = "is:no_effect,repeated,bad_call"
    preview = client.get("/api/datasets/set/masks/preview", params={"q": where}).json()
    assert [preview[name] for name in ("steps", "runs", "rows", "skipped")] == [3, 2, 2, 1]
    assert "would keep no step" in preview["notices"][0]
    assert "Would mask 3 steps of 2 runs." in run_cli("mask", "--where", where, "--dry-run").out
    assert client.post(DECISIONS, json={"action": "mask", "where": where, "expect": 4}).status_code == 409
    assert client.post(DECISIONS, json={"action": "mask", "where": where, "expect": 3}).json()["reaches"] == 2
    assert len(json.loads(run_cli("steps", "--where", "is:masked", "--json").out)) == 3
    assert "at least one step" in run_cli("mask", "--row", 0, "--side", "rejected", "--step", 0).err
    client.post(DECISIONS, json={"action": "undo"})
    assert client.get("/api/datasets/set/pairs?q=is:masked").json()["total"] == 0


@pytest.mark.parametrize("file_format", ["jsonl", "csv"])
def test_step_decisions_survive_a_decision_file(workspace, import_dataset, tmp_path, file_format):
    dataset, response = import_dataset(make_pairs()), data.make_tap(7, 7, 'Tap "7", then wait.')

    def decide(curator, **values):
        return record_decision(workspace, dataset, curator, DecisionRequest(**values))

    decide("ann", action="mask", where="is:repeated,no_effect")
    decide("bob", action="mask", row=1, step=1)
    assert "bob" in decide("ann", action="unmask", row=0, step=1).notices[0]
    decide("ann", action="mark_error", row=0, step=0, response=response)
    decide("ann", action="mark_error", row=1, step=0)
    decide("ann", action="unmark_error", row=1)
    file = serialize_decision_file(list_decision_entries(workspace), file_format)
    with closing(Workspace(tmp_path / "other")) as other:
        import_decision_file(other, file, "carl")
        ledger = load_ledger(other)
        assert sorted(map(sorted, ledger.masks.values())) == [[1], [1, 2]]
        assert [(error.step, error.response) for error in ledger.errors.values()] == [(0, response)]
        assert [entry.decision.action for entry in load_history(other)].count("mask") == 2
        assert import_decision_file(other, file, "carl").new == 0


def make_xml_tap(head, point):
    parameters = f"<parameter=action>\nclick\n</parameter>\n<parameter=coordinate>\n{point}\n</parameter>\n"
    return f"{head}<tool_call>\n<function=mobile_use>\n{parameters}</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("original", "coordinates", "expected"),
    [
        (data.make_tap(1, 1), "grid", data.make_tap(500, 250, "Open it.")),
        (f"Thought: No.\n{data.make_tap(1, 1)}", "pixels", f"Thought: Open it.\n{data.make_tap(280, 280, 'Open it.')}"),
        (make_xml_tap("No.\n</think>\n\n", [1, 1]), "grid", make_xml_tap("Open it.\n</think>\n\n", [500, 250])),
        (
            "Thought: No.\nAction: click(point='<point>1 1</point>')",
            "pixels",
            "Thought: Open it.\nAction: click(point='<point>280 280</point>')",
        ),
    ],
)
def test_click_is_written_in_the_runs_format_and_units(original, coordinates, expected):
    run, action = make_run(original), CorrectionAction("tap", (0.5, 0.25), description="Open it.")
    assert format_correction(run, 0, action, CoordinateSystem(coordinates)) == expected
    assert find_correction_problem(run, 0, expected, CoordinateSystem(coordinates)) is None


def test_invalid_corrections_are_rejected(workspace, import_dataset):
    dataset = import_dataset(make_pairs())
    messages = {
        data.make_tap(900, 900): "own response",
        data.make_tap(1001, 1): "outside the screen",
        data.make_tap(1, 1)[:-20]: "malformed",
        data.make_tap(1, 1, "<|im_start|>"): "special token",
        data.make_tool_call("clik", coordinate=[1, 1]): "no action 'clik'",
        data.make_tool_call("type"): "has no text",
        "Action: click(start_box='(1,1)')": "UI-TARS syntax",
        "Action: Tap the icon.": "no tool call",
        " ": "neither",
    }
    for response, message in messages.items():
        with pytest.raises(UserError, match=message):
            record_decision(
                workspace, dataset, "ann", DecisionRequest(action="mark_error", row=0, step=0, response=response)
            )
    assert not load_history(workspace)


def test_commands_record_and_clear_decisions_on_one_step(import_dataset, run_cli):
    import_dataset(make_pairs())
    assert "Corrected the rejected run" in run_cli("mark-error", "--row", 0, "--step", 1, "--response", data.DONE).out
    assert "It reaches 2 pairs" in run_cli("mask", "--row", 0, "--step", 1).out
    steps = json.loads(run_cli("steps", "--where", "is:masked,step_corrected", "--json").out)
    assert [(step["side"], step["masked"], step["error_marked"]) for step in steps] == [
        ("chosen", True, False),
        ("rejected", False, True),
    ]
    run_cli("mark-error", "--row", 0, "--step", 1, "--clear")
    run_cli("mask", "--row", 1, "--step", 1, "--clear")
    assert json.loads(run_cli("list", "--where", "is:masked,error_marked", "--json").out) == []
    assert "Its steps are 0 to 3" in run_cli("mask", "--row", 0, "--step", 4).err


def test_a_clicked_correction_requires_a_description_if_the_run_has_action_text(import_dataset, client):
    call = data.make_tap(1, 1).partition("\n")[2]
    import_dataset([data.make_pair(), data.make_pair(rejected=data.make_trajectory(call, score=0.0), task="a.B")])
    click = {"step": 0, "side": "rejected", "correction": {"kind": "tap", "point": [0.5, 0.25]}}
    assert client.post("/api/datasets/set/corrections/preview", json=click | {"row": 0}).is_success
    response = client.post(DECISIONS, json=click | {"action": "mark_error", "row": 0})
    assert (response.status_code, "Give a description" in response.text) == (400, True)
    assert client.post(DECISIONS, json=click | {"action": "mark_error", "row": 1}).is_success


def test_a_runs_export_reports_the_masks_that_it_ignores(import_dataset, client):
    import_dataset(make_pairs())
    client.post(DECISIONS, json={"action": "mask", "row": 0, "step": 1}).raise_for_status()
    (notice,) = client.post("/api/datasets/set/exports/preview", json={"format": "runs"}).json()["notices"]
    assert "masked steps of 2 pairs" in notice


def test_an_export_reports_a_marked_error_that_it_trains_on(import_dataset, client):
    import_dataset(make_pairs())

    def decide_and_list_notices(action):
        client.post(DECISIONS, json={"action": action, "row": 0, "side": "chosen", "step": 1}).raise_for_status()
        return client.post("/api/datasets/set/exports/preview", json={"format": "pool"}).json()["notices"]

    assert "trains on the marked error of 1 run" in decide_and_list_notices("mark_error")[0]
    assert decide_and_list_notices("mask") == []


@pytest.mark.parametrize(("step", "ordinal"), [(0, "1st"), (1, "2nd"), (2, "3rd"), (10, "11th"), (20, "21st")])
def test_mask_command_names_the_step_by_its_ordinal(import_dataset, run_cli, step, ordinal):
    clicks = [data.make_tool_call("click", coordinate=[index, index]) for index in range(22)]
    import_dataset([data.make_pair(data.make_trajectory(*clicks), data.make_trajectory(*clicks[::-1], score=0.0))])
    assert f"at its {ordinal} step" in run_cli("mask", "--row", 0, "--step", step).out
