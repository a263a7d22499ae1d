"""Finding the splits of a local source, and the importer of each."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pairsift.errors import UserError
from pairsift.formats.harnesses.discovery import find_harness_files
from pairsift.formats.harnesses.importer import HarnessImporter
from pairsift.formats.importers import list_importers
from pairsift.formats.importers.base import Importer, RunImporter, TableImporter
from pairsift.formats.sources.archives import ExtractedArchive, is_zip
from pairsift.formats.sources.completeness import check_row_counts, has_export_metadata
from pairsift.formats.sources.dataset_card import read_dataset_infos
from pairsift.formats.sources.features import parse_card_features
from pairsift.formats.sources.file_listing import list_parquet_files
from pairsift.formats.sources.options import NO_OPTIONS, SourceOptions
from pairsift.formats.sources.partitions import add_partition_columns, add_range_index
from pairsift.formats.sources.shard_readers import (
    ParquetShardReader,
    SavedDatasetReader,
    ShardReader,
    UnknownSourceError,
)
from pairsift.formats.sources.split import Split
from pairsift.formats.sources.split_assignment import assign_splits, find_split_of_file, is_described_by_parent_card
from pairsift.formats.sources.unknown_source import describe_unknown_source, is_pickle
from pairsift.utils.text import format_names


def find_splits(
    path: Path, extraction_directory: Path | None = None, options: SourceOptions = NO_OPTIONS
) -> list[Split]:
    """Reads the shards' footers, so that most invalid sources raise `UserError` before anything is stored.

    A zip is extracted under `extraction_directory`, by default the system's temporary directory.
    """
    layouts = [importer.name for importer in list_importers()]
    if options.layout and options.layout not in layouts:
        raise UserError(f"--layout {options.layout[:80]} is none of {', '.join(layouts)}.")
    options = replace(options, tasks=options.tasks and options.tasks.expanduser().absolute())
    if path.is_file() and is_pickle(path):
        raise UserError(describe_unknown_source(path, f"{path} is a pickle."))
    if not is_zip(path):
        return _find_extracted_splits(path, options, has_source_name=path != extraction_directory)
    archive = ExtractedArchive(path, extraction_directory)
    try:
        return [replace(split, archive=archive) for split in _find_extracted_splits(archive.root, options)]
    except UserError as error:
        archive.close()
        raise UserError(str(error).replace(str(archive.directory), str(path))) from error


def _find_extracted_splits(path: Path, options: SourceOptions, has_source_name: bool = True) -> list[Split]:
    try:
        splits = _find_splits_of_one_layout(path, options.layout)
    except UnknownSourceError as error:
        raise UserError(describe_unknown_source(path, str(error))) from error
    importer = splits[0].importer
    if options.tasks and not importer.accepts_tasks:
        raise UserError(f"--tasks applies only to OSWorld's results, and {path} has the layout {importer.name}.")
    if options.model and not isinstance(importer, RunImporter):
        raise UserError(f"--model does not apply to the layout {importer.name}, whose metadata names the model.")
    splits = [replace(split, options=options, name=split.name if len(splits) > 1 else "") for split in splits]
    if isinstance(importer, HarnessImporter):
        root_name = splits[0].directory.name.removesuffix(".zip") if has_source_name else ""
        return [importer.complete_split(replace(splits[0], directory_name=root_name))]
    for split in splits:
        _ = split.features  # validates the schemas
    return splits


def _find_splits_of_one_layout(path: Path, layout: str | None) -> list[Split]:
    """Raises `UserError` if `path` has a harness's layout and another, since either choice would omit runs."""
    importers = [importer for importer in list_importers() if layout in (None, importer.name)]
    # A harness names its directories after the model and the task, so `.` and `..` must be replaced by names.
    absolute_path = Path(os.path.abspath(path))  # noqa: PTH100
    harness_importers = [importer for importer in importers if isinstance(importer, HarnessImporter)]
    harness_files = find_harness_files(absolute_path, harness_importers, requires_signature=not layout)
    directory = absolute_path if path.is_dir() else absolute_path.parent
    candidates = [[Split(importer, "", directory, files)] for importer, files in harness_files.by_importer.items()]
    if not candidates:
        return _find_other_splits(path, importers, layout)
    if harness_files.has_other_data and not layout:
        with suppress(UnknownSourceError):
            candidates.append(_find_other_splits(path, importers, layout))
    if len(candidates) > 1:
        names = ", ".join(sorted(splits[0].importer.name for splits in candidates))
        raise UserError(f"{path} holds several layouts ({names}). Select one with --layout, or give a subdirectory.")
    return candidates[0]


def _find_other_splits(path: Path, importers: list[Importer[Any]], layout: str | None) -> list[Split]:
    splits = next(filter(None, (importer.find_splits(path) for importer in importers)), [])
    if not splits and any(isinstance(importer, TableImporter) for importer in importers):
        splits = [split for split in _find_table_splits(path) if split.importer in importers]
    if not splits:
        raise UnknownSourceError(f"{path} has nothing in the layout {layout}.")
    return splits


def _find_table_splits(path: Path) -> list[Split]:
    if path.name == "data" and has_export_metadata(path.parent):
        path = path.parent  # its card distinguishes current shards from those of an overwritten export
    groups = _open_shards(path)
    shard_paths = [shard.path for shards in groups.values() for shard in shards]
    directory = path.parent if path.is_file() else path
    if is_described_by_parent_card(directory, shard_paths):
        directory = directory.parent
    if not any(shard.row_count for shards in groups.values() for shard in shards):
        raise UserError(f"{path} is an empty dataset: it has no rows. Check the program that wrote it.")
    infos = read_dataset_infos(directory)
    # A single file may be any part of what the card describes, and `load_from_disk` ignores the card.
    if path.is_dir() and all(map(Path.is_file, shard_paths)):
        row_counts = {name: {shard.path.name: shard.row_count for shard in shards} for name, shards in groups.items()}
        for info in infos:
            check_row_counts(path, info.row_counts, row_counts)
    return [
        Split(
            _find_table_importer(first_shard),
            name,
            directory,
            # pandas restores a RangeIndex only if it spans all the rows that are read.
            shards=[add_range_index(first_shard)] if len(shards) == 1 else shards,
            card_features=parse_card_features(
                next((info.features for info in infos if name.startswith(info.prefix)), [])
            ),
            manifest_split=find_split_of_file(path) if path.is_file() else "",
        )
        for name, shards in groups.items()
        if (first_shard := next((shard for shard in shards if shard.row_count), None))
    ]


def _find_table_importer(shard: ShardReader) -> TableImporter[Any]:
    for importer in list_importers():
        if isinstance(importer, TableImporter) and importer.matches_columns(set(shard.schema.names)):
            return importer
    raise UnknownSourceError(f"{shard.path} has no columns of a known layout ({format_names(shard.schema.names)}).")


def _open_shards(path: Path) -> dict[str, list[ShardReader]]:
    """Return the shards by split name."""
    if path.is_file():
        return {"": [ParquetShardReader(path)]}
    if _is_saved_dataset(path):
        return {"": [SavedDatasetReader(path)]}
    if (path / "dataset_dict.json").is_file():
        _check_saved_splits(path)
        return {child.name: [SavedDatasetReader(child)] for child in sorted(path.iterdir()) if _is_saved_dataset(child)}
    if not (files := list_parquet_files(path)):
        raise UnknownSourceError(f"{path} holds no parquet file and no runs of a known harness.")
    return {
        name: add_partition_columns([ParquetShardReader(path / file) for file in split_files], path)
        for name, split_files in assign_splits(path, files).items()
    }


def _is_saved_dataset(directory: Path) -> bool:
    return (directory / "state.json").is_file() and (directory / "dataset_info.json").is_file()


def _check_saved_splits(directory: Path) -> None:
    try:
        names = [str(name) for name in json.loads((directory / "dataset_dict.json").read_bytes())["splits"]]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{directory / 'dataset_dict.json'} is damaged ({error}). Save the dataset again.") from error
    if missing_names := [name for name in names if not _is_saved_dataset(directory / name)]:
        raise UserError(
            f"{directory} lacks the state.json or dataset_info.json of splits that dataset_dict.json lists "
            f"({format_names(missing_names)}). Copy or save the dataset again."
        )
