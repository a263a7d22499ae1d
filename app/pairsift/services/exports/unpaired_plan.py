"""The export plan of a dataset of unpaired runs."""

from dataclasses import dataclass
from functools import partial

import polars as pl
from polars import col

from pairsift.core.audit.trajectory_signals import IS_FAILURE
from pairsift.core.exports import recipes
from pairsift.core.exports.selection import compute_exclusion_causes
from pairsift.core.exports.unpaired_selection import UNPAIRED_CAUSES, add_selection_columns, require_unpaired_rules
from pairsift.core.filters.compiler import compile_filter
from pairsift.core.filters.fields import FIELDS
from pairsift.core.filters.name_validation import NameValidator
from pairsift.errors import UserError
from pairsift.services.exports.plan import ExportPlan
from pairsift.services.exports.render_plan import plan_rendering
from pairsift.services.exports.request import ExportRequest
from pairsift.services.exports.step_plan import plan_steps
from pairsift.services.trajectories import TrajectoryTable
from pairsift.store.dataset_values import load_workspace_values


@dataclass(frozen=True)
class UnpairedExportPlan(ExportPlan):
    """`table` has a `side`: a failure is "rejected", and any other run "chosen"."""

    unit = "run"
    side_prefixes = ("",)
    default_causes = tuple(UNPAIRED_CAUSES)

    name_notices: list[str]

    def list_name_notices(self) -> list[str]:
        return self.name_notices

    def list_trajectory_uses(self) -> pl.DataFrame:
        uses = self.included.filter(~col("malformed") | self.exporter_class.writes_malformed_runs)
        return uses.select("row", "side", key="row")


def plan_unpaired_export(source: TrajectoryTable, request: ExportRequest) -> UnpairedExportPlan:
    workspace, dataset, exporter_class = source.workspace, source.dataset, request.select_exporter(source.dataset)
    require_unpaired_rules(request.recipe)
    if exporter_class.outcomes == "corrections" and (request.all or not source.trajectories["step_corrected"].any()):
        raise UserError(
            f"Format {exporter_class.name} needs pairs or, without --all, corrected steps, and {dataset.name} holds "
            "unpaired runs. Pair them first with `pairsift pair`, or correct steps with `pairsift mark-error`."
        )
    table = add_selection_columns(source.trajectories, exporter_class.outcomes or "any")
    table = table.with_columns(corrected=col("return").ne_missing(col("episode_return")) & (not request.all))
    table = table.with_columns(pl.when("corrected").then("return").otherwise("episode_return").alias("return"))
    side = pl.when(IS_FAILURE).then(pl.lit("rejected")).otherwise(pl.lit("chosen"))
    table = table.with_columns(side=side, repaired=False, truncated=False, diverges_at=pl.lit(None, pl.Int64))
    recipe = recipes.split_recipe_names(request.recipe, table)
    model_validator = NameValidator(table, FIELDS, "run", partial(load_workspace_values, workspace))
    model_validator.validate_names(recipes.build_model_term(recipe))

    # Even `request.all` cannot label a run that has no return.
    filters = {"unscored": col("return").is_not_null()} if exporter_class.outcomes == "labelled" else {}
    filters |= {"filter": source.compile_filter(request.where)} if request.where else {}
    filters |= recipes.build_filter_rules(recipe, source.compile_filter)
    table, rendering = plan_rendering(workspace, dataset, request, table, UnpairedExportPlan.side_prefixes)
    filters |= rendering.build_filter_rules() if rendering else {}
    decision_id = source.last_decision_id
    table, steps = plan_steps(
        workspace, dataset, decision_id, request, table, UnpairedExportPlan.side_prefixes, rendering
    )
    filters["all_masked"] = ~col("all_masked")
    filters |= {"no_correction": col("has_correction")} if exporter_class.outcomes == "corrections" else {}
    causes = compute_exclusion_causes(table, filters, recipes.build_cap_rules(recipe), request.all)

    notices = source.list_notices(request.where) + source.list_notices(recipe.where)
    notices += model_validator.list_notices(recipes.build_model_term(recipe), partial(compile_filter, context=source))
    notices += recipes.list_task_notices(recipe.evaluation_tasks, table, "run")
    return UnpairedExportPlan(
        workspace, dataset, decision_id, request, exporter_class, table, causes, rendering, steps, notices
    )
