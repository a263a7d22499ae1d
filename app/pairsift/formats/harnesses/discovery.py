"""Finding the run files of all harnesses in one traversal of a source."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pairsift.formats.harnesses.files import read_head
from pairsift.formats.harnesses.importer import HarnessImporter
from pairsift.formats.sources.file_listing import PARQUET_SUFFIXES, get_inode, walk_directories

JSON_SUFFIXES = (".json", ".json.gz")
_OTHER_DATA_SUFFIXES = (*PARQUET_SUFFIXES, ".arrow", ".jsonl", ".jsonl.gz")


@dataclass
class HarnessFiles:
    by_importer: dict[HarnessImporter, list[Path]] = field(default_factory=lambda: defaultdict(list))
    # Whether a file outside the runs' directories can belong to another layout.
    has_other_data: bool = False


def find_harness_files(path: Path, importers: Sequence[HarnessImporter], requires_signature: bool) -> HarnessFiles:
    """With `requires_signature`, an importer is omitted if only the names of its files match."""
    result = _find_in_directory(path, importers) if path.is_dir() else _find_in_file(path, importers)
    result.by_importer = {
        importer: files
        for importer, files in result.by_importer.items()
        if files and (not requires_signature or any(importer.signature.search(read_head(file)) for file in files))
    }
    return result


def _find_in_file(path: Path, importers: Sequence[HarnessImporter]) -> HarnessFiles:
    """The last run file of a directory stands for all of them, as MobileGym's results.jsonl does."""
    result, names = HarnessFiles(), [sibling.name for sibling in path.parent.glob("*")] or [path.name]
    for importer in importers:
        if path in (files := importer.list_run_files(path.parent, names)):
            result.by_importer[importer] = files if path == files[-1] else [path]
    if not result.by_importer:
        _add_json_file(result, path, importers)
    return result


def _find_in_directory(root: Path, importers: Sequence[HarnessImporter]) -> HarnessFiles:
    result, visited = HarnessFiles(), set()
    for parent, child_names, file_names in walk_directories(root):
        # A directory that a symlink such as `latest` also points to is read once, under its own name.
        if (inode := get_inode(parent)) in visited:
            child_names.clear()
            continue
        visited.add(inode)
        child_names.sort(key=lambda name: (os.path.islink(f"{parent}/{name}"), name))  # noqa: PTH114
        directory, names, is_run_directory = Path(parent), sorted([*file_names, *child_names]), False
        for importer in importers:
            files = importer.list_run_files(directory, names)
            result.by_importer[importer] += files
            is_run_directory = is_run_directory or any(map(Path.is_file, files))
        result.has_other_data |= not {"runs.jsonl", "runs.jsonl.gz"}.isdisjoint(names)
        if is_run_directory:
            child_names.clear()
            continue
        for name in sorted(file_names):
            result.has_other_data |= name.lower().endswith(_OTHER_DATA_SUFFIXES)
            if name.lower().endswith(JSON_SUFFIXES):
                _add_json_file(result, directory / name, importers)
    return result


def _add_json_file(result: HarnessFiles, path: Path, importers: Sequence[HarnessImporter]) -> None:
    if path.name.lower().endswith(JSON_SUFFIXES):
        head = read_head(path)
        for importer in importers:
            if importer.accepts_any_file_name and importer.signature.search(head):
                result.by_importer[importer].append(path)
                return
