"""Matching the entries of a source's pairs.json to its rows, which may have been reordered since it was written."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

# Comparable values of a row or an entry, under keys such as "task_id" and "chosen.model_id".
Attributes = Mapping[str, Hashable]

SIDE_PREFIXES = {"chosen": "chosen", "pos": "chosen", "rejected": "rejected", "neg": "rejected"}
SIDE_KEYS = {
    "identity": "identity",
    "steps": "steps",
    **dict.fromkeys(("model_id", "model"), "model_id"),
    **dict.fromkeys(("episode_return", "return"), "episode_return"),
}


def extract_attributes(entry: Any) -> Attributes:
    """The layout of pairs.json is unpublished, so both `chosen: {model_id}` and `chosen_model_id` are read."""
    if not isinstance(entry, dict):
        return {}
    values = {key: entry.get(key) for key in ("task_id", "identity", "margin")}
    for prefix, side in SIDE_PREFIXES.items():
        nested = entry[prefix] if isinstance(entry.get(prefix), dict) else {}
        for key, name in SIDE_KEYS.items():
            if (value := nested.get(key, entry.get(f"{prefix}_{key}"))) is not None:
                values[f"{side}.{name}"] = value
    attributes = {key: value for key, value in values.items() if isinstance(value, str | int | float)}
    return attributes | ({"task_id": str(attributes["task_id"])} if "task_id" in attributes else {})


def match_entries(entries: Sequence[Attributes], rows: Sequence[Attributes]) -> list[int | None]:
    """Return the index of each row's entry, or None. Both sequences have the same length.

    Entries match by index unless their task_id differs. If an entry describes a row at another index, the rows
    were reordered, and a row gets an entry only if their attributes identify each other uniquely.
    """
    entry_keys, row_keys = _compute_keys(entries, rows)
    mismatches = {index for index, key in enumerate(entry_keys) if key and key != row_keys[index]}
    row_counts, entry_counts = Counter(row_keys), Counter(entry_keys)
    if {entry_keys[index] for index in mismatches}.isdisjoint(row_keys[index] for index in mismatches):
        return [None if index in mismatches else index for index in range(len(rows))]
    entry_indices = {key: index for index, key in enumerate(entry_keys)}
    return [entry_indices[key] if row_counts[key] == entry_counts[key] == 1 else None for key in row_keys]


def _compute_keys(entries: Sequence[Attributes], rows: Sequence[Attributes]) -> tuple[list[Hashable], list[Hashable]]:
    """A key is the task_id and each attribute that has the same values in the task's entries as in its rows.

    Other attributes are ignored, since a manifest may spell a model or round a return differently.
    """
    has_task_ids = any("task_id" in entry for entry in entries)
    groups: defaultdict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index, (entry, row) in enumerate(zip(entries, rows, strict=True)):
        groups[entry.get("task_id")][0].append(index)
        groups[row["task_id"] if has_task_ids else None][1].append(index)
    entry_keys: list[Hashable] = [None] * len(entries)
    row_keys: list[Hashable] = [None] * len(rows)
    for task_id, (entry_indices, row_indices) in groups.items():
        if has_task_ids and task_id is None:
            continue
        names = [
            name
            for name in (entries[entry_indices[0]] if entry_indices and len(row_indices) > 1 else ())
            if Counter(entries[index].get(name) for index in entry_indices)
            == Counter(rows[index].get(name) for index in row_indices)
        ]
        for keys, records, indices in ((entry_keys, entries, entry_indices), (row_keys, rows, row_indices)):
            for index in indices:
                keys[index] = (task_id, *(records[index].get(name) for name in names))
    return entry_keys, row_keys
