"""The trajectory table: a dataset's unpaired trajectories with their decisions, for filtering and sorting."""

from contextlib import nullcontext
from functools import cached_property, partial

import polars as pl
from polars import col

from pairsift.core.audit.trajectory_signals import add_trajectory_signal_columns
from pairsift.core.decisions.ledger import Ledger
from pairsift.core.filters.compiler import compile_filter, parse_sort_key
from pairsift.core.filters.fields import Field
from pairsift.core.filters.parser import parse_filter
from pairsift.core.filters.trajectory_fields import TRAJECTORY_FIELDS
from pairsift.core.filters.user_fields import build_filter_fields
from pairsift.core.judge.columns import add_trajectory_opinion_columns
from pairsift.core.pair_table.decision_columns import (
    look_up_corrected_returns,
    look_up_step_decisions,
    match_identities,
)
from pairsift.core.pairing.rules import merge_tags
from pairsift.core.trajectories.metadata import parse_evaluation_task_id
from pairsift.errors import UserError
from pairsift.services.filterable_table import FilterableTable
from pairsift.services.snapshots import Snapshot, load_snapshot
from pairsift.store.cache import get_dataset_cache
from pairsift.store.decisions import lock_ledger
from pairsift.store.evidence import add_evidence_columns, get_evidence_version
from pairsift.store.fields import add_field_columns
from pairsift.store.judge import get_opinions_version, load_opinions
from pairsift.store.models.datasets import Dataset
from pairsift.store.trajectories import load_unpaired_columns, search_trajectory_actions
from pairsift.store.workspace import Workspace

_STORED_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("row", "id", "steps", "tokens", "images", "malformed"), pl.Int64()),
        **dict.fromkeys(("identity", "actions_hash", "task_id", "instruction", "model", "checker_reason"), pl.String()),
        **dict.fromkeys(("platform", "environment", "tags", "gates", "ending", "origin", "problems"), pl.String()),
        **dict.fromkeys(("app", "original_steps"), pl.String()),
        "episode_return": pl.Float64(),
    }
)


class TrajectoryTable(FilterableTable):
    """The unpaired trajectories of `dataset`, with the current decisions or those of `ledger`.

    `trajectories` has one row per run, in row order.
    """

    def __init__(self, workspace: Workspace, dataset: Dataset, ledger: Ledger | None = None) -> None:
        if dataset.has_pairs:
            raise UserError(f"{dataset.name} holds pairs, not unpaired runs. List them with `pairsift list`.")
        self.workspace, self.dataset = workspace, dataset
        cache = get_dataset_cache(workspace, dataset)
        stored = cache.trajectory_table.get_or_compute(lambda: _read_table(workspace, dataset), dataset.runs)
        with nullcontext(ledger) if ledger else lock_ledger(workspace) as applied_ledger:
            self.last_decision_id, corrected_returns = applied_ledger.last_id, dict(applied_ledger.returns)
            decided = _add_decision_columns(stored, applied_ledger)
        # Of all decisions, only corrected returns affect the scores.
        version = len(stored), get_evidence_version(workspace, dataset), get_opinions_version(workspace)
        scores = cache.trajectory_scores.get_or_compute(
            lambda: _compute_score_columns(workspace, dataset, decided), (version, corrected_returns)
        )
        self.trajectories = add_field_columns(workspace, dataset, decided.hstack(scores))

    @cached_property
    def fields(self) -> dict[str, Field]:
        return TRAJECTORY_FIELDS | build_filter_fields(self.trajectories.schema)

    @property
    def frame(self) -> pl.DataFrame:
        return self.trajectories

    def find_rows(self, where: str = "", sort: str = "", strict_exclusions: bool = False) -> pl.LazyFrame:
        """The result is lazy, so that only the selected columns are sorted."""
        column, is_descending = parse_sort_key(sort, self.fields, "run")
        matches = self.trajectories.lazy().filter(self.compile_filter(where, strict_exclusions))
        return matches.sort(column, descending=is_descending, nulls_last=True, maintain_order=True)

    def list_notices(self, where: str) -> list[str]:
        """Return a sentence for each name that matches nothing and each exclusion that excludes nothing."""
        compile_part = partial(compile_filter, context=self, fields=self.fields)
        notices = self._create_validator().list_notices(parse_filter(where), compile_part)
        return notices + self.corrector.list_notices(where)

    def search_trajectories(self, text: str, actions_only: bool) -> pl.Series:
        ids = pl.Series(search_trajectory_actions(self.workspace, self.dataset, text), dtype=pl.Int64)
        if actions_only:
            return ids
        task_text = pl.concat_str("task_id", "instruction", "checker_reason", separator="\n").str.to_lowercase()
        return pl.concat([ids, self.trajectories.filter(task_text.str.contains(text, literal=True))["id"]])


def load_table(workspace: Workspace, dataset: Dataset) -> Snapshot | TrajectoryTable:
    """Return the pairs or the unpaired trajectories of `dataset`, with the current decisions."""
    return load_snapshot(workspace, dataset) if dataset.has_pairs else TrajectoryTable(workspace, dataset)


def _compute_score_columns(workspace: Workspace, dataset: Dataset, decided: pl.DataFrame) -> pl.DataFrame:
    """Return the columns of the evidence, the judge, the signals and the suspicion."""
    table = add_trajectory_opinion_columns(add_evidence_columns(workspace, dataset, decided), load_opinions(workspace))
    return add_trajectory_signal_columns(table).drop(decided.columns)


def _add_decision_columns(stored: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    identities, effective = stored["identity"], ledger.effective_identities
    corrected_return = look_up_corrected_returns(identities, ledger)
    return stored.with_columns(
        pl.coalesce(corrected_return, "episode_return").alias("return"),
        corrected=corrected_return.is_not_null(),
        chosen_flagged=match_identities(identities, effective["chosen", "flag"]),
        rejected_flagged=match_identities(identities, effective["rejected", "flag"]),
        approved=match_identities(identities, effective["chosen", "approve"]),
        noted=match_identities(identities, effective["note", "note"]),
        **look_up_step_decisions(identities, ledger),
    ).with_columns(reviewed=col("approved") | col("chosen_flagged") | col("rejected_flagged"))


def _read_table(workspace: Workspace, dataset: Dataset) -> pl.DataFrame:
    rows = load_unpaired_columns(workspace, dataset, _STORED_SCHEMA.names())
    stored = pl.DataFrame(rows, _STORED_SCHEMA, orient="row")
    tags = [",".join(merge_tags(*record)) for record in stored.select("tags", "gates").iter_rows()]
    first_row = col("row").min().over("task_id", "instruction", "actions_hash")
    return stored.with_columns(
        col("malformed").cast(pl.Boolean),
        tags=pl.Series(tags, dtype=pl.String),
        evaluation_task=pl.Series(map(parse_evaluation_task_id, stored["task_id"]), dtype=pl.String),
        problem=col("problems").str.json_path_match("$[0][1]"),
        # The first row with the same task and actions.
        first_row=first_row,
        duplicate=col("row") != first_row,
        # The filter compiler matches free text against these two columns.
        chosen_id=col("id"),
        rejected_id=col("id"),
    )
