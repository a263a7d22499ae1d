"""A priority queue of one task's replacement trajectories, which stays sorted while their use counts grow."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from heapq import merge
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

type Rank = tuple[bool, float, int, int, str, str]


class Replacement(NamedTuple):
    """A stored trajectory of any compatible dataset."""

    id: int
    dataset_id: int
    identity: str
    task_id: str
    instruction: str
    system_hash: str
    actions_hash: str
    model: str
    step_count: int
    token_count: int
    episode_return: float | None
    # It has no tag, passes the quality gates, makes no invalid call, and ends by finishing or answering.
    is_clean: bool
    checker_reason: str = ""


@dataclass(slots=True)
class QueueEntry:
    trajectory: Replacement
    approved: bool
    episode_return: float
    # The minimum over all stored copies of the trajectory.
    lowest_return: float
    use_count: int

    @property
    def rank(self) -> Rank:
        """Lower is better. It never decreases, since only `use_count` changes."""
        tiebreakers = self.trajectory.step_count, self.trajectory.identity, self.trajectory.actions_hash
        return not self.approved, -self.episode_return, self.use_count, *tiebreakers


_get_rank = attrgetter("rank")


def _get_head_rank(bucket: list[QueueEntry]) -> Rank:
    return bucket[0].rank


class ReplacementQueue:
    """Entries that every pair accepts or rejects together share a bucket, so a search tests each bucket once."""

    def __init__(self, entries: Iterable[QueueEntry]) -> None:
        buckets: defaultdict[Hashable, list[QueueEntry]] = defaultdict(list)
        self._locations: defaultdict[str, list[tuple[QueueEntry, list[QueueEntry]]]] = defaultdict(list)
        for entry in sorted(entries, key=_get_rank):
            bucket = buckets[entry.approved, entry.episode_return, entry.lowest_return, entry.trajectory.actions_hash]
            bucket.append(entry)
            self._locations[entry.trajectory.identity].append((entry, bucket))
        self._buckets = list(buckets.values())
        self._lowest_returns = sorted(entry.lowest_return for bucket in self._buckets for entry in bucket)
        self._cursors: dict[Hashable, Rank] = {}

    def count_entries(self, min_return: float) -> int:
        return len(self._lowest_returns) - bisect_left(self._lowest_returns, min_return)

    def get_entries(self, identity: str, min_return: float) -> list[QueueEntry]:
        return [entry for entry, _ in self._locations.get(identity, ()) if entry.lowest_return >= min_return]

    def increment_use_count(self, identity: str) -> None:
        for entry, bucket in self._locations.get(identity, ()):
            del self._buckets[bisect_left(self._buckets, _get_head_rank(bucket), key=_get_head_rank)]
            del bucket[bisect_left(bucket, entry.rank, key=_get_rank)]
            entry.use_count += 1
            insort(bucket, entry, key=_get_rank)
            insort(self._buckets, bucket, key=_get_head_rank)

    def find_best(
        self,
        max_count: int,
        min_return: float,
        rejected_return: float,
        is_blocked: Callable[[QueueEntry], bool],
        cursor_key: Hashable,
    ) -> list[QueueEntry]:
        """Return the best unblocked entries with `lowest_return >= min_return` and `episode_return > rejected_return`.

        A search resumes after the leading buckets that the last one with `cursor_key` skipped, so among those
        searches a blocked bucket must stay blocked.
        """
        matches: list[list[QueueEntry]] = []
        cursor_key = cursor_key, min_return, rejected_return
        start = bisect_left(self._buckets, self._cursors.get(cursor_key, ()), key=_get_head_rank)
        for index in range(start, len(self._buckets)):
            head = self._buckets[index][0]
            if not matches:
                self._cursors[cursor_key] = head.rank
            is_too_low = head.episode_return < min_return or head.episode_return <= rejected_return
            # After the approved entries, returns only descend.
            if len(matches) == max_count or (is_too_low and not head.approved):
                break
            if not (is_too_low or head.lowest_return < min_return or is_blocked(head)):
                matches.append(self._buckets[index])
        return list(islice(merge(*matches, key=_get_rank), max_count))
