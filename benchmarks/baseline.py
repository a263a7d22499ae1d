"""The baseline: load, deduplicate and export with `datasets`. Usage: baseline.py SOURCE SCRATCH_DIRECTORY."""

import json
import sys
import time
from io import BytesIO
from pathlib import Path

import datasets
from PIL import Image


def measure_baseline(source: Path, scratch_directory: Path) -> dict[str, float]:
    """Load `source` and decode one screenshot; then drop duplicate pairs and write the others as parquet."""
    start_time = time.perf_counter()
    data_files = [str(path) for path in sorted(source.rglob("*.parquet"))]
    dataset = datasets.load_dataset("parquet", data_files=data_files, split="train", cache_dir=str(scratch_directory))
    for screenshot in dataset[0]["processed_images"][:1]:
        Image.open(BytesIO(screenshot)).load()
    load_time = time.perf_counter()
    first_indices = {}
    for index, record in enumerate(dataset.select_columns(["task_id", "steps"])):
        first_indices.setdefault((record["task_id"], *(step["response"] for step in record["steps"])), index)
    dataset.select(list(first_indices.values())).to_parquet(scratch_directory / "export.parquet")
    return {"load_seconds": load_time - start_time, "export_seconds": time.perf_counter() - load_time}


if __name__ == "__main__":
    print(json.dumps(measure_baseline(*map(Path, sys.argv[1:]))))
