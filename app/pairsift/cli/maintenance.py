"""The `backup`, `restore` and `doctor` commands."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from pairsift.cli import options
from pairsift.cli.options import JsonOption, RevisionOption, TokenOption, WorkspaceOption, app
from pairsift.cli.output import print_json, print_line, print_warning, show_progress
from pairsift.utils.text import format_count
lazy from pairsift.schemas.maintenance import BackupResult
lazy from pairsift.services.maintenance.backups import create_backup, restore_backup
lazy from pairsift.services.maintenance.integrity_check import check_integrity


@app.command("backup")
def back_up_workspace(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty directory.")],
    screenshots: Annotated[bool, typer.Option(help="If omitted, `doctor` restores them from the sources.")] = True,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> None:
    """Copy and verify the workspace, also while it is being served."""
    with show_progress() as on_progress:
        result = create_backup(options.open_existing_workspace(workspace), out, screenshots, on_progress)
    _print_result("Backed up", result, json)
    if result.missing or result.damaged:
        print_warning(
            f"The backup is incomplete: {_describe_screenshot_errors(result)} in the workspace. It holds everything "
            "else, with every decision. Run `pairsift doctor`, then back up again."
        )
        raise typer.Exit(1)


@app.command("restore")
def restore_workspace(
    backup: Annotated[Path, typer.Argument(metavar="BACKUP", help="A directory that `backup` wrote.")],
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> None:
    """Verify a backup and create a workspace from it. The workspace directory must be new or empty."""
    with show_progress() as on_progress:
        result = restore_backup(backup, options.get_workspace_directory(workspace), on_progress)
    _print_result("Restored", result, json)
    advice = f"Run `pairsift doctor --workspace {shlex.quote(result.folder)}` to restore them from the sources."
    if not result.has_screenshots:
        print_warning(f"The backup holds no screenshots. {advice}")
    if result.missing or result.damaged:
        print_warning(f"The restore is incomplete: {_describe_screenshot_errors(result)} in the backup. {advice}")
    if result.is_database_changed:
        print_warning(
            "The backup's database is damaged: it does not match its recorded SHA-256, so restored rows or decisions "
            "may be wrong. Restore another backup, and move newer decisions there with `pairsift decisions export`."
        )
    if result.missing or result.damaged or result.is_database_changed:
        raise typer.Exit(1)


@app.command("doctor")
def check_workspace(
    source: Annotated[
        list[str] | None, typer.Option("--source", metavar="SOURCE", help="Another source to repair from. Repeatable.")
    ] = None,
    mend: Annotated[bool, typer.Option(help="--no-mend checks without repairing.")] = True,
    revision: RevisionOption = None,
    token: TokenOption = None,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> None:
    """Check the database and every screenshot, and repair screenshots from their sources."""
    opened_workspace = options.open_existing_workspace(workspace)
    with show_progress() as on_progress:
        result = check_integrity(opened_workspace, mend, source or [], revision, token, on_progress)
    if json:
        print_json(result)
    else:
        print_line(f"The database is valid. Checked {format_count(result.checked, 'screenshot')}.")
        if result.missing or result.damaged:
            counts = map(len, (result.missing, result.damaged, result.mended))
            print_line("{:,} missing, {:,} damaged, {:,} repaired.".format(*counts))
        for note in result.notes:
            print_line(note)
    if result.unmended:
        subject = f"{format_count(len(result.unmended), 'screenshot')} of {', '.join(result.incomplete_datasets)}"
        advice = "Pass a copy of the data with --source." if mend else "Run it without --no-mend."
        print_warning(f"{subject} still missing or damaged. {advice}")
        raise typer.Exit(1)


def _describe_screenshot_errors(result: BackupResult) -> str:
    return f"{format_count(len(result.damaged), 'screenshot')} damaged and {len(result.missing):,} missing"


def _print_result(verb: str, result: BackupResult, json: bool) -> None:
    counts = format_count(result.datasets, "dataset"), format_count(result.decisions, "decision")
    line = f"{verb} {', '.join(counts)} and {format_count(result.screenshots, 'screenshot')} to {result.folder}."
    print_json(result) if json else print_line(line)
