"""Repair rules: which trajectories are eligible replacements for a flagged chosen trajectory, and how they rank."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from math import inf
from typing import Any, NamedTuple

from pairsift.core.decisions.ledger import Ledger
from pairsift.core.decisions.replacement_queue import QueueEntry, Rank, Replacement, ReplacementQueue
from pairsift.core.decisions.veto_lookup import MAX_HASHED_TRAJECTORY_COUNT, PairSidesLoader
from pairsift.core.trajectories.models import compute_identity

FULL_RETURN = 1.0

OBSTACLES = {
    "no_success": "the task has no other clean success with this instruction",
    "no_margin": "no other success scores above the rejected run",
    "same_actions": "the other successes act just as the rejected run does",
    "vetoed": "it would make a pair that is vetoed",
    "reversed": "it would make the reverse of another pair",
    "duplicate": "it would only repeat a pair that is there already",
}
# From best to worst. A duplicate is allowed, since an export contains it once.
_NO_OBSTACLE, _DUPLICATE, _FORBIDDEN = range(3)

type _PairRow = Mapping[str, Any]
# Task id, instruction and actions hash.
type _ActionKey = tuple[str, str, str]


def _get_severity(obstacle: str) -> int:
    return _FORBIDDEN if obstacle not in ("", "duplicate") else _DUPLICATE if obstacle else _NO_OBSTACLE


class RepairCandidate(NamedTuple):
    trajectory: Replacement
    episode_return: float
    approved: bool
    # A key of OBSTACLES, or empty.
    obstacle: str

    @property
    def is_allowed(self) -> bool:
        return _get_severity(self.obstacle) != _FORBIDDEN


class RepairPlanner:
    """Ranks `replacements` for flagged pairs, given the existing `pair_rows` of their tasks.

    Trajectories with one action key are flagged, vetoed and counted as duplicates together, whatever their text.
    """

    def __init__(
        self,
        replacements: Iterable[Replacement],
        pair_rows: Iterable[_PairRow],
        ledger: Ledger,
        load_pair_sides: PairSidesLoader,
    ) -> None:
        self._ledger, self._load_pair_sides = ledger, load_pair_sides
        self._vetoed_pairs = ledger.effective_identities["verdict", "veto"]
        # By task id and instruction, then identity.
        self._copies: defaultdict[tuple[str, str], dict[str, list[Replacement]]] = defaultdict(dict)
        self._action_keys: defaultdict[str, set[_ActionKey]] = defaultdict(set)
        self._identities: defaultdict[_ActionKey, set[str]] = defaultdict(set)
        for copy in replacements:
            self._copies[copy.task_id, copy.instruction].setdefault(copy.identity, []).append(copy)
            self._action_keys[copy.identity].add(_get_action_key(copy))
            self._identities[_get_action_key(copy)].add(copy.identity)
        flagged = ledger.effective_identities["chosen", "flag"]
        self._flagged_keys = {key for key, identities in self._identities.items() if not flagged.isdisjoint(identities)}
        # By task id and instruction, then system prompt hash.
        self._queues: defaultdict[tuple[str, str], dict[str, ReplacementQueue]] = defaultdict(dict)
        # The next three are keyed by a replacement's action key and a rejected identity.
        self._veto_cache: dict[tuple[_ActionKey, str], bool] = {}
        self._reversed: set[tuple[_ActionKey, str]] = set()
        self._exported: set[tuple[_ActionKey, str]] = set()
        self._use_counts: Counter[str] = Counter()
        for pair_row in pair_rows:
            chosen = pair_row["replacement"] or pair_row["chosen_identity"]
            self._add_pair(chosen, pair_row["rejected_identity"], is_exported=pair_row["left_out"] is None)

    def assign_replacement(self, trajectory: Replacement, rejected: str) -> None:
        self._add_pair(trajectory.identity, rejected, is_exported=True)
        for queue in self._queues[trajectory.task_id, trajectory.instruction].values():
            queue.increment_use_count(trajectory.identity)

    def find_candidates(self, pair_row: _PairRow, max_count: int = sys.maxsize) -> list[RepairCandidate]:
        """Return the best `max_count` candidates in order, followed by the current replacement if it ranks lower."""
        queue, min_return = self._get_queue(pair_row), _get_min_return(pair_row)
        max_count, current = min(max_count, queue.count_entries(min_return)), pair_row["replacement"]
        entries: dict[Rank, QueueEntry] = {}
        for max_severity in _NO_OBSTACLE, _DUPLICATE, _FORBIDDEN:
            if len(entries) < max_count:
                rejected_return = -inf if max_severity == _FORBIDDEN else pair_row["final_neg_return"]
                is_blocked = partial(self._is_blocked, pair_row, max_severity)
                cursor_key = pair_row["rejected_identity"], max_severity
                matches = queue.find_best(max_count, min_return, rejected_return, is_blocked, cursor_key)
                entries |= {entry.rank: entry for entry in matches}
        entries |= {entry.rank: entry for entry in queue.get_entries(current, min_return)}
        candidates = [self._build_candidate(pair_row, entries[rank]) for rank in sorted(entries)]
        candidates.sort(key=lambda candidate: _get_severity(candidate.obstacle))
        return candidates[:max_count] + [item for item in candidates[max_count:] if item.trajectory.identity == current]

    def count_candidates(self, pair_row: _PairRow) -> int:
        return self._get_queue(pair_row).count_entries(_get_min_return(pair_row))

    def _add_pair(self, chosen: str, rejected: str, is_exported: bool) -> None:
        self._reversed.update((key, chosen) for key in self._action_keys[rejected])
        if is_exported:
            self._exported.update((key, rejected) for key in self._action_keys[chosen])
            self._use_counts[chosen] += 1

    def _get_queue(self, pair_row: _PairRow) -> ReplacementQueue:
        task, system_hash = (pair_row["task_id"], pair_row["rejected_instruction"]), pair_row["rejected_system_hash"]
        if system_hash not in self._queues[task]:
            self._queues[task][system_hash] = ReplacementQueue(self._iterate_eligible_replacements(task, system_hash))
        return self._queues[task][system_hash]

    def _iterate_eligible_replacements(self, task: tuple[str, str], system_hash: str) -> Iterator[QueueEntry]:
        """Yield the clean, unflagged trajectories of `task`."""
        for identity, copies in self._copies[task].items():
            # An export requires a stored return, even if a curator corrected it.
            scored = (copy for copy in copies if copy.episode_return is not None)
            usable = next((copy for copy in scored if copy.system_hash == system_hash), None)
            if usable and all(copy.is_clean and _get_action_key(copy) not in self._flagged_keys for copy in copies):
                approved = identity in self._ledger.effective_identities["chosen", "approve"]
                # A trajectory that scored as a failure in any dataset is not a reliable success.
                lowest_return = min(map(self._get_return, copies))
                yield QueueEntry(usable, approved, self._get_return(usable), lowest_return, self._use_counts[identity])

    def _get_return(self, trajectory: Replacement) -> float:
        stored_return = -inf if trajectory.episode_return is None else trajectory.episode_return
        return self._ledger.returns.get(trajectory.identity, stored_return)

    def _build_candidate(self, pair_row: _PairRow, entry: QueueEntry) -> RepairCandidate:
        obstacle = self._find_replacement_obstacle(pair_row, entry)
        is_exported_repair = entry.trajectory.identity == pair_row["replacement"] and pair_row["left_out"] is None
        if obstacle == "duplicate" and is_exported_repair:
            obstacle = ""
        return RepairCandidate(entry.trajectory, entry.episode_return, entry.approved, obstacle)

    def _is_blocked(self, pair_row: _PairRow, max_severity: int, entry: QueueEntry) -> bool:
        return _get_severity(self._find_replacement_obstacle(pair_row, entry)) > max_severity

    def _find_replacement_obstacle(self, pair_row: _PairRow, entry: QueueEntry) -> str:
        key, rejected = _get_action_key(entry.trajectory), pair_row["rejected_identity"]
        if entry.episode_return <= pair_row["final_neg_return"]:
            return "no_margin"
        if key in self._action_keys[rejected]:
            return "same_actions"
        if self._vetoed_pairs and self._is_vetoed(key, rejected):
            return "vetoed"
        if (key, rejected) in self._reversed:
            return "reversed"
        return "duplicate" if (key, rejected) in self._exported else ""

    def _is_vetoed(self, key: _ActionKey, rejected: str) -> bool:
        if len(self._identities[key]) > MAX_HASHED_TRAJECTORY_COUNT and self._stored_vetoes is not None:
            return (key, rejected) in self._stored_vetoes
        if (key, rejected) not in self._veto_cache:
            pairs = (compute_identity([chosen, rejected]) for chosen in self._identities[key])
            self._veto_cache[key, rejected] = not self._vetoed_pairs.isdisjoint(pairs)
        return self._veto_cache[key, rejected]

    @cached_property
    def _stored_vetoes(self) -> set[tuple[_ActionKey, str]] | None:
        """The sides of each vetoed pair. None if one is in no dataset, since only hashing can find that one."""
        sides = self._load_pair_sides(self._vetoed_pairs)
        if len(sides) < len(self._vetoed_pairs):
            return None
        return {(key, rejected) for chosen, rejected in sides.values() for key in self._action_keys[chosen]}


def _get_action_key(trajectory: Replacement) -> _ActionKey:
    return trajectory.task_id, trajectory.instruction, trajectory.actions_hash


def _get_min_return(pair_row: _PairRow) -> float:
    return float(min(pair_row["pos_return"], FULL_RETURN))
