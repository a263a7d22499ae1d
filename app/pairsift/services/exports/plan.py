"""`ExportPlan`: the rows that an export includes, excludes and changes, computed without reading their steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import polars as pl
from polars import col

from pairsift.core.decisions.ledger import Ledger
from pairsift.core.exports.recipes import Recipe, build_cap_rules, build_filter_rules, list_judge_notices
from pairsift.core.exports.selection import EXCLUSION_CAUSES, compute_exclusion_causes
from pairsift.core.exports.validation_split import select_validation_groups
from pairsift.core.rollouts.render_checks import RENDER_CAUSES
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.models import SIDES
from pairsift.core.trajectories.template_markers import CHATML
from pairsift.formats.sources.hub import parse_hub_id
from pairsift.schemas.exports import RowUnit
from pairsift.services.exports.render_plan import RenderPlan, plan_rendering
from pairsift.services.exports.request import ExportRequest
from pairsift.services.exports.step_plan import STEP_CAUSES, StepPlan, plan_steps
from pairsift.services.exports.transforms.table import build_transformed_table
from pairsift.services.imports.rollout_config import DEFAULT_TOKENIZER
from pairsift.services.screenshots.scan import is_scanned
from pairsift.services.snapshots import PairRow, Snapshot
from pairsift.store.decisions import load_ledger
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
lazy from pairsift.services.exports.exporters import Exporter

DEFAULT_PIXEL_MODEL = "Qwen/Qwen2.5-VL-7B-Instruct"
CHANGE_DESCRIPTIONS = {
    "repair": "another run took the place of a flagged chosen run",
    "correct": "a curator corrected a return",
    "cut_loop": "the rejected run's closing loop was cut",
    "omit_steps": "a step whose screen was not saved is not trained on",
    "mask": "a masked step is not trained on",
    "mark_error": "a curator marked the step at which a run goes wrong",
    "correct_step": "a curator corrected a step, which gives a step pair",
}
_CHANGE_COLUMNS = (
    *("row", "margin", "pos_return", "neg_return", "diverges_at", "rejected_steps"),
    *("repaired", "corrected", "truncated", "replacement", "replacement_id", "repaired_identity"),
    *("chosen_masked_steps", "rejected_masked_steps"),
)


@dataclass(frozen=True)
class ExportPlan(ABC):
    # What a row is, the column prefix of each of its trajectories, and the built-in causes in evaluation order.
    unit: ClassVar[RowUnit]
    side_prefixes: ClassVar[tuple[str, ...]]
    default_causes: ClassVar[tuple[str, ...]]

    workspace: Workspace
    dataset: Dataset
    last_decision_id: int
    request: ExportRequest
    # Unpickling it in a job's subprocess imports its module, and so registers an exporter from outside the package.
    exporter_class: type[Exporter]
    # Every row of the dataset, after transforms, with `omitted_steps`, a count, for each of `side_prefixes`.
    table: pl.DataFrame
    # The exclusion cause of each row, or null if the row is included.
    causes: pl.Series
    # None if the dataset has tokens, or if the format needs no prompts.
    rendering: RenderPlan | None
    steps: StepPlan

    @cached_property
    def rows(self) -> pl.Series:
        return self.causes.is_null().arg_true()

    @cached_property
    def included(self) -> pl.DataFrame:
        return self.table.filter(self.causes.is_null())

    @cached_property
    def has_images(self) -> bool:
        return any(self.included[f"{prefix}images"].sum() for prefix in self.side_prefixes)

    @cached_property
    def source_model(self) -> str:
        """The Hub id of the model that the source's text is for, or of a Qwen-VL model with its coordinates."""
        dataset = self.dataset
        names = [self.rendering.tokenizer] if self.rendering else [dataset.tokenizer, dataset.card.get("tokenized_for")]
        for name in filter(None, names):
            if parse_hub_id(name) and not Path(name).exists() and dataset.markers["end"] == CHATML.end:
                return str(name)
        return DEFAULT_PIXEL_MODEL if dataset.coordinates == CoordinateSystem.pixels else DEFAULT_TOKENIZER

    @property
    def is_waiting_for_scan(self) -> bool:
        return False

    @property
    def lacks_system_prompt(self) -> bool:
        return bool(self.rendering and not self.rendering.config.system_prompts)

    @cached_property
    def split_rows(self) -> dict[str, pl.Series]:
        """Splits are by task, and a trajectory's identity includes its task id, so no trajectory is in two splits."""
        request = self.request
        if not (request.validation and len(self.rows)):
            return {"train": self.rows}
        group_id = pl.when(col("evaluation_task") == "").then("task_id").otherwise("evaluation_task")
        group_ids = self.table.select(group_id).to_series().gather(self.rows)
        is_validation = group_ids.is_in(select_validation_groups(group_ids, request.validation, request.seed))
        return {"train": self.rows.filter(~is_validation), "validation": self.rows.filter(is_validation)}

    @cached_property
    def notices(self) -> list[str]:
        """One for each name in the filter or the recipe that matches nothing, and those of the rendering."""
        notices = self.list_name_notices() + self.steps.list_notices(self)
        notices += list_judge_notices(f"{self.request.where} {self.request.recipe.where}", self.table, self.unit)
        return notices + self.rendering.list_notices(self) if self.rendering else notices

    @cached_property
    def ledger(self) -> Ledger:
        return load_ledger(self.workspace, self.last_decision_id)

    @abstractmethod
    def list_name_notices(self) -> list[str]: ...

    @abstractmethod
    def list_trajectory_uses(self) -> pl.DataFrame:
        """Return `row`, `side` and `key` of each included trajectory, in row order."""

    def count_exclusions(self) -> dict[str, int]:
        """Return the row count of each cause, in the order in which the rules apply."""
        counts = dict(self.causes.drop_nulls().value_counts().iter_rows())
        order = [*(cause for cause in self.default_causes if cause != "duplicate"), *Recipe.model_fields]
        order[order.index("cut_loops") : 0] = [*RENDER_CAUSES, *STEP_CAUSES, "duplicate"]
        return {cause: counts[cause] for cause in order if cause in counts}

    def count_changes(self, dropped_rows: Sequence[int] = ()) -> dict[str, int]:
        """Return the count of included rows, except `dropped_rows`, for each key of `CHANGE_DESCRIPTIONS`."""
        rows = self.table.lazy().filter(self.causes.is_null()).filter(~col("row").is_in(dropped_rows))
        prefixes = self.side_prefixes
        counts = rows.select(
            repair="repaired",
            correct="corrected",
            cut_loop="truncated",
            omit_steps=pl.any_horizontal(col(f"{name}omitted_steps") > col(f"{name}masked_steps") for name in prefixes),
            mask=pl.any_horizontal(col(f"{name}masked_steps") > 0 for name in prefixes),
            mark_error=pl.any_horizontal(f"{name}has_error" for name in prefixes),
            correct_step=pl.any_horizontal(f"{name}has_correction" for name in prefixes),
        )
        return {change: count for change, count in counts.sum().collect().row(0, named=True).items() if count}


@dataclass(frozen=True)
class PairExportPlan(ExportPlan):
    unit = "pair"
    side_prefixes = ("chosen_", "rejected_")
    default_causes = tuple(EXCLUSION_CAUSES)

    snapshot: Snapshot

    @property
    def pairs(self) -> pl.DataFrame:
        return self.included

    @property
    def is_waiting_for_scan(self) -> bool:
        return self.request.needs_screenshot_scan and not is_scanned(self.dataset)

    @cached_property
    def changes(self) -> dict[int, PairRow]:
        """The `_CHANGE_COLUMNS` of each included row that a transform changes, by row index."""
        is_changed = col("repaired") | col("corrected") | col("truncated")
        is_changed |= pl.any_horizontal(col(f"{side}_masked_steps") > 0 for side in SIDES)
        changed_rows = self.table.select(*_CHANGE_COLUMNS).filter(is_changed, self.causes.is_null())
        return {pair_row["row"]: pair_row for pair_row in changed_rows.iter_rows(named=True)}

    def list_name_notices(self) -> list[str]:
        return replace(self.snapshot, pairs=self.table).list_notices(self.request.where, self.request.recipe)

    def list_trajectory_uses(self) -> pl.DataFrame:
        pairs = self.table.lazy().filter(self.causes.is_null()).filter(~col("malformed"))
        uses = [pairs.select("row", side=pl.lit(side), key=f"{side}_key") for side in SIDES]
        return pl.concat(uses).sort("row", maintain_order=True).collect()


def plan_export(snapshot: Snapshot, request: ExportRequest) -> PairExportPlan:
    workspace, dataset, exporter_class = snapshot.workspace, snapshot.dataset, request.select_exporter(snapshot.dataset)
    filters = {"filter": snapshot.compile_filter(request.where)} if request.where else {}
    filters |= build_filter_rules(snapshot.resolve_recipe(request.recipe), snapshot.compile_filter)
    table = build_transformed_table(snapshot, request.recipe.cut_loops, apply_decisions=not request.all)
    table, rendering = plan_rendering(workspace, dataset, request, table, PairExportPlan.side_prefixes)
    filters |= rendering.build_filter_rules() if rendering else {}
    decision_id = snapshot.last_decision_id
    table, steps = plan_steps(workspace, dataset, decision_id, request, table, PairExportPlan.side_prefixes, rendering)
    filters["all_masked"] = ~col("all_masked")
    causes = compute_exclusion_causes(table, filters, build_cap_rules(request.recipe), request.all)
    return PairExportPlan(
        workspace, dataset, decision_id, request, exporter_class, table, causes, rendering, steps, snapshot
    )
