"""An importer for a non-parquet layout, defined in one file. Importing this module registers it."""

import json

import pyarrow as pa

from pairsift.core.trajectories.models import Trajectory
from pairsift.core.trajectories.template_markers import CHATML
from pairsift.core.trajectories.validation import validate_trajectory
from pairsift.formats.arrow.pairs import SideContent
from pairsift.formats.arrow.pool import PoolRow
from pairsift.formats.arrow.schema import STEP
from pairsift.formats.arrow.steps import parse_steps
from pairsift.formats.importers.base import Importer, SkippedRow, register_importer
from pairsift.formats.sources.file_listing import walk_files
from pairsift.formats.sources.split import Split
from support.data import IMAGE_PLACEHOLDER


@register_importer
class AnswersImporter(Importer[PoolRow]):
    name = "answers"
    description = "answers.jsonl with one question about a screenshot per line"
    checks = ("rollout", "image", "pairable")
    download_patterns = ("*answers.jsonl",)

    def find_splits(self, path):
        files = [file for file in (walk_files(path) if path.is_dir() else [path]) if file.name == "answers.jsonl"]
        return [Split(self, file.parent.name, file.parent, [file]) for file in files]

    def read_row_batches(self, split, images):
        for index, line in enumerate(split.files[0].read_text().splitlines()):
            try:
                yield [parse_record(json.loads(line), images)]
            except ValueError:
                yield [SkippedRow(f"answers.jsonl#{index}", "it is not JSON")]

    def validate_row(self, row):
        return validate_trajectory(row.trajectory)


def parse_record(record, images):
    screenshots = (images.identify_image(memoryview(bytes.fromhex(record["screenshot"]))),)
    step = {
        "prompt": f"<|im_start|>user\n{IMAGE_PLACEHOLDER}{record['question']}<|im_end|>\n<|im_start|>assistant\n",
        "image_indices": [0],
        "response": f"{record['answer']}<|im_end|>\n",
        "response_tokens": [1],
        "reward": 0.0,
        "status": "completed",
    }
    steps = pa.array([step], STEP)
    metadata_text = json.dumps({"others": {"task_id": record["task_id"], "episode_return": record["return"]}})
    trajectory = Trajectory(record["task_id"], tuple(parse_steps(steps)), screenshots, metadata_text, CHATML)
    return PoolRow(trajectory, SideContent(steps, screenshots))
