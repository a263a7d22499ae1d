"""Filters, the audit and the checker's reason on unpaired runs."""

import re
from pathlib import Path

from pairsift.core.audit.trajectory_signals import TRAJECTORY_SIGNALS
from pairsift.core.filters.trajectory_fields import TRAJECTORY_FIELDS, TRAJECTORY_STATES
from pairsift.schemas.trajectories import UnpairedTrajectory
from pairsift.schemas.trajectory_audit import TrajectoryAudit

API_PATH = "/api/datasets/results"


def list_rows(client, where="", sort=""):
    return [run["row"] for run in client.get(f"{API_PATH}/runs", params={"q": where, "sort": sort}).json()["runs"]]


def test_filters_follow_outcomes_signals_and_decisions(client, results):
    expected_rows = {
        "is:success": [0, 2],
        "is:failure": [1, 3, 5],
        "-is:success": [1, 3, 4, 5],
        "is:unscored": [4],
        "signal:inconsistent_return": [3, 5],
        "signal:success_gives_up": [2],
        "signal:failure_claims_success model:student": [1],
        "task_success>0 task_success<1": [0, 1],
        '"no ALARM at"': [1],
        "checker_reason:found": [0, 1],
    }
    assert {where: list_rows(client, where) for where in expected_rows} == expected_rows
    assert list_rows(client, sort="suspect") == [2, 3, 5, 1, 0, 4]
    assert sorted(list_rows(client, sort="random")) == list(range(6))
    for decision in ({"action": "approve"}, {"action": "correct", "value": 1}):
        assert client.post(f"{API_PATH}/decisions", json={"row": 1, **decision}).is_success
    assert list_rows(client, "is:kept is:success is:reviewed") == [1]
    client.post(f"{API_PATH}/decisions", json={"row": 1, "action": "flag", "side": "rejected"})
    assert list_rows(client, "is:kept") == []
    options = client.get(f"{API_PATH}/completions", params={"typed": "is:succ"}).json()["options"]
    assert [(option["text"], option["pairs"]) for option in options] == [("success", 3)]


def test_audit_agrees_with_filters_and_pairing(client, results, run_cli):
    audit = run_cli("audit", "--json").json
    assert audit == client.get(f"{API_PATH}/audit").json()
    assert [audit[key] for key in ("runs", "tasks", "successes", "unscored", "success_rate")] == [6, 3, 2, 1, 0.4]
    assert [(group["name"], group["success_rate"]) for group in audit["by_model"]] == [
        ("student", 0.25),
        ("lab/teacher", 1),
    ]
    for group in (*audit["by_model"], *audit["by_app"], *audit["by_task"], *audit["by_tag"], *audit["by_ending"]):
        assert len(list_rows(client, group["filter"])) == group["runs"]
        assert len(list_rows(client, group["filter"] + " is:success")) == group["successes"]
    assert audit["task_outcomes"] == {"always_succeed": 1, "mixed": 1, "never_succeed": 1}
    assert audit["pairing"]["pairs"] == run_cli("pair", "new", "--preview", "--json").json["pairs"] == 1
    (skipped,) = audit["skipped"]
    assert skipped["reason"] in run_cli("audit").out
    assert "1 run could not be imported" in client.get("/datasets/results").text
    assert "holds unpaired runs" in run_cli("audit", "--exported").error_line


def test_checker_reason_is_on_every_page_and_in_json(client, results, run_cli):
    assert [run["checker_reason"] for run in run_cli("runs", "--json").json[::2]] == ["Alarm found", None, None]
    assert run_cli("pair", "paired").status == 0
    for where in ("chosen_checker_reason:found", '"long trace"'):
        (pair,) = run_cli("list", "--dataset", "paired", "--where", where, "--json").json
        assert pair["chosen"]["checker_reason"] == "Alarm found"
    client.post("/api/datasets/paired/decisions", json={"action": "flag", "row": 0})
    paths = ["results/runs", "results/runs/0", "results/runs/1", "paired/pairs", "paired/pairs/0"]
    for path in (*paths, "paired/pairs/0?by=run", "paired/task?id=clock.Alarm", "paired/repairs"):
        html = client.get(f"/datasets/{path}").text
        assert "No alarm at 6:45. &lt;b&gt;" in html, path
        assert html.count("a long trace") < 400, path  # "What differs" holds 4,000 characters
    assert client.get("/datasets/results/runs/1/details").text.count("a long trace") >= 1999


def test_facet_counts_equal_their_filters_counts(client, results):
    html = client.get("/datasets/results/runs", params={"q": "task:mail.Send"}).text
    counts = dict(re.findall(r'title="(\w+:\S+)" >\s*<span class="clip">.*?<span class="number">(\d+)', html))
    assert {"is:failure", "is:unscored", "model:student", "ending:failure"} <= counts.keys()
    assert counts == {term: str(len(list_rows(client, f"task:mail.Send {term}"))) for term in counts}


def test_fields_states_signals_and_keys_are_documented():
    text = (Path(__file__).parents[2] / "docs/runs.md").read_text()
    run_keys = [field.alias or name for name, field in UnpairedTrajectory.model_fields.items()]
    names = *TRAJECTORY_FIELDS, *TRAJECTORY_STATES, *TRAJECTORY_SIGNALS, *TrajectoryAudit.model_fields, *run_keys
    assert [name for name in names if f"`{name}`" not in text] == []
