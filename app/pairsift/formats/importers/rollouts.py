"""The importer for raw rollouts: one `trajectory.parquet` per directory with its screenshots, or shards of them."""

import json
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

lazy import pyarrow as pa

from pairsift.formats.importers.base import RolloutImporter, SkippedRow, register_importer
lazy from pairsift.core.rollouts.tool_calls import RolloutParseError
lazy from pairsift.core.rollouts.transcripts import Rollout, parse_transcript
lazy from pairsift.core.trajectories.metadata import parse_metadata, replace_surrogates
lazy from pairsift.core.trajectories.models import Screenshot
lazy from pairsift.errors import UserError
lazy from pairsift.formats.images import ImageReader
lazy from pairsift.formats.sources.file_listing import is_inside_source, list_parquet_files
lazy from pairsift.formats.sources.shard_readers import ParquetShardReader
lazy from pairsift.formats.sources.split import Split
lazy from pairsift.formats.sources.split_assignment import assign_splits
lazy from pairsift.utils.progress import prefetch_items

COLUMNS = ("images", "messages", "metadata")
ROLLOUT_FILE = "trajectory.parquet"


@register_importer
class RolloutsImporter(RolloutImporter):
    name = "rollouts"
    description = "raw trajectories as TASK/SAMPLE/trajectory.parquet with their screenshots"
    download_patterns = ("*sample_*/images/*",)

    def find_splits(self, path: Path) -> list[Split]:
        if path.is_file():
            return [Split(self, "", path.parent, [path])] if _is_rollout_file(path) else []
        groups = _group_rollout_files(path)
        return [Split(self, name, path, [path / file for file in files]) for name, files in groups.items()]

    def read_row_batches(self, split: Split, images: ImageReader) -> Generator[Sequence[Rollout | SkippedRow]]:
        return prefetch_items([row] for file in split.files for row in _read_rollouts(file, split.directory, images))


def _group_rollout_files(directory: Path) -> dict[str, list[str]]:
    """Return the rollout files by split name, or {} if `directory` has another layout."""
    files = list_parquet_files(directory)
    sample_files = [file for file in files if PurePosixPath(file).name == ROLLOUT_FILE]
    if any(_is_rollout_file(directory / file) for file in sample_files):
        # Only the directories above TASK/SAMPLE name a split, since a task name may contain "test" or "dev".
        groups = defaultdict(list)
        for file in sample_files:
            groups["-".join(file.split("/")[:-3]) or "train"].append(file)
        return groups
    rollout_shards = {file for file in files if _is_rollout_file(directory / file)}
    shard_groups = assign_splits(directory, files) if rollout_shards else {}
    return shard_groups if all(map(rollout_shards.issuperset, shard_groups.values())) else {}


def _is_rollout_file(file: Path) -> bool:
    try:
        names = set(ParquetShardReader(file).schema.names)
    except UserError, OSError:
        return False
    return names.issuperset(COLUMNS) and "steps" not in names


def _read_rollouts(file: Path, root: Path, images: ImageReader) -> Iterator[Rollout | SkippedRow]:
    origin = replace_surrogates(file.relative_to(root).as_posix())
    try:
        rows = _read_rows(file)
    except RolloutParseError as error:
        yield SkippedRow(origin, str(error))
        return
    for index, row in enumerate(rows):
        row_origin = f"{origin}#{index}" if len(rows) > 1 else origin
        try:
            yield _parse_rollout(row, row_origin, file.parent, root, images)
        except RolloutParseError as error:
            yield SkippedRow(row_origin, str(error))


def _read_rows(file: Path) -> list[dict[str, Any]]:
    try:
        shard = ParquetShardReader(file)
        if missing_names := [name for name in COLUMNS if name not in shard.schema.names]:
            raise RolloutParseError(f"it has no column {', '.join(missing_names)}")
        rows = [row for batch in shard.read_batches() for row in batch.select(COLUMNS).to_pylist()]
    except UserError as error:
        raise RolloutParseError(str(error).replace(str(file), "it").partition(". ")[0].removesuffix(".")) from None
    except (OSError, UnicodeError, KeyError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise RolloutParseError(f"it cannot be read ({cause})") from None
    if not rows:
        raise RolloutParseError("it has no row")
    return rows


def _parse_rollout(row: dict[str, Any], origin: str, directory: Path, root: Path, images: ImageReader) -> Rollout:
    text = row["metadata"] if isinstance(row["metadata"], str | None) else json.dumps(row["metadata"], default=str)
    metadata = parse_metadata(text)
    transcript = parse_transcript(row["messages"], metadata.platform)
    # Renumber the images in order of first use, which drops those that no message shows.
    indices: defaultdict[int, int] = defaultdict(lambda: len(indices))
    observations = [
        [
            replace(message, parts=tuple(part if isinstance(part, str) else indices[part] for part in message.parts))
            for message in messages
        ]
        for messages in transcript.observations
    ]
    screenshots = tuple(_load_screenshot(row["images"], index, directory, root, images) for index in indices)
    sample = directory.absolute()
    task_id = metadata.task_id or (replace_surrogates(sample.parent.name) if sample.name.startswith("sample_") else "")
    return Rollout(origin, task_id, text, replace(transcript, observations=observations), screenshots)


def _load_screenshot(entries: object, index: int, directory: Path, root: Path, images: ImageReader) -> Screenshot:
    if not isinstance(entries, list) or not 0 <= index < len(entries) or not entries[index]:
        raise RolloutParseError(f"its messages show image {index}, which `images` does not list")
    entry = entries[index]
    if isinstance(entry, dict):
        entry = entry.get("bytes") or entry.get("path")
    content = entry if isinstance(entry, bytes) else _read_image_file(str(entry), directory, root)
    screenshot = images.identify_image(memoryview(content))
    if not screenshot.is_image:
        raise RolloutParseError(f"image {index} is truncated, too large or not an image")
    return screenshot


def _read_image_file(recorded_path: str, directory: Path, root: Path) -> bytes:
    """`recorded_path` is from another machine, so only its suffixes are tried, and never outside `root`."""
    parts = [part for part in PurePosixPath(recorded_path.replace("\\", "/")).parts if part.strip("/")]
    subject = f"its screenshot {'/'.join(parts[-2:])[:120]}"
    candidates = [directory.joinpath(*parts[-2:]), directory.joinpath("images", *parts[-1:])]
    # A suffix of fewer than 3 parts could match another rollout's screenshot.
    candidates += [root.joinpath(*parts[start:]) for start in range(max(len(parts) - 16, 0), len(parts) - 2)]
    try:
        path = next(filter(Path.is_file, candidates), None)
        if path and is_inside_source(path, root):
            return path.read_bytes()
    except OSError as error:
        raise RolloutParseError(f"{subject} cannot be read ({error.strerror})") from None
    raise RolloutParseError(f"{subject} leads outside the source directory" if path else f"{subject} is missing")
