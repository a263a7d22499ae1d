"""Write the demo's pairs as a dataset directory."""

import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tokenizers import Tokenizer

from pairsift.core.rollouts.context_window import PastStep, build_step_context
from pairsift.core.screenshots.png import build_png
from pairsift.demo.drawing.canvas import Canvas
from pairsift.demo.metadata import build_metadata_json
from pairsift.demo.scenarios.dsl import ScriptedPair, ScriptedTrajectory
from pairsift.demo.scenarios.rows import build_demo_pairs
from pairsift.demo.simulator import View, simulate_trajectory
from pairsift.demo.tokenizer import END_OF_TURN, render_prompt, save_tokenizer, train_tokenizer
from pairsift.formats.arrow.schema import PAIR_SCHEMA

PARQUET_NAME = "train-00000-of-00001.parquet"
# Screenshots are compressed in bands of this many rows, which fit the CPU cache.
_BAND_HEIGHT = 64


def write_demo(output_directory: Path) -> None:
    """Write the parquet file, `pairs.json`, `README.md` and `tokenizer/`. Deterministic, and needs no network."""
    pairs = build_demo_pairs()
    trajectories = [trajectory for pair in pairs for trajectory in (pair.chosen, pair.rejected)]
    screenshots = _render_screenshots(trajectories)
    tokenizer = train_tokenizer(text for trajectory in trajectories for text in _list_texts(trajectory))
    table = pa.Table.from_pylist([_build_record(pair, screenshots, tokenizer) for pair in pairs], PAIR_SCHEMA)
    manifest = [_build_manifest_entry(row, pair) for row, pair in enumerate(pairs)]

    output_directory.mkdir(parents=True, exist_ok=True)
    save_tokenizer(tokenizer, output_directory / "tokenizer")
    (output_directory / "pairs.json").write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
    (output_directory / "README.md").write_bytes(files("pairsift.demo").joinpath("card.md").read_bytes())
    pq.write_table(table, output_directory / PARQUET_NAME, write_statistics=False)


def _list_views(trajectory: ScriptedTrajectory) -> list[View]:
    simulation = simulate_trajectory(trajectory)
    views = [step.view for step in simulation.steps]
    return [*views, simulation.final_view] if trajectory.has_final_screenshot else views


def _render_screenshots(trajectories: list[ScriptedTrajectory]) -> dict[View, bytes]:
    views = list(dict.fromkeys(view for trajectory in trajectories for view in _list_views(trajectory)))
    # Compression takes most of the time, and zlib releases the GIL. Fonts are used only on the calling thread.
    with ThreadPoolExecutor(max_workers=2) as pool:
        return dict(zip(views, pool.map(_render_png, (view.build_canvas() for view in views)), strict=True))


def _render_png(canvas: Canvas) -> bytes:
    """Encode without row filters. Pillow always tries them, which triples the time for no gain on flat colors."""
    image, compressor, stream = canvas.render_image(), zlib.compressobj(level=1), b""
    for top in range(0, image.height, _BAND_HEIGHT):
        pixels = np.asarray(image.crop((0, top, image.width, min(top + _BAND_HEIGHT, image.height))))
        filter_types = np.zeros((len(pixels), 1), np.uint8)
        stream += compressor.compress(np.hstack((filter_types, pixels.reshape(len(pixels), -1))).data)
    return build_png(stream + compressor.flush(), *image.size)


def _list_texts(trajectory: ScriptedTrajectory) -> list[str]:
    responses = [step.response for step in simulate_trajectory(trajectory).steps]
    return [trajectory.task.device.system_prompt, trajectory.task.instruction, *responses]


def _build_record(pair: ScriptedPair, screenshots: dict[View, bytes], tokenizer: Tokenizer) -> dict[str, Any]:
    chosen, rejected = pair.chosen, pair.rejected
    chosen_views = _list_views(chosen)
    return {
        "task_id": chosen.task.task_id,
        "margin": chosen.episode_return - rejected.episode_return,
        "pos_return": chosen.episode_return,
        "neg_return": rejected.episode_return,
        "processed_images": [screenshots[view] for view in chosen_views + _list_views(rejected)],
        "steps": _build_steps(chosen, 0, tokenizer) + _build_steps(rejected, len(chosen_views), tokenizer),
        "n_chosen_steps": len(chosen.moves),
        "chosen_metadata": build_metadata_json(chosen),
        "rejected_metadata": build_metadata_json(rejected),
    }


def _build_steps(trajectory: ScriptedTrajectory, first_image_index: int, tokenizer: Tokenizer) -> list[dict[str, Any]]:
    device = trajectory.task.device
    turns = [PastStep(step.response, step.action_text) for step in simulate_trajectory(trajectory).steps]
    steps = []
    for step_index, turn in enumerate(turns):
        context = build_step_context(
            device.system_prompt, trajectory.task.instruction, turns[:step_index], prompt_format=device.prompt_format
        )
        response = f"{turn.response}{END_OF_TURN}\n"
        steps.append(
            {
                "prompt": render_prompt(context.messages),
                "image_indices": [first_image_index + index for index in context.image_indices],
                "response": response,
                "response_tokens": tokenizer.encode(response, add_special_tokens=False).ids,
                "reward": 0.0,
                "status": "truncated" if trajectory.truncated and step_index == len(turns) - 1 else "completed",
                "prompt_tokens": None,
            }
        )
    return steps


def _build_manifest_entry(row: int, pair: ScriptedPair) -> dict[str, Any]:
    return {
        "row": row,
        "task_id": pair.chosen.task.task_id,
        "synthetic": True,
        "planted": list(pair.planted_defects),
        "chosen": {"model_id": pair.chosen.model, "episode_return": pair.chosen.episode_return},
        "rejected": {"model_id": pair.rejected.model, "episode_return": pair.rejected.episode_return},
    }
