"""Setting a transformed row's stale extra columns and manifest values to null."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa
from polars import col

from pairsift.core.exports.dependencies import ChangedAspects, infer_dependency, is_stale
from pairsift.core.trajectories.models import SIDES, Side
from pairsift.formats.arrow.hashing import hash_arrays
from pairsift.formats.arrow.schema import PAIR_SCHEMA
from pairsift.services.snapshots import Snapshot
from pairsift.store.cache import get_dataset_cache
from pairsift.store.pairs import iterate_row_columns


@dataclass(frozen=True)
class StaleValueDetector:
    """Decides by a value's dotted name. If that is inconclusive, only values proven to be unaffected are retained."""

    snapshot: Snapshot
    changed: ChangedAspects
    previous_returns: set[float | None]

    def clear_column(self, name: str, value: pa.Array) -> pa.Array:
        """Return the one-element `value`, with null for it or for each struct field that is stale."""
        if name in PAIR_SCHEMA.names or value.null_count:
            return value
        if _has_separate_fields(value.type):
            children = [self.clear_column(*child) for child in _list_fields(name, value)]
            return pa.StructArray.from_arrays(children, fields=list(value.type))
        if (should_clear := is_stale(name, self.changed)) is None:
            sides = self._find_affecting_sides(value[0].as_py() if pa.types.is_floating(value.type) else None)
            should_clear = any(name not in find_independent_columns(self.snapshot)[side] for side in sides)
        return pa.nulls(1, value.type) if should_clear else value

    def is_stale_manifest_value(self, name: str, value: Any) -> bool:
        if (result := is_stale(name, self.changed)) is not None:
            return result
        return bool(self._find_affecting_sides(value)) and not infer_dependency(name).is_likely_task_property

    def _find_affecting_sides(self, value: Any) -> list[Side]:
        is_return = isinstance(value, float) and value in self.previous_returns
        return [side for side, aspects in self.changed.items() if "steps" in aspects or (aspects and is_return)]


def find_independent_columns(snapshot: Snapshot) -> dict[Side, set[str]]:
    """Per side, the extra columns with inconclusive names whose values do not depend on that side's trajectory."""
    cached_columns = get_dataset_cache(snapshot.workspace, snapshot.dataset).independent_columns
    return cached_columns.get_or_compute(lambda: _scan_columns(snapshot), len(snapshot.pairs))


def _scan_columns(snapshot: Snapshot) -> dict[Side, set[str]]:
    digests: defaultdict[str, list[str | None]] = defaultdict(lambda: [None] * len(snapshot.pairs))
    for row, columns in enumerate(iterate_row_columns(snapshot.workspace, snapshot.dataset, len(snapshot.pairs))):
        for column in set(columns.schema.names) - set(PAIR_SCHEMA.names):
            for name, value in _iterate_values(column, columns[column]):
                if infer_dependency(name).aspects is None:
                    digests[name][row] = hash_arrays([value])
    keys = snapshot.pairs.select(
        "chosen_key", "rejected_key", dataset=pl.lit(0), task=col("row").min().over("task_id", "chosen_instruction")
    )
    tables = {name: keys.with_columns(value=pl.Series(values, dtype=pl.String)) for name, values in digests.items()}
    return {side: {name for name, table in tables.items() if _is_independent(table, name, side)} for side in SIDES}


def _is_independent(table: pl.DataFrame, name: str, side: Side) -> bool:
    """Whether `value` is constant per dataset, task or opposite trajectory, while `side` varies in such a group."""
    for group_key in ("dataset", "task", "rejected_key" if side == "chosen" else "chosen_key"):
        counts = table.group_by(group_key).agg(col("value", f"{side}_key").n_unique())
        is_expected = group_key == "task" and infer_dependency(name).is_likely_task_property
        if (counts["value"] == 1).all() and (is_expected or (counts[f"{side}_key"] > 1).any()):
            return True
    return False


def _iterate_values(name: str, value: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    if _has_separate_fields(value.type):
        for child in _list_fields(name, value):
            yield from _iterate_values(*child)
    else:
        yield name, value


def _list_fields(name: str, value: pa.StructArray) -> list[tuple[str, pa.Array]]:
    return [(f"{name}.{field.name}", child) for field, child in zip(value.type, value.flatten(), strict=True)]


def _has_separate_fields(data_type: pa.DataType) -> bool:
    """A struct is one value if it encodes a file (`datasets.Image`), or if a field of it cannot be null."""
    return (
        pa.types.is_struct(data_type) and "bytes" not in data_type.names and all(field.nullable for field in data_type)
    )
