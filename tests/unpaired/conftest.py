import json

import pytest

LONG_REASON = "No alarm at 6:45. <b>Found</b> " + "a long trace " * 2000


def make_run(task_id, model, episode_return, x=1, status="success", **values):
    steps = [
        {"text": "Tap it.", "actions": [{"action": "click", "coordinate": [x * 100, 5]}], "observation": "Tapped"},
        {"text": "Done.", "actions": [{"action": "terminate", "status": status}], "raw_reply": "STOP NOW"},
    ]
    header = {"task_id": task_id, "instruction": "Do it", "model": model, "platform": "mobile"}
    return header | {"return": episode_return, "steps": steps} | values


@pytest.fixture
def results(import_dataset, tmp_path):
    """Six runs, and a seventh that cannot be imported."""
    runs = [
        make_run("clock.Alarm", "lab/teacher", 1.0, checker_reason="Alarm found"),
        make_run("clock.Alarm", "student", 0.0, x=3, checker_reason=LONG_REASON),
        make_run("clock.Timer", "student", 1.0, status="failure"),
        make_run("mail.Send", "student", 0.5, status="failure"),
        make_run("mail.Send", "lab/teacher", None, x=3),
        make_run("mail.Send", "student", 0.0, status="failure"),
        make_run("mail.Crash", "student", 0.0, steps=[]),
    ]
    path = tmp_path / "runs.jsonl"
    path.write_text("".join(json.dumps(run) + "\n" for run in runs))
    return import_dataset(path, "results")
