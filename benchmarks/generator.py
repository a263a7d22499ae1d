"""Generate a pair dataset of any size from the demo's rows, with screenshots of a real device's resolution."""

import argparse
import json
import random
import tempfile
import zlib
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from io import BytesIO
from itertools import batched, count, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from pairsift.core.screenshots.png import build_png, parse_png
from pairsift.demo import write_demo

SCREENSHOT_SIZES = {"phone": (1092, 2408), "desktop": (1920, 1088), "tiny": (18, 38)}
# The published datasets have a few hundred rows in one row group.
ROW_GROUP_SIZE = 1000
# This fraction of random pixel rows also brings a PNG to a real screenshot's size, about 250 kB.
NOISE_FRACTION = 0.02


def generate_dataset(output_directory: Path, kind: str, row_count: int, seed: int = 0) -> None:
    """Write `row_count` pairs: copies of the demo's pairs for that `kind` of device, each copy with new task ids."""
    with tempfile.TemporaryDirectory() as demo_directory:
        write_demo(Path(demo_directory))
        demo_table = pq.read_table(next(Path(demo_directory).glob("*.parquet")))
    records = islice(_generate_records(demo_table.to_pylist(), kind, seed), row_count)
    output_directory.mkdir(parents=True)
    with pq.ParquetWriter(output_directory / "train-00000-of-00001.parquet", demo_table.schema) as writer:
        for batch in batched(records, ROW_GROUP_SIZE, strict=False):
            writer.write_table(pa.Table.from_pylist(batch, demo_table.schema))


def _generate_records(demo_records: list[dict[str, Any]], kind: str, seed: int) -> Iterator[dict[str, Any]]:
    """Screenshots repeat within a copy, as they do within a real task. Only tiny ones repeat between copies."""
    if kind != "tiny":
        demo_records = [record for record in demo_records if get_device_kind(record) == kind]
    get_encoder = cache(lambda screenshot: create_encoder(screenshot, SCREENSHOT_SIZES[kind]))
    for copy_index in count():
        noise_seed = f"{seed} {0 if kind == 'tiny' else copy_index}"
        for record in demo_records:
            task_id = f"{record['task_id']}_{copy_index}"
            yield record | {
                "task_id": task_id,
                "processed_images": [get_encoder(screenshot)(noise_seed) for screenshot in record["processed_images"]],
                "chosen_metadata": _replace_task_id(record["chosen_metadata"], task_id),
                "rejected_metadata": _replace_task_id(record["rejected_metadata"], task_id),
            }


def get_device_kind(record: dict[str, Any]) -> str:
    width, height = Image.open(BytesIO(record["processed_images"][0])).size
    return "phone" if height > width else "desktop"


def _replace_task_id(metadata_json: str, task_id: str) -> str:
    metadata = json.loads(metadata_json)
    metadata["others"]["task_id"] = task_id
    return json.dumps(metadata)


def create_encoder(screenshot: bytes, size: tuple[int, int]) -> Callable[[str], bytes]:
    """Return a function from a seed to a PNG of `screenshot`, resized to `size`, whose last rows are random.

    Encoding a full screenshot takes about 100 ms, so Pillow filters it once and each call compresses only the noise.
    """
    width, height = size
    noise_row_count = round(height * NOISE_FRACTION)
    encoded = BytesIO()
    resized = Image.open(BytesIO(screenshot)).resize((width, height - noise_row_count), Image.Resampling.BICUBIC)
    resized.save(encoded, "PNG", compress_level=1)
    compressor = zlib.compressobj()
    prefix = compressor.compress(zlib.decompress(parse_png(encoded.getvalue())[0]))
    prefix += compressor.flush(zlib.Z_SYNC_FLUSH)

    @lru_cache(maxsize=1)
    def encode_png(seed: str) -> bytes:
        generator, suffix_compressor = random.Random(seed), compressor.copy()
        noise = b"".join(b"\0" + generator.randbytes(3 * width) for _ in range(noise_row_count))
        return build_png(prefix + suffix_compressor.compress(noise) + suffix_compressor.flush(), width, height)

    return encode_png


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=SCREENSHOT_SIZES)
    parser.add_argument("row_count", type=int)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    generate_dataset(**vars(parser.parse_args()))
