"""Assigning parquet files to splits, from the card's `configs` or from file names, as `datasets` does."""

import posixpath
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

lazy from fsspec.utils import glob_translate

from pairsift.errors import UserError
from pairsift.formats.sources import completeness
from pairsift.formats.sources.dataset_card import CardConfig, read_card_configs, read_front_matter
from pairsift.formats.sources.file_listing import PARQUET_SUFFIXES, is_visible
from pairsift.formats.sources.partitions import PARTITION
from pairsift.utils.text import format_names

SPLIT_KEYWORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "dev", "val"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
HUB_SHARD = re.compile(r"(?:.*/)?(\w+)-\d{5}-of-\d{5}[^/]*")


def assign_splits(directory: Path, files: list[str]) -> dict[str, list[str]]:
    """Group `files`, which are relative to `directory`, by split name. Raises `UserError` if a split is incomplete."""
    configs = read_card_configs(directory)
    if not _group_by_configs(configs, files) and not any("/" in file for file in files):
        # Files that are selected for an upload lose their directories.
        configs = [_remove_directories(config) for config in configs] if len(configs) == 1 else []
    if declared_groups := _group_by_configs(configs, files):
        _check_declared_files(directory, configs, files)
    groups = declared_groups or _group_by_name(files)
    selected_files = list(dict.fromkeys(file for split_files in groups.values() for file in split_files))
    completeness.check_no_nested_export(directory, selected_files)
    # Only a card can distribute one series over several splits.
    for series_files in [selected_files] if declared_groups else groups.values():
        completeness.check_shard_series(directory, series_files)
    for split_files in groups.values():
        completeness.check_no_copies(directory, split_files)
    return groups


def find_split_of_file(path: Path) -> str:
    """Return the split of `path` if its siblings belong to other splits, otherwise an empty string."""
    siblings = [sibling.name for sibling in path.parent.iterdir() if sibling.suffix.lower() in PARQUET_SUFFIXES]
    groups = _group_by_name(list(filter(is_visible, siblings)))
    return next((name for name, files in groups.items() if path.name in files), "") if len(groups) > 1 else ""


def is_described_by_parent_card(directory: Path, shard_paths: list[Path]) -> bool:
    """Whether `directory` is a Hub dataset's `data`. The parent of any other `data` may hold unrelated files."""
    if directory.name != "data" or (directory / "README.md").exists() or not read_front_matter(directory.parent):
        return False
    files = [path.relative_to(directory.parent).as_posix() for path in shard_paths]
    if configs := read_card_configs(directory.parent):
        return bool(_group_by_configs(configs, files))
    return all(map(HUB_SHARD.fullmatch, files))


def _remove_directories(config: CardConfig) -> CardConfig:
    """A pattern that selects by directory alone is unchanged, since its basename would match every file."""
    splits = {
        split: [name if not (name := posixpath.basename(pattern)).startswith("*") else pattern for pattern in patterns]
        for split, patterns in config.splits.items()
    }
    return replace(config, data_dir=PurePosixPath(), splits=splits)


def _check_declared_files(directory: Path, configs: list[CardConfig], files: list[str]) -> None:
    """Each `data_files` pattern must match a file. A config without any parquet file may be in another format."""
    missing_patterns = [
        str(config.data_dir / pattern)
        for config in configs
        for split, patterns in config.splits.items()
        for pattern in patterns
        if not _group_by_configs([replace(config, splits={split: [pattern]})], files)
        and (pattern.lower().endswith(PARQUET_SUFFIXES) or _group_by_configs([config], files))
    ]
    if missing_patterns:
        raise UserError(
            f"{directory} lacks files that data_files in README.md lists ({format_names(missing_patterns)}). "
            "Download or copy them, or correct the card."
        )


def _group_by_configs(configs: list[CardConfig], files: list[str]) -> dict[str, list[str]]:
    groups = {}
    for config in configs:
        paths = (path for path in map(PurePosixPath, files) if path.is_relative_to(config.data_dir))
        relative_files = [str(path.relative_to(config.data_dir)) for path in paths]
        splits = {split: _match_patterns(relative_files, patterns) for split, patterns in config.splits.items()}
        for split, split_files in (splits or _group_by_name(relative_files)).items():
            if split_files:
                groups[config.prefix + split] = [str(config.data_dir / file) for file in split_files]
    return groups


def _group_by_name(files: list[str]) -> dict[str, list[str]]:
    """A directory's keyword names the split. A file's name is appended only if the directory has several splits."""
    files_by_keyword: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        parent, _, name = file.rpartition("/")
        # A partition's value is data, unless its key is `split`.
        partition_split = dict(PARTITION.findall(f"{parent}/")).get("split")
        keyword = partition_split or _find_split_keyword(PARTITION.sub("", f"{parent}/"))
        shard = HUB_SHARD.fullmatch(name)
        files_by_keyword[keyword][shard[1] if shard else _find_split_keyword(name) or keyword or "train"].append(file)
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for keyword, files_by_name in files_by_keyword.items():
        for name, split_files in files_by_name.items():
            needs_suffix = keyword and len(files_by_name) > 1 and name != keyword
            groups[f"{keyword}-{name}" if needs_suffix else keyword or name] += split_files
    return groups


def _match_patterns(files: list[str], patterns: list[str]) -> list[str]:
    """As in `datasets`, only `**` matches across a slash."""
    patterns = [posixpath.normpath(pattern) for pattern in patterns]
    try:
        globs = re.compile("|".join(map(glob_translate, patterns)))
    except ValueError as error:
        raise UserError(f"A data_files pattern in README.md is invalid ({error}). Correct it.") from error
    return [file for file in files if file in patterns or globs.fullmatch(file)]


def _find_split_keyword(path: str) -> str:
    tokens = re.split(r"[-._ /0-9]+", path.lower())
    return next((SPLIT_KEYWORDS[token] for token in tokens if token in SPLIT_KEYWORDS), "")
