"""Curator names in decision files, where two people can have the same name.

A default name such as `root` identifies a person in one workspace only, so files store it as `root@WORKSPACE_ID`.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from pairsift.core.decisions.ledger import Ledger
from pairsift.core.decisions.merge import DecisionEntry, get_latest_entry, get_timestamps, reassign_entry

CONFLICT_SUFFIX = "@file"
WORKSPACE_ID_LENGTH = 8
_WORKSPACE_SUFFIX = re.compile(f"@[0-9a-f]{{{WORKSPACE_ID_LENGTH}}}$")


@dataclass(frozen=True)
class CuratorNames:
    """Maps names between a workspace and a file. `workspace_id` is None until a decision is made in the workspace."""

    default_names: Collection[str]
    workspace_id: str | None

    def qualify_name(self, entry: DecisionEntry) -> DecisionEntry:
        if self.workspace_id and entry.curator in self.default_names:
            return entry._replace(curator=f"{entry.curator}@{self.workspace_id}")
        return entry

    def resolve_names(
        self,
        entries: Iterable[DecisionEntry],
        ledger: Ledger,
        curator: str,
        same_curator: bool = False,
        overwrite: bool = False,
    ) -> tuple[list[DecisionEntry], set[str]]:
        """Return `entries` under the workspace's names, and the separate names that conflicting entries were given.

        `curator` is the importer. `same_curator` asserts that the importer's name is one person in every workspace.
        """
        local_names = {curator, *ledger.curators}
        spellings = {name.casefold(): name for name in sorted(local_names)} | {name: name for name in local_names}
        newest: dict[object, DecisionEntry] = {}
        resolved, separate_names = [], set()
        # Newest first, since a git merge leaves several entries with one key.
        for entry in sorted(entries, key=lambda entry: entry.decided_at)[::-1]:
            base_name = _WORKSPACE_SUFFIX.sub("", entry.curator)
            local_name = spellings.get(base_name) or spellings.get(base_name.casefold(), base_name)
            local = entry._replace(curator=local_name or curator)
            is_qualified = base_name != entry.curator
            is_from_this_workspace = entry.curator.endswith(f"@{self.workspace_id}")
            was_imported = is_qualified and ledger.has_decided(entry.topic, entry.identity, entry.curator)
            if not entry.curator or (same_curator and local_name == curator):
                is_ambiguous = False
                for previous in _iterate_separate_imports(entry, ledger, curator) if entry.curator else ():
                    resolved += reassign_entry(entry, previous, curator)
            elif not is_qualified:
                is_chosen_name = entry.has_unique_curator or local_name == curator
                is_ambiguous = local_name != base_name or local_name in self.default_names or not is_chosen_name
            elif is_from_this_workspace:
                # A copy of the workspace has the same id, so only the timestamp shows where `entry` was made.
                is_ambiguous = not _has_known_timestamp(local, ledger)
            else:
                is_importer = local_name == curator and curator not in self.default_names
                is_ambiguous = not was_imported and (is_importer or _is_recorded(local, ledger))
                local = local if is_ambiguous else entry
            separated = local
            if is_ambiguous and is_from_this_workspace and not overwrite:
                separated = local._replace(curator=local.curator + CONFLICT_SUFFIX)
            while is_ambiguous and not overwrite and _has_conflict(separated, ledger, newest.get(separated.key)):
                use_file_name = separated is local and local.curator != entry.curator
                separated = entry if use_file_name else local._replace(curator=separated.curator + CONFLICT_SUFFIX)
            if separated is not local:
                separate_names.add(separated.curator)
            newest.setdefault(separated.key, separated)
            resolved.append(separated)
        return resolved[::-1], separate_names


def _iterate_separate_imports(entry: DecisionEntry, ledger: Ledger, curator: str) -> Iterator[DecisionEntry]:
    """Yield the latest decision under each name, other than `curator`, that an earlier import gave to `entry`."""
    for name in sorted({decision.curator for decision in ledger.get_history(entry.topic, entry.identity)} - {curator}):
        renamed = entry._replace(curator=name)
        is_same_author = name == entry.curator or (
            name.startswith(curator + CONFLICT_SUFFIX) and _is_recorded(renamed, ledger)
        )
        if is_same_author and (latest := get_latest_entry(renamed, ledger)):
            yield latest


def _has_known_timestamp(entry: DecisionEntry, ledger: Ledger) -> bool:
    """Return whether `decided_at` is empty or in `ledger`, possibly after a spreadsheet removed its milliseconds."""
    timestamps = get_timestamps(entry, ledger)
    return entry.decided_at in {"", *timestamps, *(f"{timestamp[:-4]}000Z" for timestamp in timestamps)}


def _is_recorded(entry: DecisionEntry, ledger: Ledger) -> bool:
    """Return whether `ledger` has exactly `entry`, as after an import of a version 1 file."""
    latest = get_latest_entry(entry, ledger)
    return latest is not None and (latest.decided_at, latest.content) == (entry.decided_at, entry.content)


def _has_conflict(entry: DecisionEntry, ledger: Ledger, newer_entry: DecisionEntry | None) -> bool:
    """Return whether `entry` differs from a decision under its name, and is neither a past state nor an edit of one."""
    if not entry.decided_at or entry.decided_at in get_timestamps(entry, ledger):
        return False
    return any(
        other is not None and other.content != entry.content and other.decided_at != entry.decided_at
        for other in (get_latest_entry(entry, ledger), newer_entry)
    )
