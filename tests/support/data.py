"""Builders for small rows in the pair format."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageDraw

from pairsift.formats.arrow.schema import PAIR_SCHEMA

IMAGE_PLACEHOLDER = "<|vision_start|><|image_pad|><|vision_end|>"


def make_png(seed, size=(90, 200)):
    image = Image.new("RGB", size, (seed * 67 % 256, seed * 131 % 256, seed * 29 % 256))
    ImageDraw.Draw(image).rectangle((size[0] // 4, size[1] // 3, size[0] // 2, size[1] // 2), fill="white")
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


def make_tool_call(action, text="Go on.", /, tool="mobile_use", **arguments):
    block = json.dumps({"name": tool, "arguments": {"action": action, **arguments}}, ensure_ascii=False)
    return f"Action: {text}\n<tool_call>\n{block}\n</tool_call>"


def make_tap(x, y, text="Tap it."):
    return make_tool_call("click", text, coordinate=[x, y])


DONE = make_tool_call("terminate", "Finished.", status="success")


def make_trajectory(
    *responses, instruction="Open the clock", model="teacher", score=1.0, tags="", size=(90, 200), screenshots=None
):
    """`size=None` makes it text-only. `screenshots` has one PNG per step, and optionally a final one."""
    if screenshots is None:
        screenshots = [make_png(index, size) for index in range(len(responses))] if size else []
    return {
        "responses": responses,
        "instruction": instruction,
        "model": model,
        "score": score,
        "tags": tags,
        "screens": screenshots,
    }


def make_pair(chosen=None, rejected=None, task="clock.Open"):
    chosen = chosen or make_trajectory(make_tap(100, 100), make_tap(200, 200), DONE)
    rejected = rejected or make_trajectory(make_tap(100, 100), make_tap(800, 800), DONE, model="student", score=0.0)
    return {
        "task_id": task,
        "margin": chosen["score"] - rejected["score"],
        "pos_return": chosen["score"],
        "neg_return": rejected["score"],
        "processed_images": chosen["screens"] + rejected["screens"],
        "steps": _make_steps(chosen, 0) + _make_steps(rejected, len(chosen["screens"])),
        "n_chosen_steps": len(chosen["responses"]),
        "chosen_metadata": _make_metadata(chosen, task),
        "rejected_metadata": _make_metadata(rejected, task),
    }


def make_pairs(pair_count):
    """Valid pairs with distinct task ids."""
    return [make_pair(task=f"app{index % 3}.Task{index}") for index in range(pair_count)]


def make_table(pairs):
    return pa.Table.from_pylist(pairs, PAIR_SCHEMA)


def write_pairs(path, pairs):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(make_table(pairs), path)
    return path


def read_export(directory):
    return [pair for shard in sorted(directory.glob("data/*.parquet")) for pair in pq.read_table(shard).to_pylist()]


def _make_steps(trajectory, offset):
    image = IMAGE_PLACEHOLDER if trajectory["screens"] else ""
    return [
        {
            "prompt": "<|im_start|>system\nOperate the device.<|im_end|>\n"
            f"<|im_start|>user\n{image}What next?\n\nInstruction: {trajectory['instruction']}\n\nPrevious actions:\n"
            f"{f'{step_index} steps' if step_index else 'None'}<|im_end|>\n<|im_start|>assistant\n",
            "image_indices": [offset + step_index] if image else [],
            "response": f"{response}<|im_end|>\n",
            "response_tokens": list(range(1, len(response) // 4 + 2)),
            "reward": 0.0,
            "status": "completed",
            "prompt_tokens": None if image else [1, 2, 3],
        }
        for step_index, response in enumerate(trajectory["responses"])
    ]


def _make_metadata(trajectory, task):
    others = {"env_id": "test", "task_id": task, "model_id": trajectory["model"], "episode_return": trajectory["score"]}
    others |= {"terminated": True, "truncated": False} | (
        {"exclude_reason": trajectory["tags"]} if trajectory["tags"] else {}
    )
    return json.dumps({"platform": "mobile", "task_type": "use", "others": others})
