"""Commands that repair pairs and correct returns."""

from operator import attrgetter
from typing import Annotated

import typer

from pairsift.cli.decisions import (
    ClearOption,
    DryRunOption,
    ReasonOption,
    RowOption,
    RunOption,
    SideOption,
    run_decision_command,
)
from pairsift.cli.options import DatasetOption, JsonOption, WhereOption, WorkspaceOption, app, open_dataset
from pairsift.cli.output import print_json, print_line, print_table, show_progress
lazy from pairsift.core.decisions.repairs import OBSTACLES
lazy from pairsift.services.decisions.repairs import list_repair_cases, list_repair_responses
lazy from pairsift.services.screenshots.scan import ensure_scanned_for_filter
lazy from pairsift.services.snapshots import load_snapshot


@app.command("repairs")
def list_repairs(
    row: Annotated[int | None, typer.Option(metavar="N", help="Show every candidate for this row.")] = None,
    where: WhereOption = "",
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """List the pairs whose chosen run is flagged, and the runs that could replace it."""
    opened_workspace, record = open_dataset(workspace, dataset)
    with show_progress() as on_progress:
        record = ensure_scanned_for_filter(opened_workspace, record, where, on_progress)
    snapshot = load_snapshot(opened_workspace, record)
    if json:
        print_json(list_repair_responses(snapshot, where, row))
    elif row is not None and (candidates := list_repair_responses(snapshot, where, row)[0].candidates):
        get_values = attrgetter("identity", "dataset", "model", "episode_return", "step_count")
        table_rows = [(*get_values(candidate), OBSTACLES.get(candidate.obstacle or "")) for candidate in candidates]
        print_table(("run", "dataset", "model", "return", "steps", "note"), table_rows)
    elif cases := list_repair_cases(snapshot, where, row):
        table_rows = []
        for case in cases:
            candidate = case.selected_candidate
            detail = (
                candidate.trajectory.identity
                if candidate
                else OBSTACLES[case.obstacle]
                if case.state == "stuck"
                else ""
            )
            table_rows.append((case.pair_row["row"], case.pair_row["task_id"], case.state, detail))
        print_table(("row", "task", "state", "run, or why not"), table_rows, max_column_width=70)
    else:
        print_line("No pair is left out only for a flag on its chosen run.")


@app.command("repair")
def repair_pairs(
    row: RowOption = None,
    repair_all: Annotated[bool, typer.Option("--all", help="Every pair that can be repaired.")] = False,
    where: Annotated[str | None, typer.Option(metavar="FILTER", help="Every such pair that matches.")] = None,
    run: Annotated[str | None, typer.Option("--with", metavar="IDENTITY", help="By default the best run.")] = None,
    reason: ReasonOption = "",
    clear: ClearOption = False,
    dry_run: DryRunOption = False,
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Replace a flagged chosen run with another clean success on its task."""
    if (row is not None) + repair_all + (where is not None) != 1 or (dry_run and row is not None):
        raise typer.BadParameter("give one of --row N, --all and --where FILTER (--dry-run needs one of the last two).")
    action, where = "unrepair" if clear else "repair", "" if repair_all else where
    run_decision_command(
        workspace, dataset, json, dry_run, action=action, row=row, where=where, replacement=run, reason=reason
    )


@app.command("correct")
def correct_return(
    value: Annotated[float | None, typer.Option("--return", metavar="X", help="The run's true return.")] = None,
    row: RowOption = None,
    side: SideOption = "chosen",
    run: RunOption = None,
    reason: ReasonOption = "",
    clear: ClearOption = False,
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Correct a run's return, where the task's checker was wrong."""
    if (value is None) != clear:
        raise typer.BadParameter("give either --return X or --clear.")
    run_decision_command(
        workspace, dataset, json, action="correct", row=row, run=run, side=side, value=value, reason=reason
    )
