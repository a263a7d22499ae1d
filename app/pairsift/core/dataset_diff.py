"""The diff of two datasets: rows that were added, removed or changed, matched by identity."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter

# The prefix of the part name of an extra column.
COLUMN_PREFIX = "column "

_get_location = attrgetter("split", "row")


@dataclass(frozen=True, slots=True)
class RowDigest:
    """A pair or an unpaired trajectory."""

    split: str
    row: int
    identity: str
    task_id: str
    # The hash of each part, by the name that a change of it is reported under.
    parts: Mapping[str, object]


@dataclass
class DatasetDiff:
    unchanged_count: int = 0
    # The flag is set if the other dataset has the identity too, in fewer rows.
    added: list[tuple[RowDigest, bool]] = field(default_factory=list)
    removed: list[tuple[RowDigest, bool]] = field(default_factory=list)
    # The old row, the new row and the names of the changed parts.
    changed: list[tuple[RowDigest, RowDigest, list[str]]] = field(default_factory=list)


def diff_rows(before: Sequence[RowDigest], after: Sequence[RowDigest]) -> DatasetDiff:
    """Row order is ignored. Among rows with the same identity, equal rows are matched first."""
    diff = DatasetDiff()
    old_by_content: defaultdict[object, deque[RowDigest]] = defaultdict(deque)
    for old in before:
        old_by_content[old.identity, *old.parts.items()].append(old)
    unmatched = []
    for new in after:
        if equal_rows := old_by_content.get((new.identity, *new.parts.items())):
            equal_rows.popleft()
            diff.unchanged_count += 1
        else:
            unmatched.append(new)
    old_by_identity: defaultdict[str, deque[RowDigest]] = defaultdict(deque)
    for old in sorted(chain.from_iterable(old_by_content.values()), key=_get_location):
        old_by_identity[old.identity].append(old)
    old_identities, new_identities = ({digest.identity for digest in digests} for digests in (before, after))
    for new in unmatched:
        if old_rows := old_by_identity.get(new.identity):
            old = old_rows.popleft()
            diff.changed.append((old, new, _list_changed_parts(old, new)))
        else:
            diff.added.append((new, new.identity in old_identities))
    removed_rows = sorted(chain.from_iterable(old_by_identity.values()), key=_get_location)
    diff.removed = [(old, old.identity in new_identities) for old in removed_rows]
    return diff


def _list_changed_parts(old: RowDigest, new: RowDigest) -> list[str]:
    parts = [name for name in {**old.parts, **new.parts} if old.parts.get(name) != new.parts.get(name)]
    # A side's changed length implies changes in its other parts, so those are omitted.
    side_parts = [name for name in parts if not name.startswith(COLUMN_PREFIX)]
    resized_sides = tuple(name.removesuffix("length") for name in side_parts if name.endswith("length"))
    implied_parts = {name for name in side_parts if name.startswith(resized_sides) and not name.endswith("length")}
    return [name for name in parts if name not in implied_parts]
