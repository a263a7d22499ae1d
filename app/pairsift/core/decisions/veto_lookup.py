"""Veto lookup for many trajectories with one action sequence. A veto stores only a hash of its two identities."""

from collections.abc import Callable, Iterable, Mapping

# Above this many trajectories per action sequence, load the vetoed pairs instead of hashing each combination.
MAX_HASHED_TRAJECTORY_COUNT = 8

# Maps the identities of stored pairs to their chosen and rejected identities.
type PairSidesLoader = Callable[[Iterable[str]], Mapping[str, tuple[str, str]]]
