"""The candidate pool of a pairing, sorted and indexed so that rules can be evaluated on arrays.

A candidate is a stored trajectory. Candidates with equal actions are duplicates, and count as one distinct trajectory.
A group is the distinct trajectories of one task that have the same instruction and system prompt. With
`same_model`, each model has its own groups and distinct trajectories, but duplicates still share decisions and returns.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars import col

from pairsift.core.pairing.rules import MARGIN_DECIMALS, TAG_SYNONYMS

type Mask = NDArray[np.bool_]
type Indices = NDArray[np.intp]
# NaN is a missing return.
type Returns = NDArray[np.float64]

_PROMPT_KEY = ("task_id", "instruction", "system_hash")


class PairingCandidate(NamedTuple):
    id: int
    dataset_id: int
    identity: str
    task_id: str
    instruction: str
    system_hash: str
    actions_hash: str
    model: str
    episode_return: float | None
    # Comma-separated: the source's tags, and those of the quality gates.
    tags: str
    gates: str
    steps: int = 0
    # With `model`, the features that shortcuts are scored on.
    tokens: int = 0
    loop_tokens: int = 0
    ending: str = ""
    has_thought: bool = False


CANDIDATE_SCHEMA = pl.Schema(
    dict.fromkeys(PairingCandidate._fields, pl.String)
    | dict.fromkeys(("id", "dataset_id", "steps", "tokens", "loop_tokens"), pl.Int64)
    | {"episode_return": pl.Float64, "has_thought": pl.Boolean}
)


class ArraySegments:
    """A partition of an array into segments of consecutive equal labels. Reductions ignore NaN."""

    def __init__(self, labels: Indices) -> None:
        is_first = np.diff(labels, prepend=-1) != 0
        self.starts: Indices = np.flatnonzero(is_first)
        # The segment index of each element.
        self.indices: Indices = is_first.cumsum() - 1

    def __len__(self) -> int:
        return len(self.starts)

    def reduce_min(self, returns: Returns) -> Returns:
        return np.fmin.reduceat(returns, self.starts)

    def reduce_max(self, returns: Returns) -> Returns:
        return np.fmax.reduceat(returns, self.starts)

    def count_true(self, mask: Mask) -> Indices:
        return np.bincount(self.indices[mask], minlength=len(self))


class CandidatePool:
    """The candidates of `source_table` that have a task id, in an order that depends only on their content.

    `task_aliases` maps task ids to the ids that replace them.
    """

    def __init__(
        self, source_table: pl.DataFrame, same_model: bool = False, task_aliases: Mapping[str, str] | None = None
    ) -> None:
        self.source_table, self.task_aliases = source_table, dict(task_aliases or {})
        group_key = (*_PROMPT_KEY, "model") if same_model else _PROMPT_KEY
        trajectory_key = (*group_key, "actions_hash")
        table = source_table.filter(col("task_id") != "").with_columns(col("task_id").replace(self.task_aliases))
        table = table.sort("identity", "model", "tags", "gates", maintain_order=True).with_row_index()
        # Sorting by return gives tasks with equal returns equal arrays. Identities break the remaining ties.
        minimums = (col(name).min().over(trajectory_key) for name in ("episode_return", "index"))
        self.table = table.sort([*group_key, *minimums], maintain_order=True).drop("index")
        # `trajectories` partitions the candidates; `groups`, `prompts` and `tasks` partition the distinct trajectories.
        self.trajectories = ArraySegments(self._label_candidates(trajectory_key))
        self.groups, self.prompts, self.tasks = (
            ArraySegments(self._label_candidates(key)[self.trajectories.starts])
            for key in (group_key, _PROMPT_KEY, ("task_id",))
        )
        # Per distinct trajectory: the index of the first one that has its prompt and actions, of any model.
        first_indices = self.table.select(*_PROMPT_KEY, "actions_hash")[self.trajectories.starts].with_row_index()
        self.originals: Indices = (
            first_indices.select(col("index").min().over(*_PROMPT_KEY, "actions_hash")).to_series().to_numpy()
        ).astype(np.intp)
        self.is_original: Mask = self.originals == np.arange(len(self.originals))
        self.task_ids = self.table["task_id"].gather(self.trajectories.starts[self.tasks.starts])
        tag_lists = pl.concat_str("tags", "gates", separator=",").str.split(",")
        tags = self.table.select(tag=tag_lists, trajectory=self.trajectories.indices).with_row_index("candidate")
        # One row per candidate and tag.
        self.tags = tags.explode("tag").filter(col("tag") != "").with_columns(col("tag").replace(TAG_SYNONYMS))

    def match_candidates(self, column: str, values: Collection[str]) -> Mask:
        return self.table[column].is_in(list(values)).to_numpy() if values else np.zeros(len(self.table), np.bool_)

    def reduce_duplicates(self, reduction: np.ufunc, values: Returns) -> Returns:
        """Reduce `values`, one per candidate, to one per distinct trajectory, over its duplicates of every model."""
        reduced: Returns = np.full(len(self.trajectories), np.nan)
        reduction.at(reduced, self.originals[self.trajectories.indices], values)
        return reduced.take(self.originals)

    def _label_candidates(self, key: tuple[str, ...]) -> Indices:
        return self.table.select(pl.struct(key).rle_id()).to_series().to_numpy().astype(np.intp)


def compute_margins(chosen_returns: Returns, rejected_returns: Returns) -> Returns:
    return (chosen_returns - rejected_returns).round(MARGIN_DECIMALS)
