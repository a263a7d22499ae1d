"""Commands that record and undo decisions, and the `history` command."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from pairsift.cli.options import (
    DatasetOption,
    DatasetScopeOption,
    JsonOption,
    WorkspaceOption,
    app,
    get_curator_name,
    open_dataset_scope,
    open_existing_workspace,
)
from pairsift.cli.output import print_json, print_line, print_table, show_progress
from pairsift.utils.text import format_count
lazy from pairsift.schemas.base import validate_model
lazy from pairsift.schemas.decisions import DecisionPreview, DecisionRequest, DecisionResponse, DecisionResultResponse
lazy from pairsift.services.decisions.bulk import resolve_filter_targets
lazy from pairsift.services.decisions.history import describe_entry, load_row_history
lazy from pairsift.services.decisions.service import record_decision, undo_decision
lazy from pairsift.services.screenshots.scan import ensure_scanned_for_filter
lazy from pairsift.store.datasets import find_dataset, require_ready_dataset
lazy from pairsift.store.decision_history import load_dataset_history, load_history

RowOption = Annotated[int | None, typer.Option(metavar="N", help="The pair's 0-based row, or an unpaired run's.")]
RunOption = Annotated[str | None, typer.Option(metavar="IDENTITY", help="A run, instead of --row.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Count the affected pairs without recording.")]
ReasonOption = Annotated[str, typer.Option(metavar="TEXT", help="The reason.", show_default=False)]
SideOption = Annotated[Literal["chosen", "rejected"], typer.Option(help="Which of the pair's runs.")]
ClearOption = Annotated[bool, typer.Option("--clear", help="Clear your own decision.")]

VERDICT_HELP = {
    "keep": "Keep a pair, or all pairs that match a filter.",
    "veto": "Veto a pair, or all pairs that match a filter.",
    "clear": "Clear your verdict on a pair, or on all pairs that match a filter.",
}


def _add_verdict_command(action: str) -> None:
    @app.command(action, help=VERDICT_HELP[action])
    def record_verdict(
        row: Annotated[int | None, typer.Option(metavar="N", help="The pair's 0-based row.")] = None,
        where: Annotated[str | None, typer.Option(metavar="FILTER", help="Every pair that matches.")] = None,
        reason: ReasonOption = "",
        dry_run: DryRunOption = False,
        workspace: WorkspaceOption = None,
        dataset: DatasetOption = None,
        json: JsonOption = False,
    ) -> None:
        if (row is None) == (where is None) or (dry_run and where is None):
            raise typer.BadParameter("give either --row N, or --where FILTER (which --dry-run needs).")
        run_decision_command(workspace, dataset, json, dry_run, action=action, row=row, where=where, reason=reason)


for verdict_action in VERDICT_HELP:
    _add_verdict_command(verdict_action)


@app.command("flag")
def flag_trajectory(
    row: RowOption = None,
    run: RunOption = None,
    side: SideOption = "chosen",
    reason: ReasonOption = "",
    step: Annotated[int | None, typer.Option(metavar="N", help="The 0-based step where it went wrong.")] = None,
    clear: ClearOption = False,
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Flag a bad chosen run, or a rejected run that was fine. --clear removes your flag or approval."""
    action = "unflag" if clear else "flag"
    run_decision_command(workspace, dataset, json, action=action, row=row, run=run, side=side, step=step, reason=reason)


@app.command("approve")
def approve_trajectory(
    row: RowOption = None,
    run: RunOption = None,
    reason: ReasonOption = "",
    clear: ClearOption = False,
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Approve a chosen run. --clear removes your approval or flag."""
    action = "unflag" if clear else "approve"
    run_decision_command(workspace, dataset, json, action=action, row=row, run=run, reason=reason)


@app.command("note")
def add_note(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="An empty text clears your note.")],
    step: Annotated[int, typer.Option(metavar="N", help="The 0-based step.")],
    row: RowOption = None,
    run: RunOption = None,
    side: SideOption = "chosen",
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Write a note on a step."""
    run_decision_command(workspace, dataset, json, action="note", row=row, run=run, side=side, step=step, reason=text)


@app.command("undo")
def undo_latest_decision(
    workspace: WorkspaceOption = None, dataset: DatasetScopeOption = None, json: JsonOption = False
) -> None:
    """Undo your latest decision, or your latest about one dataset."""
    opened_workspace, scope = open_dataset_scope(workspace, dataset)
    result = undo_decision(opened_workspace, get_curator_name(), dataset=scope, any_origin=True)
    print_json(result.to_response()) if json else print_line(describe_entry(result.entry) + ".")


@app.command("history")
def show_history(
    row: Annotated[int | None, typer.Option(metavar="N", help="Only decisions on this row and its runs.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The maximum number of decisions.")] = 100,
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Show the workspace's decisions, or those about one dataset, newest first."""
    opened_workspace, scope = open_dataset_scope(workspace, dataset)
    if row is not None:
        entries = load_row_history(opened_workspace, scope or find_dataset(opened_workspace, None), row, limit)
    elif scope:
        entries = load_dataset_history(opened_workspace, scope, limit)
    else:
        entries = load_history(opened_workspace, limit=limit)
    if json:
        print_json(list(map(DecisionResponse.from_entry, entries)))
        return
    table_rows = []
    for entry in entries:
        decision, description = entry.decision, describe_entry(entry) + " (undone)" * entry.undone
        table_rows.append((decision.id, decision.decided_at, decision.curator, description, decision.reason))
    print_table(("id", "when", "who", "what", "why"), table_rows)


def run_decision_command(
    workspace_directory: Path | None, dataset_name: str | None, json: bool, dry_run: bool = False, **fields: Any
) -> None:
    """Record, or with `dry_run` preview, the `DecisionRequest` with these `fields`, and print the result."""
    request = validate_model(DecisionRequest, fields)
    workspace = open_existing_workspace(workspace_directory)
    dataset = require_ready_dataset(find_dataset(workspace, dataset_name))
    if request.where:
        with show_progress() as on_progress:
            dataset = ensure_scanned_for_filter(workspace, dataset, request.where, on_progress)
    response: DecisionPreview | DecisionResultResponse
    if dry_run:
        response = DecisionPreview.model_validate(
            resolve_filter_targets(workspace, dataset, get_curator_name(), request)
        )
        summary = f"Would {request.action} {format_count(response.affected_row_count, 'pair')}."
    else:
        result = record_decision(workspace, dataset, get_curator_name(), request)
        response, summary = result.to_response(), describe_entry(result.entry) + "."
        summary += f" It reaches {format_count(result.affected_row_count, 'pair')}." if dataset.has_pairs else ""
    if json:
        print_json(response)
        return
    for line in summary, *response.notices:
        print_line(line)
