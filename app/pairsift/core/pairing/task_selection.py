"""Selecting one task's pairs greedily: the maximum margin first, then the minimum use count."""

from bisect import bisect_left, insort_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from itertools import filterfalse, groupby, product
from math import isnan, nan
from operator import attrgetter

from pairsift.core.pairing.rules import MARGIN_DECIMALS, Rules

# A trajectory's group, its returns if chosen and if rejected (NaN where it is not eligible), and its step count.
type SelectionEntry = tuple[float, float, float, float]
# Receives the indices of a chosen and a rejected trajectory.
type VetoPredicate = Callable[[int, int], bool]
# The margin and the negated use count. The maximum is selected.
type _Rank = tuple[float, int]

_MARGIN_SCALE = 10.0**MARGIN_DECIMALS
_get_chosen_key, _get_rejected_key = attrgetter("chosen_order", "use_count"), attrgetter("rejected_order", "use_count")
_get_efficiency_key = attrgetter("chosen_order", "step_count")


def select_task_pairs(
    entries: Iterable[SelectionEntry], rules: Rules, is_vetoed: VetoPredicate
) -> list[tuple[int, int]]:
    """Return each pair as its (chosen, rejected) indices into `entries`."""
    groups: defaultdict[float, list[_Contender]] = defaultdict(list)
    for index, (group, chosen_return, rejected_return, step_count) in enumerate(entries):
        groups[group].append(_Contender(index, chosen_return, rejected_return, step_count))
    if rules.prefer_efficient:
        for contenders in groups.values():
            _restrict_to_shortest(contenders, rules.margin, is_vetoed)
    selectors = [_GroupSelector(contenders, rules.margin, is_vetoed) for contenders in groups.values()]
    pairs: list[tuple[int, int]] = []
    # Each group's best pair, which changes only when a pair of that group is selected. Earlier groups win ties.
    heap: list[tuple[_Rank, int, _Contender, _Contender]] = []
    changed_indices: Iterable[int] = range(len(selectors))
    while len(pairs) < rules.per_task:
        for index in changed_indices:
            if best_pair := selectors[index].find_best_pair():
                chosen, rejected, rank = best_pair
                heappush(heap, ((-rank[0], -rank[1]), index, chosen, rejected))
        if not heap:
            break
        _, index, chosen, rejected = heappop(heap)
        selectors[index].mark_selected(chosen, rejected)
        pairs.append((chosen.index, rejected.index))
        changed_indices = (index,)
    return pairs


def _restrict_to_shortest(contenders: list[_Contender], margin: float, is_vetoed: VetoPredicate) -> None:
    """Of the contenders that have an available pair, leave eligible those with the best return and the fewest steps."""
    eligible = sorted((item for item in contenders if not isnan(item.chosen_return)), key=_get_efficiency_key)
    partners = [item for item in contenders if not isnan(item.rejected_return)]
    has_pair = False
    for _, tied in groupby(eligible, _get_efficiency_key):
        if has_pair:
            for contender in tied:
                contender.chosen_return = nan
        else:
            has_pair = any(
                _compute_rank(chosen, rejected)[0] > margin and not is_vetoed(chosen.index, rejected.index)
                for chosen, rejected in product(tied, partners)
            )


class _Contender:
    def __init__(self, index: int, chosen_return: float, rejected_return: float, step_count: float) -> None:
        self.step_count = step_count
        self.index, self.chosen_return, self.rejected_return, self.use_count = index, chosen_return, rejected_return, 0
        self.chosen_order, self.rejected_order = -_round_margin(chosen_return), _round_margin(rejected_return)


class _GroupSelector:
    """The available pairs of one group. Both sides stay sorted by rank, so most pairs are never examined."""

    def __init__(self, contenders: list[_Contender], margin: float, is_vetoed: VetoPredicate) -> None:
        self._margin, self._is_vetoed = margin, is_vetoed
        self._chosen = sorted((item for item in contenders if not isnan(item.chosen_return)), key=_get_chosen_key)
        self._rejected = sorted((item for item in contenders if not isnan(item.rejected_return)), key=_get_rejected_key)
        # Per chosen contender: its used or vetoed partners, and the length of a prefix of `_rejected` with only those.
        self._excluded: defaultdict[_Contender, set[_Contender]] = defaultdict(set)
        self._start_indices = dict.fromkeys(self._chosen, 0)

    def find_best_pair(self) -> tuple[_Contender, _Contender, _Rank] | None:
        """Also drops the leading chosen contenders that have no available pair."""
        best_pair, index, rank = None, 0, (self._margin, 1)
        while self._rejected and index < len(self._chosen):
            if _compute_rank(chosen := self._chosen[index], self._rejected[0]) <= rank:
                break
            if (rejected := self._find_partner(chosen, rank)) is not None:
                rank = _compute_rank(chosen, rejected)
                best_pair = chosen, rejected, rank
            elif best_pair is None:
                del self._start_indices[self._chosen.pop(index)]
                continue
            index += 1
        return best_pair

    def mark_selected(self, chosen: _Contender, rejected: _Contender) -> None:
        self._excluded[chosen].add(rejected)
        for contender in (chosen, rejected):
            sides = [(self._chosen, _get_chosen_key)] * (contender in self._start_indices)
            sides += [(self._rejected, _get_rejected_key)] * (not isnan(contender.rejected_return))
            for side, key in sides:
                del side[side.index(contender, bisect_left(side, key(contender), key=key))]
            contender.use_count += 1
            for side, key in sides:
                insort_left(side, contender, key=key)

    def _find_partner(self, chosen: _Contender, rank_to_beat: _Rank) -> _Contender | None:
        excluded, start = self._excluded[chosen], self._start_indices[chosen]
        partners = map(self._rejected.__getitem__, range(start, len(self._rejected)))
        for rejected in filterfalse(excluded.__contains__, partners):
            # Use counts only reorder equal returns, so lower returns never have to be examined again.
            if rejected.rejected_return != self._rejected[start].rejected_return:
                first_key = rejected.rejected_order, 0
                self._start_indices[chosen] = bisect_left(self._rejected, first_key, key=_get_rejected_key)
            if _compute_rank(chosen, rejected) <= rank_to_beat:
                return None
            if not self._is_vetoed(chosen.index, rejected.index):
                return rejected
            excluded.add(rejected)
        self._start_indices[chosen] = len(self._rejected)
        return None


def _compute_rank(chosen: _Contender, rejected: _Contender) -> _Rank:
    return _round_margin(chosen.chosen_return - rejected.rejected_return), -chosen.use_count - rejected.use_count


def _round_margin(margin: float) -> float:
    """Round like `ndarray.round`. From 2**52, floats are integers and scaling could overflow."""
    return round(margin * _MARGIN_SCALE) / _MARGIN_SCALE if abs(margin) < 2.0**52 else margin
