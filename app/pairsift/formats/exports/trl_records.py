"""Single-step Parquet records in the layout that TRL's trainers read, and the code that trains on them."""

import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa

from pairsift.core.exports.step_pairs import list_prompt_screenshots
from pairsift.core.trajectories.models import Trajectory
from pairsift.formats.arrow.arrays import to_int64_array
from pairsift.formats.exports.dataset_card import LOAD_STATEMENT
from pairsift.formats.parquet.row_groups import ParquetRecord
from pairsift.formats.parquet.shard_writer import ShardConfig

# Makes `datasets` decode the `images` column, as TRL expects.
IMAGE_FEATURE = {b"huggingface": json.dumps({"info": {"features": {"images": [{"_type": "Image"}]}}}).encode()}

_VISION_STEPS_CODE = """\
def generate_steps(runs):
    for run in runs:
        for step in run["steps"]:
            images = [{"bytes": run["processed_images"][index]} for index in step["image_indices"] or []]
            yield {"prompt": step["prompt"], "completion": step["response"], "images": images}
text, images = datasets.Value("string"), datasets.List(datasets.Image())
features = datasets.Features(prompt=text, completion=text, images=images)
rows = datasets.Dataset.from_generator(generate_steps, features, gen_kwargs={"runs": rows})
"""
_TEXT_STEPS_CODE = """\
def generate_steps(runs):
    for run in runs:
        for step in run["steps"]:
            yield {"prompt": step["prompt"], "completion": step["response"].removesuffix("\\n")}
rows = datasets.Dataset.from_generator(generate_steps, gen_kwargs={"runs": rows})
"""


def build_trl_record(trajectory: Trajectory, step: int, values: dict[str, Any]) -> ParquetRecord:
    """Return a record with the prompt and screenshots of `step`, followed by `values`."""
    values = {"prompt": trajectory.steps[step].prompt} | values
    text_byte_count = sum(len(value.encode()) for value in values.values() if isinstance(value, str))
    screenshots = tuple(list_prompt_screenshots(trajectory, step))
    return ParquetRecord((values, len(screenshots)), screenshots, text_byte_count, values["task_id"])


def get_completion(trajectory: Trajectory, step: int, has_images: bool) -> str:
    """Without images, TRL appends an end token unless the text ends with one, so the trailing newline is removed."""
    response = trajectory.steps[step].response
    return response if has_images else response.removesuffix(trajectory.markers.between)


def create_trl_shard_config(has_images: bool) -> ShardConfig:
    """TRL treats any dataset with an `images` column as a vision dataset, so text-only data omits it."""

    def build_batch(contents: Sequence[tuple[dict[str, Any], int]], images: pa.Array) -> pa.RecordBatch:
        values, image_counts = zip(*contents, strict=True)
        batch = pa.RecordBatch.from_pylist(list(values))
        if not has_images:
            return batch
        files = pa.StructArray.from_arrays([images, pa.nulls(len(images), pa.string())], ["bytes", "path"])
        offsets = to_int64_array([0, *accumulate(image_counts)])
        return batch.append_column("images", pa.ListArray.from_arrays(offsets, files))

    return ShardConfig(build_batch, "images", IMAGE_FEATURE) if has_images else ShardConfig(build_batch, None)


def render_trl_usage(method: str, model: str, preparation: str = "") -> str:
    """Return a card's code block for TRL's trainer of `method`, such as "DPO". `preparation` may replace `rows`."""
    return f"""\
```python
import datasets
from trl import {method}Config, {method}Trainer

{LOAD_STATEMENT}
{preparation}args = {method}Config("run", max_length=None, per_device_train_batch_size=2)
{method}Trainer("{model}", args=args, train_dataset=rows).train()
```"""


def render_sft_usage(model: str, has_images: bool) -> str:
    """Return a pool's code block, which gives `SFTTrainer` one record per step."""
    return render_trl_usage("SFT", model, _VISION_STEPS_CODE if has_images else _TEXT_STEPS_CODE)
