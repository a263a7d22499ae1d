"""Builders for small pools and raw rollouts."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from pairsift.formats.arrow.schema import POOL_SCHEMA
from support import data


def make_pool_row(trajectory, task="clock.Open"):
    pair = data.make_pair(trajectory, task=task)
    steps = pair["steps"][: pair["n_chosen_steps"]]
    return {"processed_images": trajectory["screens"], "steps": steps, "metadata": pair["chosen_metadata"]}


def write_pool(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows, POOL_SCHEMA), path)
    return path


def make_scored_pool_row(x, score, model="teacher", task="clock.Open", **options):
    """A pool row that taps at `x` and finishes."""
    return make_pool_row(
        data.make_trajectory(data.make_tap(x, 100), data.DONE, model=model, score=score, **options), task
    )


def make_observation(index, role="tool", text=None):
    parts = [] if index is None else [{"type": "image", "index": index}]
    return {"role": role, "content": parts + ([{"type": "text", "text": text}] if text else [])}


def make_action_message(name, description="Go on.", **arguments):
    return {
        "role": "assistant",
        "content": [{"type": "action_description", "text": description}],
        "tool_calls": [{"id": "call", "type": "function", "function": {"name": name, "arguments": arguments}}],
    }


def make_click_message(x, description="Go on."):
    return make_action_message("computer", description, actions=[{"action": "click", "coordinate": [x, 5]}])


def make_messages(steps=2, x=10):
    messages = [make_observation(0, "user", "Open the file")]
    for step in range(1, steps):
        messages += [make_click_message(x + step, f"Move {step}."), make_observation(step)]
    return [*messages, make_action_message("terminate", "Finished.")]


def write_rollout(
    root, messages, *, relative_path="train/files.Open/sample_00", images=2, head=None, paths=None, **others
):
    directory = root / relative_path
    (directory / "images").mkdir(parents=True)
    for index in range(images):
        (directory / f"images/{index:06d}.png").write_bytes(data.make_png(index, (64, 32)))
    paths = paths or [f"/collector/logs/{relative_path}/images/{index:06d}.png" for index in range(images)]
    others = {
        "task_id": directory.parent.name,
        "model_id": "teacher",
        "episode_return": 1.0,
        "terminated": True,
    } | others
    metadata = (head or {"metadata_kind": "cua", "dims": ["desktop", "use"]}) | {"others": others}
    text = messages if isinstance(messages, str) else json.dumps(messages)
    table = pa.table({"images": [paths], "messages": [text], "metadata": [json.dumps(metadata)]})
    pq.write_table(table, directory / "trajectory.parquet")
    return directory
