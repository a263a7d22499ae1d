"""The pair table: an in-memory Polars frame of a dataset's pairs, updated incrementally from SQLite."""

import threading
from collections.abc import Sequence
from typing import Any

import polars as pl
from sqlalchemy import Boolean, Float, Integer
from sqlmodel import SQLModel

from pairsift.core.evidence.profiles import PROFILE_COLUMNS
from pairsift.core.judge.columns import add_pair_opinion_columns
from pairsift.core.pair_table.columns import add_relation_columns, add_signal_columns
from pairsift.core.pair_table.decision_columns import PreviousPairTable
from pairsift.core.trajectories.models import SIDES
from pairsift.store.cache import get_dataset_cache
from pairsift.store.datasets import get_scan_version
from pairsift.store.decision_columns import apply_ledger, get_ledger_version
from pairsift.store.decision_queries import list_changed_identities
from pairsift.store.decisions import lock_ledger
from pairsift.store.disk_cache import MIN_CACHED_ROW_COUNT, get_disk_cache_path, read_disk_cache, write_disk_cache
from pairsift.store.evidence import add_evidence_columns, get_evidence_version
from pairsift.store.fields import add_field_columns, get_fields_version
from pairsift.store.frames import read_frame
from pairsift.store.judge import get_opinions_version, load_opinions
from pairsift.store.models.datasets import Dataset, PairRecord, PairScanResult, TrajectoryRecord
from pairsift.store.score_columns import add_score_columns
from pairsift.store.scores import get_scores_version
from pairsift.store.workspace import Workspace

_POLARS_TYPES = {Boolean: pl.Boolean, Integer: pl.Int64, Float: pl.Float64}
_MAX_CACHED_SEARCH_COUNT = 128
# If more identities than this have changed, the decision columns are rebuilt for all rows.
MAX_INCREMENTAL_IDENTITY_COUNT = 5000


def get_pair_table(workspace: Workspace, dataset: Dataset) -> PairTable:
    return get_dataset_cache(workspace, dataset).pair_table.get_or_compute(lambda: PairTable(workspace, dataset))


def fill_disk_cache(workspace: Workspace, dataset: Dataset) -> None:
    """Spare the first reader of a large dataset the seconds that SQLite takes. The table is not kept in memory."""
    if dataset.rows >= MIN_CACHED_ROW_COUNT:
        PairTable(workspace, dataset).load_imported_columns(dataset)


class PairTable:
    def __init__(self, workspace: Workspace, dataset: Dataset) -> None:
        self._workspace, self._dataset = workspace, dataset
        self._lock, self._search_lock = threading.RLock(), threading.Lock()
        self._pairs = self._scan_results = self._trajectories = self._texts = pl.DataFrame()
        self._imported = self._features = self._decided = pl.DataFrame()
        self._scan_version = get_scan_version(dataset)
        self._features_version: object = None
        self._decided_version: object = None
        self._last_decision_id = 0
        self._searches: dict[tuple[str, bool], pl.Series] = {}

    def load_imported_columns(self, dataset: Dataset) -> pl.DataFrame:
        """Return the columns that are fixed at import. Once they are loaded, this takes no lock."""
        if self._imported.width and dataset.rows <= len(self._imported):
            return self._imported
        with self._lock:
            if not self._imported.width or dataset.rows > len(self._imported):
                self._read_rows()
            return self._imported

    def load_features(self, dataset: Dataset) -> pl.DataFrame:
        """Return every column except the decision columns."""
        with self._lock:
            self.load_imported_columns(dataset)
            if get_scan_version(dataset) > self._scan_version:
                self._scan_version, self._scan_results = get_scan_version(dataset), pl.DataFrame()
            if not self._scan_results.width or dataset.scanned > len(self._scan_results):
                self._scan_results = self._read_new_records(
                    PairScanResult, self._scan_results, "row", version=self._scan_version
                )
            scan_state = self._scan_version, len(self._scan_results)
            stored_versions = [
                get_version(self._workspace, dataset)
                for get_version in (get_scores_version, get_fields_version, get_evidence_version)
            ]
            stored_versions.append(get_opinions_version(self._workspace))
            version = len(self._pairs), scan_state, dataset.student, stored_versions
            if version != self._features_version:
                pairs = self._imported.join(self._scan_results, on="row", how="left", maintain_order="left")
                pairs = add_score_columns(self._workspace, dataset, pairs)
                pairs = add_evidence_columns(self._workspace, dataset, pairs)
                pairs = add_pair_opinion_columns(pairs, load_opinions(self._workspace))
                pairs = add_field_columns(self._workspace, dataset, pairs)
                self._features = add_signal_columns(pairs, self.get_student(dataset)).rechunk()
                self._features_version = version
            return self._features

    def load_all_columns(self, dataset: Dataset) -> tuple[pl.DataFrame, int]:
        """Return the table and the id of the last decision applied to it."""
        with self._lock:
            features = self.load_features(dataset)
            with lock_ledger(self._workspace) as ledger:
                version = self._features_version, get_ledger_version(self._workspace, ledger)
                if version != self._decided_version:
                    self._decided = apply_ledger(
                        self._workspace, dataset, features, ledger, self._get_previous_table(features)
                    )
                    self._decided_version, self._last_decision_id = version, ledger.last_id
                return self._decided, ledger.last_id

    def get_student(self, dataset: Dataset) -> str:
        """Return the student model: from the settings, else the card, else the most frequent rejected model."""
        # Runs without tokens were not prepared for any model, so the rejected side says nothing about the student.
        if (named := dataset.student or dataset.card["tokenized_for"]) or not dataset.has_tokens:
            return str(named or "")
        return str(self._imported["rejected_model"].mode().min() or "")

    def search_trajectories(self, text: str, actions_only: bool) -> pl.Series:
        """Return the ids of trajectories that contain the lower-case `text`, as a substring in any script."""
        with self._search_lock:
            if len(self._texts) < len(self._trajectories) or not self._texts.width:
                self._read_texts()
            if (key := (text, actions_only)) not in self._searches:
                if len(self._searches) >= _MAX_CACHED_SEARCH_COUNT:
                    self._searches.clear()
                columns = ["actions"] if actions_only else ["actions", "task_text"]
                matches = pl.any_horizontal(pl.col(column).str.contains(text, literal=True) for column in columns)
                self._searches[key] = self._texts.lazy().filter(matches).select("id").collect().to_series()
            return self._searches[key]

    def _get_previous_table(self, features: pl.DataFrame) -> PreviousPairTable | None:
        """Rows are append-only, so a previous table of equal length has the same pairs."""
        if not 0 < len(self._decided) == len(features):
            return None
        changed_identities = list_changed_identities(
            self._workspace, self._last_decision_id, MAX_INCREMENTAL_IDENTITY_COUNT
        )
        is_incremental = len(changed_identities) < MAX_INCREMENTAL_IDENTITY_COUNT
        return PreviousPairTable(self._decided, changed_identities) if is_incremental else None

    def _read_rows(self) -> None:
        # Pairs are read first: a pair's trajectories are committed with it, so they are then visible.
        self._pairs = self._read_new_records(PairRecord, self._pairs, "row")
        self._trajectories = self._read_new_records(
            TrajectoryRecord, self._trajectories, "id", unused=["content_hash", *PROFILE_COLUMNS]
        )
        pairs = self._pairs
        for side in SIDES:
            features = self._trajectories.drop("task_id").rename(lambda name, side=side: f"{side}_{name}")  # type: ignore[misc]
            pairs = pairs.join(features, on=f"{side}_id", how="left", maintain_order="left")
        self._imported = add_relation_columns(pairs)

    def _read_texts(self) -> None:
        query = (
            "SELECT id, searchable_actions, task_id || char(10) || instruction || char(10) || checker_reason"
            " FROM trajectory JOIN trajectory_content USING (id)"
            " WHERE dataset_id = :dataset AND id > :last ORDER BY id"
        )
        texts = self._extend_frame(
            self._texts, query, {"id": pl.Int64, "actions": pl.String, "task_text": pl.String}, "id"
        )
        self._texts = texts.with_columns(pl.col("task_text").str.to_lowercase())
        self._searches.clear()

    def _read_new_records(
        self,
        table: type[SQLModel],
        cached: pl.DataFrame,
        order_column: str,
        unused: Sequence[str] = (),
        version: int = 0,
    ) -> pl.DataFrame:
        stored = SQLModel.metadata.tables[str(table.__tablename__)]
        schema = {
            column.name: _POLARS_TYPES.get(type(column.type), pl.String)
            for column in stored.columns
            if column.name not in ("dataset_id", *unused)
        }
        condition = f"dataset_id = :dataset AND {order_column} > :last"
        query = f"SELECT {', '.join(schema)} FROM {stored.name} WHERE {condition} ORDER BY {order_column}"
        return self._extend_frame(cached, query, schema, order_column, version)

    def _extend_frame(
        self, cached: pl.DataFrame, query: str, schema: dict[str, Any], order_column: str, version: int = 0
    ) -> pl.DataFrame:
        cache_path = get_disk_cache_path(self._workspace, self._dataset, query, version)
        cached = cached if cached.width else read_disk_cache(cache_path)
        last = cached[order_column][-1] if len(cached) else -1
        with self._workspace.open_read_session() as session:
            new = read_frame(session, self._dataset, query, pl.Schema(schema), last=last)
        frame = pl.concat([cached, new]) if cached.width else new
        if len(new) >= MIN_CACHED_ROW_COUNT:
            write_disk_cache(cache_path, frame)
        return frame
