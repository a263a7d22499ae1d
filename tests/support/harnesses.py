"""Writers of small sources in each harness's layout, and a reader of the runs that they import as."""

import gzip
import io
import json

from PIL import Image

from pairsift.formats.images import ImageReader, compute_content_hash
from pairsift.formats.importers.base import SkippedRow
from pairsift.formats.sources.discovery import find_splits
from pairsift.formats.sources.options import SourceOptions

TASK_IDS = [f"0000000{index}-0000-4000-8000-000000000000" for index in range(6)]


def make_png(shade, size=(200, 100)):
    buffer = io.BytesIO()
    Image.new("L", size, shade).save(buffer, "PNG")
    return buffer.getvalue()


def get_screenshot_key(shade, size=(200, 100)):
    return f"{compute_content_hash(make_png(shade, size))}.png"


def write_files(directory, files):
    """A value is bytes, text or JSON. A list is JSON lines in a .jsonl file."""
    for name, value in files.items():
        if not isinstance(value, bytes | str):
            value = "".join(f"{json.dumps(item)}\n" for item in value) if name.endswith("l") else json.dumps(value)
        data = value.encode() if isinstance(value, str) else value
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return directory


def read_runs(path, **options):
    """Return the `Run`s, and the reason for each skipped origin."""
    (split,) = find_splits(path, options=SourceOptions(**options))
    rows = list(split.read_rows(ImageReader()))
    skipped = {row.origin: row.reason for row in rows if isinstance(row, SkippedRow)}
    return [row.run for row in rows if not isinstance(row, SkippedRow)], skipped


def write_osworld_run(root, task_id, records, result=None, model="owner/model"):
    """A record is a line's object, or (step_num, action), whose screenshot has the shade of its line number."""
    files, lines = {}, []
    for number, record in enumerate(records, 1):
        if isinstance(record, tuple):
            step_number, action = record
            files[f"{number}.png"] = make_png(number)
            response = f"Turn {step_number}.\n```python\n{action}\n```" if step_number != 1 else "Turn 1."
            record = {"step_num": step_number, "action": action, "response": response, "done": action == "DONE"}
            record["screenshot_file"] = f"{number}.png"
        lines.append(record)
    files |= {"traj.jsonl": lines} | ({} if result is None else {"result.txt": result})
    write_files(root, {f"evaluation_examples/examples/chrome/{task_id}.json": {"instruction": "Open the menu"}})
    return write_files(root / "results/pyautogui/screenshot" / model / "chrome" / task_id, files)


def make_mobileworld_entry(*actions, result=None):
    steps = [
        {"task_goal": "Call Ann", "step": number, "prediction": f"Thought: Go.\nAction: {json.dumps(action)}"}
        | {"action": action, "ask_user_response": "At 9" if number == 2 else None, "tool_call": None}
        for number, action in enumerate(actions, 1)
    ]
    return {"traj": steps, "token_usage": {"total_tokens": 7}, "result": result}


def make_atif_document(session_id="s1"):
    def make_image_part(name):
        return {"type": "image", "source": {"media_type": "image/png", "path": f"images/{name}.png"}}

    call = {"tool_call_id": "1", "function_name": "computer"}
    call["arguments"] = {"action": "left_click", "coordinate": [50, 50]}
    result = {"content": [{"type": "text", "text": "Clicked"}, make_image_part("after")]}
    steps = [
        {"source": "system", "message": "You are an agent."},
        {"source": "user", "message": [{"type": "text", "text": "Open the menu"}, make_image_part("before")]},
        {"source": "agent", "message": "I click.", "tool_calls": [call], "observation": {"results": [result]}},
        {"source": "agent", "message": "", "llm_call_count": 0},
        {"source": "agent", "message": "It is open."},
    ]
    return {"schema_version": "ATIF-v1.8", "session_id": session_id, "agent": {"model_name": "m"}, "steps": steps}


ATIF_IMAGES = {"images/before.png": make_png(1), "images/after.png": make_png(2)}
