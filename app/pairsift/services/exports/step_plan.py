"""`StepPlan`: the masks, error marks and corrections that an export applies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl
from polars import col

from pairsift.core.decisions.steps import StepDecisions, get_step_decisions
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.corrections import apply_correction, find_correction_problem
from pairsift.core.trajectories.step_numbering import get_original_steps
from pairsift.services.exports.render_plan import RenderPlan
from pairsift.services.exports.request import ExportRequest
from pairsift.store.decisions import load_ledger
from pairsift.store.lookups import load_trajectory_features
from pairsift.store.models.datasets import Dataset
from pairsift.store.pairs import load_trajectories
from pairsift.store.workspace import Workspace
from pairsift.utils.text import format_count
lazy from pairsift.services.exports.plan import ExportPlan

STEP_CAUSES = {
    "all_masked": "every step of a run is masked",
    "no_correction": "no step of it has a correction that can be exported",
}
_STEP_SCHEMA = pl.Schema({"id": pl.Int64, "step": pl.Int64})


@dataclass(frozen=True)
class StepPlan:
    # By trajectory id. Only the trajectories with a decision that the export applies.
    decisions: Mapping[int, StepDecisions] = field(default_factory=dict)
    # By trajectory id: why its correction was removed from `decisions`.
    problems: Mapping[int, str] = field(default_factory=dict)

    def get_decisions(self, trajectory_id: int, step_count: int) -> StepDecisions:
        """`step_count` is the count after loop truncation, which can remove a masked or corrected step."""
        masked_steps, error_step, correction = self.decisions.get(trajectory_id, StepDecisions())
        has_error_step = error_step is not None and error_step < step_count
        masked_steps = [step for step in masked_steps if step < step_count]
        return StepDecisions(masked_steps, error_step, correction if has_error_step else "")

    def list_notices(self, plan: ExportPlan) -> list[str]:
        """Name the step decisions that the export does not apply."""
        if plan.request.all:
            return []
        if not plan.exporter_class.writes_prompts:
            is_masked = pl.any_horizontal(f"{prefix}masked" for prefix in plan.side_prefixes)
            rows = format_count(row_count := plan.included.select(is_masked.sum()).item(), plan.unit)
            notice = f"This format keeps every step, also the masked steps of {rows}. To train without them, use pool."
            return [notice] if row_count else []
        if not self.decisions:
            return []
        if plan.exporter_class.writes_corrections:
            return self._list_correction_notices(plan)
        chosen = plan.included["chosen_id"] if plan.dataset.has_pairs else plan.included.filter(side="chosen")["id"]
        ids = [id for id, item in self.decisions.items() if item.error_step not in (None, *item.masked_steps)]
        runs = format_count(run_count := len(set(ids) & set(chosen)), "run")
        notice = f"This format trains on the marked error of {runs}. Mask those steps: is:error_marked side:chosen."
        return [notice] if run_count else []

    def _list_correction_notices(self, plan: ExportPlan) -> list[str]:
        notices, corrected, exported = [], set(), set()
        for prefix in plan.side_prefixes:
            identity = col(f"{prefix}identity")
            corrected |= set(plan.table.select(identity.filter(f"{prefix}step_corrected")).to_series())
            exported |= set(plan.included.select(identity.filter(f"{prefix}has_correction")).to_series())
            runs = plan.table.filter(col(f"{prefix}id").is_in(list(self.problems)))
            for row, id in (
                runs.unique(f"{prefix}id", keep="first", maintain_order=True).select("row", f"{prefix}id").rows()
            ):
                run = f"{prefix.replace('_', ' ')}run of row {row}"
                notices.append(f"The correction of the {run} cannot be exported: {self.problems[id]}.")
        if missing_count := len(corrected - exported):
            missing = format_count(missing_count, "correction")
            notices.append(f"The export lacks {missing}. List the {plan.unit}s with is:step_corrected.")
        return notices


def plan_steps(
    workspace: Workspace,
    dataset: Dataset,
    last_decision_id: int,
    request: ExportRequest,
    table: pl.DataFrame,
    side_prefixes: Sequence[str],
    rendering: RenderPlan | None,
) -> tuple[pl.DataFrame, StepPlan]:
    """Return `table` with `all_masked`, and each side's `masked_steps`, `has_error` and `has_correction`.

    They are set only where the format applies them. Each side's `omitted_steps` gains the masked steps.
    """
    exporter_class, plan = request.select_exporter(dataset), StepPlan()
    decided = [table.filter(col(f"{p}masked") | col(f"{p}error_marked"))[f"{p}id"] for p in side_prefixes]
    if exporter_class.writes_prompts and not request.all and len(ids := pl.concat(decided).unique()):
        decisions = _load_decisions(workspace, last_decision_id, ids)
        problems = _check_corrections(workspace, dataset, decisions, rendering)
        plan = StepPlan(decisions | {id: decisions[id]._replace(correction="") for id in problems}, problems)
    items = plan.decisions.items()
    masked = _build_steps([(id, step) for id, item in items for step in item.masked_steps])
    errors = _build_steps([(id, item.error_step) for id, item in items if item.error_step is not None])
    corrections = errors.filter(col("id").is_in([id for id, item in items if item.correction]))
    masked_with_screen = masked.join(rendering.screenless_steps, on=["id", "step"], how="anti") if rendering else masked
    table = table.with_columns(all_masked=False)
    for prefix in side_prefixes:
        is_exported = not prefix or prefix.removesuffix("_") in exporter_class.exported_sides
        omits_steps = is_exported and not exporter_class.uses_context
        writes_corrections = is_exported and exporter_class.writes_corrections
        masked_count = _count_steps(table, prefix, masked) * omits_steps
        omitted_count = col(f"{prefix}omitted_steps") + _count_steps(table, prefix, masked_with_screen) * omits_steps
        table = table.with_columns(
            masked_count.alias(f"{prefix}masked_steps"),
            omitted_count.alias(f"{prefix}omitted_steps"),
            (col(f"{prefix}id").is_in(errors["id"].implode()) & writes_corrections).alias(f"{prefix}has_error"),
            ((_count_steps(table, prefix, corrections) > 0) & writes_corrections).alias(f"{prefix}has_correction"),
            all_masked=col("all_masked") | ((masked_count > 0) & (omitted_count >= col(f"{prefix}steps"))),
        )
    return table, plan


def _load_decisions(workspace: Workspace, last_decision_id: int, ids: pl.Series) -> dict[int, StepDecisions]:
    ledger = load_ledger(workspace, last_decision_id)
    records = load_trajectory_features(workspace, ids, ("id", "identity", "steps", "original_steps"))
    return {
        id: get_step_decisions(ledger, identity, get_original_steps(step_count, original_steps))
        for id, identity, step_count, original_steps in records
    }


def _check_corrections(
    workspace: Workspace, dataset: Dataset, decisions: Mapping[int, StepDecisions], rendering: RenderPlan | None
) -> dict[int, str]:
    """A correction from a decision file was recorded unchecked, and rendering has checks of its own."""
    problems: dict[int, str] = {}
    for id, (_, step, response) in decisions.items():
        if step is None or not response:
            continue
        trajectory = load_trajectories(workspace, dataset, [id])[id].parse_trajectory(dataset)
        problem = find_correction_problem(trajectory, step, response, CoordinateSystem(dataset.coordinates))
        if rendering and not problem:
            problem = rendering.find_last_step_problem(apply_correction(trajectory, step, response))
        problems |= {id: problem} if problem else {}
    return problems


def _build_steps(records: Sequence[tuple[int, int]]) -> pl.DataFrame:
    return pl.DataFrame(records, _STEP_SCHEMA, orient="row")


def _count_steps(table: pl.DataFrame, prefix: str, steps: pl.DataFrame) -> pl.Expr:
    """Return, for each row, how many of `steps` its side has after loop truncation."""
    if steps.is_empty():
        return pl.lit(0, pl.Int64)
    sides = table.select("row", id=f"{prefix}id", steps=f"{prefix}steps")
    counts = sides.join(steps, on="id").filter(col("step") < col("steps")).group_by("row").len()
    return col("row").replace_strict(counts["row"], counts["len"], default=0, return_dtype=pl.Int64)
