"""Generate an OSWorld results directory of any size, with the demo's desktop screenshots and random actions."""

import argparse
import json
import random
import tempfile
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow.parquet as pq

from generator import SCREENSHOT_SIZES, create_encoder, get_device_kind
from pairsift.demo import write_demo

MODEL_COUNT = 5
STEP_COUNT_RANGE = 3, 13
SUCCESS_RATE = 0.45
DOMAINS = "chrome", "gimp", "libreoffice_calc", "thunderbird", "vs_code"
# Tiny screenshots repeat, to keep a large workspace small.
TINY_SCREENSHOT_COUNT = 20


def generate_results(output_directory: Path, kind: str, run_count: int, seed: int = 0) -> None:
    """Write `run_count` runs, one for each model and task, beside the task files."""
    generator, encoders = random.Random(seed), _create_encoders(SCREENSHOT_SIZES[kind])

    def encode_screenshot(screen: random.Random) -> bytes:
        noise_seed = screen.randrange(TINY_SCREENSHOT_COUNT) if kind == "tiny" else screen.random()
        return screen.choice(encoders)(str(noise_seed))

    for run_index in range(run_count):
        task_index, model_index = divmod(run_index, MODEL_COUNT)
        task_path = f"{DOMAINS[task_index % len(DOMAINS)]}/{uuid.UUID(int=task_index)}"
        task_file = output_directory / f"evaluation_examples/examples/{task_path}.json"
        task_file.parent.mkdir(parents=True, exist_ok=True)
        task_file.write_text(json.dumps({"instruction": f'Rename the document to "Report {task_index}".'}))
        run_directory = output_directory / f"results/pyautogui/screenshot/model-{model_index}/{task_path}"
        actions = _generate_actions(generator, task_index, kind)
        # A task's runs share their first action, and so the screen after it.
        screens = [random.Random(f"{seed} {task_index}"), *[generator] * (len(actions) - 1)]
        _write_run(run_directory, list(zip(actions, map(encode_screenshot, screens), strict=True)), generator)


def _create_encoders(size: tuple[int, int]) -> Sequence[Callable[[str], bytes]]:
    with tempfile.TemporaryDirectory() as demo_directory:
        write_demo(Path(demo_directory))
        records = pq.read_table(next(Path(demo_directory).glob("*.parquet"))).to_pylist()
    screenshots = {record["processed_images"][0] for record in records if get_device_kind(record) == "desktop"}
    return [create_encoder(screenshot, size) for screenshot in sorted(screenshots)]


def _generate_actions(generator: random.Random, task_index: int, kind: str) -> list[str]:
    width, height = SCREENSHOT_SIZES[kind]
    actions = [
        f"pyautogui.click({generator.randrange(width)}, {generator.randrange(height)})"
        if generator.random() < 0.8
        else f"pyautogui.write('Report {task_index + generator.randrange(2)}')"
        for _ in range(generator.randint(*STEP_COUNT_RANGE) - 2)
    ]
    # The first step has no screenshot, so runs that diverge there would give no step pair.
    return ["pyautogui.hotkey('ctrl', 'o')", *actions, "DONE"]


def _write_run(directory: Path, steps: list[tuple[str, bytes]], generator: random.Random) -> None:
    directory.mkdir(parents=True)
    lines = []
    for number, (action, screenshot) in enumerate(steps, 1):
        name = f"step_{number}_20270101@1200{number:02}.png"
        (directory / name).write_bytes(screenshot)
        response = f"The next control is number {generator.randrange(50)} in this window.\n```python\n{action}\n```"
        record = {"step_num": number, "action": action, "response": response, "done": action == "DONE"}
        lines.append(json.dumps(record | {"screenshot_file": name}) + "\n")
    (directory / "traj.jsonl").write_text("".join(lines))
    (directory / "result.txt").write_text(f"{generator.random() < SUCCESS_RATE:d}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("desktop", "tiny"))
    parser.add_argument("run_count", type=int)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    generate_results(**vars(parser.parse_args()))
