"""Commands that list, mask and correct single steps."""

from typing import Annotated

import typer

from pairsift.cli.decisions import ClearOption, ReasonOption, RowOption, RunOption, SideOption, run_decision_command
from pairsift.cli.options import (
    DatasetOption,
    JsonOption,
    WorkspaceOption,
    app,
    get_curator_name,
    open_existing_workspace,
)
from pairsift.cli.output import print_json, print_json_rows, print_line, print_table, show_progress
from pairsift.utils.text import format_count
lazy from pairsift.core.filters.step_fields import STEP_FLAGS
lazy from pairsift.schemas.steps import StepSummary
lazy from pairsift.services.decisions.step_masks import preview_step_masks
lazy from pairsift.services.step_filter import StepTable
lazy from pairsift.store.datasets import find_dataset

StepOption = Annotated[int | None, typer.Option(metavar="K", help="The 0-based step.")]


@app.command("steps")
def list_steps(
    where: Annotated[str, typer.Option(metavar="FILTER", help="A filter of steps, such as is:no_effect.")] = "",
    limit: Annotated[int | None, typer.Option(metavar="N", min=0, help="The maximum number of steps.")] = None,
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """List the steps of a dataset's runs."""
    opened_workspace = open_existing_workspace(workspace)
    with show_progress() as on_progress:
        matches = StepTable(opened_workspace, find_dataset(opened_workspace, dataset), on_progress).find_steps(where)
    steps = matches.slice(0, limit)
    if json:
        print_json_rows(steps.select(field.alias or name for name, field in StepSummary.model_fields.items()))
        return
    columns = "row", "side", "step", "label", "text"
    rows = (
        (*(step[name] for name in columns), ", ".join(flag for flag in STEP_FLAGS if step[flag]))
        for step in steps.iter_rows(named=True)
    )
    print_table((*columns, "is"), rows)
    print_line(f"{len(steps):,} of {format_count(len(matches), 'step')}.")


@app.command("mask")
def mask_steps(
    row: RowOption = None,
    run: RunOption = None,
    side: SideOption = "chosen",
    step: StepOption = None,
    where: Annotated[str | None, typer.Option(metavar="FILTER", help="Every step that matches, instead.")] = None,
    reason: ReasonOption = "",
    clear: ClearOption = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the steps of --where without recording.")] = False,
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Leave a step out of exports. It stays in the history of later steps."""
    is_single_step = step is not None and (row is None) != (run is None) and where is None and not dry_run
    if not (is_single_step or (where is not None and (row, run, step) == (None, None, None))):
        raise typer.BadParameter("give either --row N and --step K, or --where FILTER (which --dry-run needs).")
    if where is not None and side != "chosen":
        raise typer.BadParameter("--side needs --row. With --where, add side:rejected to the filter.")
    if not dry_run:
        fields = {"row": row, "run": run, "side": side, "step": step, "where": where, "reason": reason}
        run_decision_command(workspace, dataset, json, False, action="unmask" if clear else "mask", **fields)
        return
    opened_workspace = open_existing_workspace(workspace)
    with show_progress() as on_progress:
        arguments = opened_workspace, find_dataset(opened_workspace, dataset), get_curator_name()
        preview = preview_step_masks(*arguments, where or "", clear, on_progress)
    if json:
        print_json(preview)
        return
    counts = f"{format_count(preview.step_count, 'step')} of {format_count(preview.run_count, 'run')}"
    for line in f"Would {'unmask' if clear else 'mask'} {counts}.", *preview.notices:
        print_line(line)


@app.command("mark-error")
def mark_error(
    row: RowOption = None,
    run: RunOption = None,
    side: SideOption = "rejected",
    step: StepOption = None,
    response: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The response that the step should have.")
    ] = None,
    reason: ReasonOption = "",
    clear: ClearOption = False,
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Mark the step at which a run goes wrong. With --response, it also gives a step pair."""
    if clear and response is not None:
        raise typer.BadParameter("give either --response or --clear.")
    if step is None and not clear:
        raise typer.BadParameter("give --step K.")
    fields = {"row": row, "run": run, "side": side, "step": step, "response": response, "reason": reason}
    run_decision_command(workspace, dataset, json, False, action="unmark_error" if clear else "mark_error", **fields)
