"""Checks that a source's files are exactly one complete dataset. Paths are relative to the source directory."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from pairsift.errors import UserError
from pairsift.formats.exports.dataset_card import read_signature
from pairsift.utils.text import format_names

NUMBERED_SHARD = re.compile(
    r"(?P<prefix>(?:.*?(?:[\W_]|shard|part|chunk))?)(?P<index>\d{1,9})(?P<of>[-_]of[-_])(?P<count>\d{1,9})(?P<suffix>.*)"
)
# A series with no total, such as part-00000.parquet or the Hub's 0000.parquet.
PADDED_SHARD = re.compile(r"(?P<prefix>(?:.*[\W_])?)(?P<index>0\d{3,8})\.parquet")
# What file managers, browsers and users add to the name of a copy.
COPY_MARKER = re.compile(r"^copy of |( ?\(\d+\)| \d|[-_. ]+(copy|old|bak|backup|orig)( ?\d+)?)$", re.IGNORECASE)
BACKUP_DIRECTORY = re.compile(r"old|bak|backups?", re.IGNORECASE)


def check_no_nested_export(directory: Path, files: Sequence[str]) -> None:
    """Reject an export among other shards. A directory whose only data is one export is valid."""
    paths = [PurePosixPath(file) for file in files]
    for parent in sorted({parent for path in paths for parent in path.parents[:-1]}):
        if has_export_metadata(directory / parent):
            exported = [str(path) for path in paths if path.is_relative_to(parent)]
            if len(exported) < len(paths):
                raise UserError(
                    f"{directory} contains the pairsift export {parent} ({format_names(exported)}), whose rows would "
                    "be read as source rows. Move the export out of the source, or import it on its own."
                )


def check_shard_series(directory: Path, files: Sequence[str]) -> None:
    """Each `-of-N` series must have every index once, either in each of its directories or across all of them."""
    series: defaultdict[str, defaultdict[str, list[re.Match[str]]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        name = file.rpartition("/")[2]
        if match := NUMBERED_SHARD.fullmatch(name):
            series[match["prefix"]][file.removesuffix(name)].append(match)
    for by_directory in series.values():
        if _find_series_error("", [match for matches in by_directory.values() for match in matches]):
            for parent, matches in by_directory.items():
                if error := _find_series_error(parent, matches):
                    raise UserError(f"{directory} {error}")
    _check_no_index_gaps(directory, files)


def _check_no_index_gaps(directory: Path, files: Sequence[str]) -> None:
    indices_by_series: defaultdict[tuple[str, int], set[int]] = defaultdict(set)
    for match in filter(None, map(PADDED_SHARD.fullmatch, files)):
        if not NUMBERED_SHARD.fullmatch(match[0].rpartition("/")[2]):
            indices_by_series[match["prefix"], len(match["index"])].add(int(match["index"]))
    for (prefix, width), indices in indices_by_series.items():
        span = range(min(indices), max(indices) + 1)
        # Sparser numbers are not shard indices but, for example, training steps.
        if span.start <= 1 and len(indices) < len(span) <= 2 * len(indices):
            missing = [f"{prefix}{index:0{width}}.parquet" for index in span if index not in indices]
            raise UserError(
                f"{directory} is missing shards ({format_names(missing)}). "
                "Download or copy them, or renumber the files if the gap is intended."
            )


def check_no_copies(directory: Path, files: Sequence[str]) -> None:
    """Reject stale copies among `files`, the shards of one split."""
    paths = [PurePosixPath(file) for file in files]
    originals = {path.with_suffix(""): path for path in paths}
    numbered_shards: dict[str, PurePosixPath] = {}
    for path in paths:
        stem = path.with_suffix("")
        unmarked = (COPY_MARKER.sub("", part) for part in stem.parts if not BACKUP_DIRECTORY.fullmatch(part))
        duplicates = [originals.get(PurePosixPath(*unmarked)), originals[stem]]
        if match := NUMBERED_SHARD.fullmatch(path.name):
            # The unsharded file that the series replaced, or the same shard in another directory.
            duplicates.append(originals.get(path.parent / match["prefix"].rstrip("-_.")))
            first = numbered_shards.setdefault(path.name, path)
            if first != path and filecmp.cmp(directory / first, directory / path, shallow=False):
                duplicates.append(first)
        if duplicate := next((other for other in duplicates if other and other != path), None):
            raise UserError(
                f"{directory} contains both {duplicate} and {path}, which look like two versions of the same data. "
                "Remove the stale one, or rename it if both belong to the dataset."
            )


def check_row_counts(
    directory: Path, expected_counts: Mapping[str, int], row_counts: Mapping[str, Mapping[str, int]]
) -> None:
    """`expected_counts` is one config's `dataset_info`; `row_counts` has each split's row count by file."""
    if expected_counts.keys().isdisjoint(row_counts):
        return
    for split, expected_count in expected_counts.items():
        file_counts = row_counts.get(split, {})
        if (row_count := sum(file_counts.values())) != expected_count:
            raise UserError(
                f"{directory} has {row_count:,} rows in split {split} ({format_names(file_counts) or 'no files'}), "
                f"but dataset_info in README.md declares {expected_count:,}. "
                "Download the source again, or correct num_examples if the change is intended."
            )


def has_export_metadata(directory: Path) -> bool:
    if read_signature(directory):
        return True
    return (directory / "left_out.json").is_file() and (directory / "pairs.json").is_file()


def _find_series_error(parent: str, matches: Sequence[re.Match[str]]) -> str | None:
    by_count: defaultdict[int, list[str]] = defaultdict(list)
    by_index: defaultdict[int, list[str]] = defaultdict(list)
    for match in matches:
        by_count[int(match["count"])].append(parent + match[0])
        by_index[int(match["index"])].append(parent + match[0])
    if len(by_count) > 1:
        listed = "; ".join(format_names(names) for names in by_count.values())
        return f"mixes shards of different series ({listed}). Remove the stale series."
    (shard_count,) = by_count
    if duplicates := [name for names in by_index.values() if len(names) > 1 for name in names]:
        return f"has several files for one shard ({format_names(duplicates)}). Remove the stale copies."
    # Most writers count from 0, some from 1.
    first_index = int(0 not in by_index and shard_count in by_index)
    expected_indices = range(first_index, first_index + shard_count)
    if extra := [names[0] for index, names in by_index.items() if index not in expected_indices]:
        return f"has more shards than its series of {shard_count} ({format_names(extra)}). Remove the stale files."
    if missing_count := shard_count - len(by_index):
        example = matches[0]
        missing = (
            f"{parent}{example['prefix']}{index:0{len(example['index'])}}{example['of']}{example['count']}"
            + PurePosixPath(example[0]).suffix
            for index in expected_indices
            if index not in by_index
        )
        listed = format_names(missing, missing_count)
        return f"is missing {missing_count:,} of {shard_count:,} shards ({listed}). Download or copy them."
    return None
