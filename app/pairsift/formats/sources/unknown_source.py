"""The error message for a source of no known layout."""

from collections import Counter
from pathlib import Path

from pairsift.formats.importers import describe_layouts
from pairsift.formats.sources.file_listing import walk_files
from pairsift.utils.text import MAX_LISTED_NAME_COUNT, format_count, format_names

PICKLE_SUFFIXES = (".pkl", ".pickle", ".pkl.gz", ".pickle.gz")


def is_pickle(path: Path) -> bool:
    return path.name.lower().endswith(PICKLE_SUFFIXES)


def describe_unknown_source(path: Path, cause: str) -> str:
    """List the files of `path` by name only: none is opened."""
    suffix_counts: Counter[str] = Counter()
    names: list[str] = []
    has_pickles = is_pickle(path)
    for file in walk_files(path) if path.is_dir() else ():
        suffix = "".join(file.suffixes[-2:]) if file.suffix == ".gz" else file.suffix
        suffix_counts[suffix.lower() or "without a suffix"] += 1
        has_pickles |= is_pickle(file)
        if len(names) < MAX_LISTED_NAME_COUNT:
            names.append(file.relative_to(path).as_posix())
    sentences = [cause]
    if file_count := suffix_counts.total():
        counts = format_names(f"{count:,} {suffix}" for suffix, count in suffix_counts.most_common())
        sentences.append(f"Found {format_count(file_count, 'file')} ({counts}): {format_names(names, file_count)}.")
    if has_pickles:
        sentences.append("pairsift never opens a pickle, because loading one can run any code.")
    sentences.append(
        "Convert runs of another harness to runs.jsonl, which has one JSON object per run with task_id, instruction "
        "and steps; docs/import.md has a converter."
    )
    return " ".join([*sentences, f"The known layouts are {'; '.join(describe_layouts())}."])
