"""Matching task ids that harnesses spell differently. A wrong match is worse than none, so any doubt prevents one."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import polars as pl
from polars import col

from pairsift.core.trajectories.metadata import EVALUATION_TASK_PATTERN

_NAMESPACE_END = re.compile(r"[/\\:.]|__")
# A separator between digits is significant: 1_23 is not 12_3.
_IGNORED_SEPARATOR = re.compile(r"(?<!\d)[-_/\\:. ]+|[-_/\\:. ]++(?!\d)")
_FINAL_UUID = re.compile(r"(?<![0-9a-f])([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
# Bounds the number of suffixes of an id.
_MAX_NAMESPACE_COUNT = 8


def match_task_ids(candidates: pl.DataFrame) -> dict[str, str]:
    """Return the id that replaces each alias: the task's id in the earliest row of `candidates`.

    Two ids match if they have an instruction in common and are equivalent spellings. Ids that are linked by matches
    all stay distinct if two of them are not equivalent, or if one model of one dataset has runs under two of them.
    """
    neighbors: defaultdict[str, set[str]] = defaultdict(set)
    for first, second in _find_matches(candidates):
        neighbors[first].add(second)
        neighbors[second].add(first)
    rows = candidates.select("task_id", "dataset_id", "model").filter(col("task_id").is_in(list(neighbors)))
    authors: defaultdict[str, set[tuple[int, str]]] = defaultdict(set)
    for task_id, dataset_id, model in rows.unique(maintain_order=True).iter_rows():
        authors[task_id].add((dataset_id, model))
    replacements: dict[str, str] = {}
    for task_id in authors:
        task_ids = neighbors[task_id] | {task_id}
        if task_id in replacements or any(neighbors[other] | {other} != task_ids for other in neighbors[task_id]):
            continue
        if all(authors[first].isdisjoint(authors[second]) for first, second in combinations(task_ids, 2)):
            replacements |= dict.fromkeys(neighbors[task_id], task_id)
    return replacements


def _find_matches(candidates: pl.DataFrame) -> Iterator[tuple[str, str]]:
    tasks = candidates.select("task_id", "instruction").filter(col("task_id") != "", col("instruction") != "").unique()
    for task_ids in tasks.group_by("instruction").agg("task_id").filter(col("task_id").list.len() > 1)["task_id"]:
        keys_by_id = {task_id: _compute_keys(task_id) for task_id in task_ids}
        ids_by_key: defaultdict[str, list[str]] = defaultdict(list)
        for task_id, (key, _) in keys_by_id.items():
            ids_by_key[key].append(task_id)
        for task_id, (key, shorter_keys) in keys_by_id.items():
            for other_key in (key, *shorter_keys):
                yield from ((task_id, other) for other in ids_by_key.get(other_key, ()) if other != task_id)


def _compute_keys(task_id: str) -> tuple[str, list[str]]:
    """Return the key of `task_id`, and the keys of the shorter ids that are equivalent to it."""
    task_id = task_id.strip().casefold()
    # A UUID is unique under any prefix. The id osworld_APP_XXXXXXXX has the first 8 digits of one.
    if uuid := _FINAL_UUID.search(task_id):
        return uuid[0], [f"osworld-{uuid[1]}"]
    if EVALUATION_TASK_PATTERN.fullmatch(task_id):
        return f"osworld-{task_id[-8:]}", []
    starts = [match.end() for match in _NAMESPACE_END.finditer(task_id) if not task_id[: match.start()].isdecimal()]
    key, *shorter_keys = (_IGNORED_SEPARATOR.sub("", task_id[start:]) for start in (0, *starts[:_MAX_NAMESPACE_COUNT]))
    return key, shorter_keys
