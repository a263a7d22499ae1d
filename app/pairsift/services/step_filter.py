"""Filtering the steps of a dataset."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import Any

import polars as pl
from polars import col

from pairsift.core.audit.trajectory_signals import IS_FAILURE
from pairsift.core.decisions.ledger import Ledger
from pairsift.core.filters.completion import Completion
from pairsift.core.filters.step_facets import complete_step_filter
from pairsift.core.filters.step_fields import RowSource, compile_step_filter, filter_needs_effects
from pairsift.core.screenshots.analysis import analyze_screenshots
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.metadata import replace_surrogates
from pairsift.core.trajectories.models import SIDES, Trajectory
from pairsift.core.trajectories.quality_gates import find_bad_call_step
from pairsift.schemas.steps import StepPage, StepSummary
from pairsift.services.review.assignment import QueueAssignment
from pairsift.services.review.pair_view import build_trajectory_view
from pairsift.services.screenshots.scan import SCAN_STAGE, ensure_fingerprints, ensure_scanned_for_filter, is_scanned
from pairsift.services.steps import BATCH_SIZE
from pairsift.services.trajectories import load_table
from pairsift.store.cache import get_dataset_cache
from pairsift.store.datasets import get_scan_version, require_ready_dataset
from pairsift.store.decisions import lock_ledger
from pairsift.store.disk_cache import get_disk_cache_path, read_disk_cache, write_disk_cache
from pairsift.store.models.datasets import Dataset
from pairsift.store.pairs import load_parsed_trajectories
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback, ignore_progress

_KEY_SCHEMA = pl.Schema({"id": pl.Int64(), "step": pl.Int64()})
_FEATURE_SCHEMA = pl.Schema(
    {
        **_KEY_SCHEMA,
        **dict.fromkeys(("original_step", "steps", "tokens"), pl.Int64()),
        **dict.fromkeys(("label", "text", "search_text", "screenshot_key"), pl.String()),
        **dict.fromkeys(("repeated", "bad_call"), pl.Boolean()),
        "actions": pl.List(pl.String()),
    }
)
_DECISION_KEY = pl.Schema({"run_id": pl.String(), "original_step": pl.Int64()})
_Trajectories = Mapping[int, Trajectory]


class StepTable:
    """The steps of `dataset`, with the current decisions. The first use reads every run; later ones use a cache.

    With `assignment`, it omits the decisions and opinions that a blind review hides from its curator.
    """

    def __init__(
        self,
        workspace: Workspace,
        dataset: Dataset,
        on_progress: ProgressCallback = ignore_progress,
        assignment: QueueAssignment | None = None,
    ) -> None:
        self._assignment = assignment
        self._workspace, self._dataset, self._on_progress = workspace, require_ready_dataset(dataset), on_progress

    def find_steps(self, where: str = "", strict_exclusions: bool = False, with_effects: bool = False) -> pl.DataFrame:
        """Return each matching step once for each side that its run is on, with the first matching `row`.

        `no_effect` is null unless `where` has it or `with_effects` is set, because it needs every screenshot.
        """
        workspace = self._workspace
        dataset = ensure_scanned_for_filter(workspace, self._dataset, where, self._on_progress)
        source, rows = self._load_rows(dataset)
        predicate = compile_step_filter(where, source, rows, strict_exclusions)
        uses = _list_run_uses(rows, dataset.has_pairs)
        ids, cache = uses["id"].unique().sort(), get_dataset_cache(workspace, dataset)
        features = cache.step_features.get_or_compute(
            lambda: self._load_step_frame("Reading steps", ids, _FEATURE_SCHEMA, self._describe_steps),
            dataset.coordinates,
        )
        steps = uses.lazy().join(features.lazy(), on="id", maintain_order="left_right")
        if with_effects or filter_needs_effects(where):
            no_effect_steps = cache.no_effect_steps.get_or_compute(
                lambda: self._load_step_frame(SCAN_STAGE, ids, _KEY_SCHEMA, self._find_no_effect_steps),
                get_scan_version(dataset),
            )
            steps = _add_match_column(steps, "no_effect", no_effect_steps)
        else:
            steps = steps.with_columns(no_effect=pl.lit(None, pl.Boolean))
        visible_ledger = self._assignment.visible_ledger if self._assignment else None
        with lock_ledger(workspace) as ledger:
            steps = _add_decision_columns(steps, visible_ledger or ledger)
        matches = steps.filter(predicate).unique(["id", "side", "step"], keep="first", maintain_order=True)
        return matches.drop("search_text").collect()

    def count_rows(self, run_ids: pl.Series) -> int:
        """Return the number of rows that have one of these runs."""
        uses = _list_run_uses(self._load_rows(self._dataset)[1], self._dataset.has_pairs)
        return uses.filter(col("run_id").is_in(run_ids.implode()))["row"].n_unique()

    def complete_filter(self, text: str) -> Completion:
        return complete_step_filter(text, self.find_steps(), *self._load_rows(self._dataset))

    def has_disk_cache(self) -> bool:
        """Whether the disk cache holds all that the step list reads from the runs."""
        schemas = [_FEATURE_SCHEMA, *([_KEY_SCHEMA] if has_scanned_effects(self._dataset) else [])]
        return all(self._get_cache_path(schema).exists() for schema in schemas)

    def _get_cache_path(self, schema: pl.Schema) -> Path:
        dataset = self._dataset
        query = f"{schema} in {dataset.coordinates}"
        return get_disk_cache_path(self._workspace, dataset, query, get_scan_version(dataset))

    def _load_rows(self, dataset: Dataset) -> tuple[RowSource, pl.DataFrame]:
        assignment = self._assignment and replace(self._assignment, dataset=dataset)
        table = assignment.load_visible_table() if assignment else load_table(self._workspace, dataset)
        return table, table.frame

    def _load_step_frame(
        self, stage: str, ids: pl.Series, schema: pl.Schema, describe: Callable[[_Trajectories], Iterable[Any]]
    ) -> pl.DataFrame:
        workspace, dataset, path = self._workspace, self._dataset, self._get_cache_path(schema)
        if (cached := read_disk_cache(path)).width:
            return cached
        parts = [pl.DataFrame(schema=schema)]
        for index, batch in enumerate(batched(ids, BATCH_SIZE, strict=False)):
            self._on_progress(stage, index * BATCH_SIZE, len(ids))
            records = describe(load_parsed_trajectories(workspace, dataset, batch))
            parts.append(pl.DataFrame(list(records), schema, orient="row"))
        table = pl.concat(parts, rechunk=True)
        write_disk_cache(path, table)
        return table

    def _describe_steps(self, trajectories: _Trajectories) -> Iterable[tuple[object, ...]]:
        coordinates = CoordinateSystem(self._dataset.coordinates)
        for id, trajectory in trajectories.items():
            for step in build_trajectory_view(trajectory, coordinates).steps:
                response, size = step.response, step.screenshot.size if step.screenshot else trajectory.screen_size
                search_text = "\n".join([response.text, step.label, *(action.text for action in response.actions)])
                yield (
                    *(id, step.index, trajectory.original_steps[step.index], len(trajectory.steps)),
                    trajectory.steps[step.index].token_count,
                    *map(replace_surrogates, (step.label, response.text, search_text)),
                    step.screenshot.key if step.screenshot else None,
                    step.is_repeated,
                    find_bad_call_step([response], coordinates, size) is not None,
                    [action.kind.value for action in response.actions] or ["prose"],
                )

    def _find_no_effect_steps(self, trajectories: _Trajectories) -> Iterable[tuple[int, int]]:
        fingerprints = ensure_fingerprints(self._workspace, trajectories.values())
        for id, trajectory in trajectories.items():
            yield from ((id, step) for step in analyze_screenshots(trajectory, fingerprints).no_effect_steps)


def has_scanned_effects(dataset: Dataset) -> bool:
    """Whether `no_effect` needs no decoding. The scan skips unpaired runs."""
    return dataset.has_pairs and is_scanned(dataset)


def _list_run_uses(rows: pl.DataFrame, has_pairs: bool) -> pl.DataFrame:
    """Return each row's runs. As in an export, an unpaired failure is on the rejected side."""
    if not has_pairs:
        side = pl.when(IS_FAILURE).then(pl.lit("rejected")).otherwise(pl.lit("chosen"))
        return rows.select("row", "task_id", side=side, id="id", run_id="identity")
    return pl.concat(
        rows.select("row", "task_id", side=pl.lit(side), id=f"{side}_id", run_id=f"{side}_identity") for side in SIDES
    ).sort("row", maintain_order=True)


def build_step_page(steps: pl.DataFrame, offset: int, limit: int) -> StepPage:
    summaries = list(map(StepSummary.model_validate, steps.slice(offset, limit).iter_rows(named=True)))
    return StepPage(total=len(steps), offset=offset, limit=limit, steps=summaries)


def _add_decision_columns(steps: pl.LazyFrame, ledger: Ledger) -> pl.LazyFrame:
    keys: dict[str, Sequence[tuple[str, int | None]]] = {
        "masked": [(identity, step) for identity, masked_steps in ledger.masks.items() for step in masked_steps],
        "error_marked": [(identity, error.step) for identity, error in ledger.errors.items()],
        "step_corrected": [(identity, error.step) for identity, error in ledger.errors.items() if error.response],
    }
    for name, records in keys.items():
        steps = _add_match_column(steps, name, pl.DataFrame(records, _DECISION_KEY, orient="row"))
    return steps


def _add_match_column(steps: pl.LazyFrame, name: str, keys: pl.DataFrame) -> pl.LazyFrame:
    matches = keys.lazy().with_columns(pl.lit(True).alias(name))
    joined = steps.join(matches, on=keys.columns, how="left", maintain_order="left")
    return joined.with_columns(col(name).fill_null(False))
