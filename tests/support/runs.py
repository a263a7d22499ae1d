"""Builders for `runs.jsonl` files."""

import json

from support import data

TERMINATE = {"action": "terminate", "status": "success"}


def make_run(x=100, episode_return=1, **values):
    """A phone run that taps at `x` and finishes."""
    steps = [
        {"screenshot": "images/0.png", "text": "Tap it.", "actions": [{"action": "click", "coordinate": [x, 100]}]},
        {"screenshot": "images/1.png", "text": "Done.", "actions": [TERMINATE]},
    ]
    head = {"task_id": "clock.Open", "instruction": "Open the clock", "platform": "mobile", "return": episode_return}
    return head | {"steps": steps} | values


def write_runs(directory, runs, name="runs.jsonl"):
    """Also writes the 90 by 200 pixel screenshots images/0.png to images/2.png. A string is written as it is."""
    (directory / "images").mkdir(parents=True, exist_ok=True)
    for index in range(3):
        (directory / f"images/{index}.png").write_bytes(data.make_png(index))
    lines = (run if isinstance(run, str) else json.dumps(run, ensure_ascii=False) for run in runs)
    (directory / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return directory
