"""Queue assignment: lease different pairs to each curator, and the blind sample to two curators."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl
from polars import col

from pairsift.core.decisions.ledger import DecisionAction, Ledger, Topic
from pairsift.core.decisions.visibility import copy_visible_decisions
from pairsift.core.filters.compiler import SORT_ALIASES
from pairsift.core.judge.visibility import hide_opinions
from pairsift.core.learning.labels import IDENTITY_COLUMNS
from pairsift.schemas.review import SettledRows
from pairsift.services.review.queues import ReviewUnit, list_queue_rows
from pairsift.services.snapshots import PairRow, Snapshot, load_snapshot
from pairsift.services.trajectories import TrajectoryTable, load_table
from pairsift.store.decision_queries import list_changed_identities, load_decision_table
from pairsift.store.decisions import lock_ledger
from pairsift.store.judge import get_opinions_version, list_rubric_fields
from pairsift.store.models.datasets import Dataset
from pairsift.store.pair_table import get_pair_table
from pairsift.store.team import get_blind_fraction
from pairsift.store.workspace import Workspace

LEASE_SECONDS = 600
# Per curator: the displayed pair and the prefetched one.
MAX_LEASE_COUNT = 2
# From this many changes on, a vectorized pass is faster than per-row ledger lookups.
MAX_INCREMENTAL_CHANGE_COUNT = 1000
# The blind sample uses an identity's last hex digits, to be independent of the random order, which uses the first.
BLIND_HASH_DIGIT_COUNT = 8
_UNPAIRED_IDENTITIES = {"chosen_identity": "identity", "rejected_identity": "identity"}
# The topics and actions of the decisions that settle each unit, and an unpaired trajectory.
SETTLING_DECISIONS: dict[str, tuple[list[Topic], list[DecisionAction]]] = {
    "pair": (["verdict", "chosen", "rejected"], ["keep", "veto", "flag"]),
    "run": (["chosen"], ["flag", "approve"]),
    "unpaired": (["chosen", "rejected"], ["flag", "approve"]),
}


class RowLeases:
    """The identities that each curator has open. Leases are advisory: in memory, and they never block a decision."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._identities: dict[str, list[str]] = {}
        self._renewal_times: dict[str, float] = {}

    def get_holders(self, identity: str) -> set[str]:
        cutoff = time.monotonic() - LEASE_SECONDS
        active_curators = (curator for curator, renewal_time in self._renewal_times.items() if renewal_time > cutoff)
        return {curator for curator in active_curators if identity in self._identities[curator]}

    def acquire_lease(self, curator: str, identity: str) -> None:
        other_identities = [other for other in self._identities.get(curator, ()) if other != identity]
        self._identities[curator] = [identity, *other_identities][:MAX_LEASE_COUNT]
        self._renewal_times[curator] = time.monotonic()


@dataclass(frozen=True)
class QueueAssignment:
    workspace: Workspace
    dataset: Dataset
    curator: str
    unit: ReviewUnit
    # False for a viewer and for a single user on loopback: they lease no rows and are never blind.
    is_team_member: bool = True

    @property
    def subject(self) -> str:
        """`unit`, or "unpaired" for a dataset of unpaired trajectories."""
        return self.unit if self.dataset.has_pairs else "unpaired"

    @cached_property
    def blind_fraction(self) -> float:
        return get_blind_fraction(self.workspace) if self.is_team_member else 0

    @cached_property
    def hidden_identities(self) -> set[str]:
        """The decided pairs and trajectories that await this curator's blind review, by pair or by trajectory."""
        if not self.blind_fraction:
            return set()
        table = self._load_identities()
        pairs, runs = (table[replace(self, unit=unit).find_blind_rows(table)] for unit in ("pair", "run"))
        with lock_ledger(self.workspace) as ledger:
            decided = {
                topic: ledger.find_active_subjects(topic, self.curator) for topic in SETTLING_DECISIONS["pair"][0]
            }
        # The review screen shows every decision on a trajectory once this curator has decided one of its pairs.
        revealed = table.filter(
            col("identity").is_in(decided["verdict"]) | col("rejected_identity").is_in(decided["rejected"])
        )
        trajectories = {*pairs["chosen_identity"], *pairs["rejected_identity"], *runs["chosen_identity"]}
        trajectories -= {*revealed["chosen_identity"], *revealed["rejected_identity"], *decided["chosen"]}
        return trajectories | set(pairs["identity"])

    @cached_property
    def visible_ledger(self) -> Ledger | None:
        """None if nothing is hidden, so that the cached decision columns apply."""
        if not self.hidden_identities:
            return None
        with lock_ledger(self.workspace) as ledger:
            return copy_visible_decisions(ledger, self.curator, self.hidden_identities)

    def load_visible_snapshot(self) -> Snapshot:
        """Return the snapshot without other curators' decisions and the judge's opinions on the blind rows."""
        snapshot = load_snapshot(self.workspace, self.dataset, self.visible_ledger)
        return replace(snapshot, pairs=self.hide_blind_opinions(snapshot.pairs))

    def load_visible_trajectories(self) -> TrajectoryTable:
        """Like `load_visible_snapshot`, for unpaired trajectories."""
        table = TrajectoryTable(self.workspace, self.dataset, self.visible_ledger)
        table.trajectories = self.hide_blind_opinions(table.trajectories)
        return table

    def load_visible_table(self) -> Snapshot | TrajectoryTable:
        return self.load_visible_snapshot() if self.dataset.has_pairs else self.load_visible_trajectories()

    def load_queue_rows(self, where: str, sort: str) -> pl.Series:
        if self.dataset.has_pairs:
            return list_queue_rows(self.load_visible_snapshot(), where, sort, self.unit)
        ordered = self.load_visible_trajectories().find_rows(where, sort)
        if sort in SORT_ALIASES:
            ordered = ordered.filter(col("identity").is_first_distinct())
        return ordered.select("row").collect().to_series()

    @property
    def hides_opinions(self) -> bool:
        return bool(self.blind_fraction and get_opinions_version(self.workspace))

    def hide_blind_opinions(self, table: pl.DataFrame) -> pl.DataFrame:
        if not self.hides_opinions:
            return table
        sides = self._add_side_identities(table)
        is_blind = sides.select(self._is_sampled).to_series() & ~self.compute_settled_mask(sides)
        return hide_opinions(table, is_blind, list_rubric_fields(self.workspace))

    def select_first_row(self, queue: pl.Series) -> int | None:
        """Return the first row of `queue` that can be leased, else the first unsettled row, else the first row."""
        unsettled_rows = queue.filter(~self.compute_settled_mask(self.load_decided_table()[0]).gather(queue))
        if self.is_team_member and (leased_row := self.lease_next_row(unsettled_rows)) is not None:
            return leased_row
        return next((int(rows[0]) for rows in (unsettled_rows, queue) if len(rows)), None)

    def lease_next_row(self, candidates: Iterable[int], current_row: int | None = None) -> int | None:
        """Lease the first of `candidates` that needs another curator, and renew the lease on `current_row`."""
        pairs, leases = self._load_identities(), self.workspace.get_singleton(RowLeases)
        blind_fraction = self.blind_fraction  # Read from the database before taking the locks.
        with leases.lock, lock_ledger(self.workspace) as ledger:
            if current_row is not None and 0 <= current_row < len(pairs):
                leases.acquire_lease(self.curator, pairs[current_row, self._subject_column])
            for pair_row in (pairs.row(row, named=True) for row in candidates if 0 <= row < len(pairs)):
                subject, curators = pair_row[self._subject_column], self._get_deciding_curators(pair_row, ledger)
                if self.curator in curators:
                    return int(pair_row["row"])
                required_count = 2 if _is_in_blind_sample(subject, blind_fraction) else 1
                if len((curators | leases.get_holders(subject)) - {self.curator}) < required_count:
                    leases.acquire_lease(self.curator, subject)
                    return int(pair_row["row"])
        return None

    def is_blind(self, pair_row: PairRow, ledger: Ledger) -> bool:
        """Whether the pair awaits this curator's blind review, so that other decisions on it must be hidden."""
        if not _is_in_blind_sample(pair_row[self._subject_column], self.blind_fraction):
            return False
        curators = self._get_deciding_curators(pair_row, ledger)
        return self.curator not in curators and len(curators) < 2

    def get_settled_rows(self, since: int | None = None) -> SettledRows:
        """Return the rows that need no decision from this curator; only the changes after `since` if there are few."""
        if since is not None and (changes := self._get_settled_changes(since)):
            return changes
        table, last_decision_id = self.load_decided_table()
        rows = self.compute_settled_mask(table).arg_true().to_list()
        return SettledRows(
            latest_decision_id=last_decision_id,
            rows=rows,
            unsettled_rows=None,
            blind_fraction=self.blind_fraction,
        )

    def _get_settled_changes(self, since: int) -> SettledRows | None:
        # Read `latest_id` first, so that a concurrent decision is reported again rather than missed.
        with lock_ledger(self.workspace) as ledger:
            latest_id = ledger.last_id
        identities = list_changed_identities(self.workspace, since, MAX_INCREMENTAL_CHANGE_COUNT)
        pairs = self._load_identities().filter(pl.any_horizontal(col(IDENTITY_COLUMNS.values()).is_in(identities)))
        if since > latest_id or max(len(identities), len(pairs)) >= MAX_INCREMENTAL_CHANGE_COUNT:
            return None
        rows: list[int] = []
        unsettled_rows: list[int] = []
        with lock_ledger(self.workspace) as ledger:
            for pair_row in pairs.iter_rows(named=True):
                is_settled = self._get_deciding_curators(pair_row, ledger) and not self.is_blind(pair_row, ledger)
                (rows if is_settled else unsettled_rows).append(pair_row["row"])
        return SettledRows(
            latest_decision_id=latest_id, rows=rows, unsettled_rows=unsettled_rows, blind_fraction=self.blind_fraction
        )

    def compute_settled_mask(self, table: pl.DataFrame) -> pl.Series:
        is_settled = col("approved") | col("chosen_flagged") if self.subject == "run" else col("reviewed")
        if self.blind_fraction:
            is_settled &= ~col("row").is_in(self.find_blind_rows(table).implode())
        return table.select(is_settled).to_series()

    def find_blind_rows(self, table: pl.DataFrame) -> pl.Series:
        """Return the decided rows for which `is_blind` is true. Vectorized, and does not lock the ledger."""
        topics, actions = SETTLING_DECISIONS[self.subject]
        pairs = table.lazy().filter(self._is_sampled)
        decisions = load_decision_table(self.workspace).lazy().unique(["topic", "identity", "curator"], keep="last")
        decisions = decisions.filter(col("action").is_in(actions))
        row_decisions = pl.concat(
            pairs.select("row", identity=IDENTITY_COLUMNS[topic]).join(decisions.filter(topic=topic), on="identity")
            for topic in topics
        )
        row_curators = row_decisions.select("row", "curator").unique()
        return row_curators.filter(col("row").is_unique(), col("curator") != self.curator).collect()["row"]

    def load_decided_table(self) -> tuple[pl.DataFrame, int]:
        """Return the table with its decision columns, and the id of the last decision applied to it."""
        table = load_table(self.workspace, self.dataset)
        return self._add_side_identities(table.frame), table.last_decision_id

    def _add_side_identities(self, table: pl.DataFrame) -> pl.DataFrame:
        return table if self.dataset.has_pairs else table.with_columns(**_UNPAIRED_IDENTITIES)

    def _load_identities(self) -> pl.DataFrame:
        if not self.dataset.has_pairs:
            return self.load_decided_table()[0].select("row", *IDENTITY_COLUMNS.values())
        features = get_pair_table(self.workspace, self.dataset).load_features(self.dataset)
        return features.select("row", *IDENTITY_COLUMNS.values())

    @property
    def _is_sampled(self) -> pl.Expr:
        hash_suffix = col(self._subject_column).str.tail(BLIND_HASH_DIGIT_COUNT).str.to_integer(base=16)
        return hash_suffix < self.blind_fraction * 16.0**BLIND_HASH_DIGIT_COUNT

    @property
    def _subject_column(self) -> str:
        return "chosen_identity" if self.unit == "run" else "identity"

    def _get_deciding_curators(self, pair_row: PairRow, ledger: Ledger) -> set[str]:
        topics, actions = SETTLING_DECISIONS[self.subject]
        by_topic = (ledger.get_active_decisions(topic, pair_row[IDENTITY_COLUMNS[topic]]) for topic in topics)
        return {decision.curator for decisions in by_topic for decision in decisions if decision.action in actions}


def _is_in_blind_sample(identity: str, blind_fraction: float) -> bool:
    return int(identity[-BLIND_HASH_DIGIT_COUNT:], 16) < blind_fraction * 16.0**BLIND_HASH_DIGIT_COUNT
