"""The `decisions export` and `decisions import` commands."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from pairsift.cli import options
from pairsift.cli.options import DatasetScopeOption, JsonOption, WorkspaceOption, app
from pairsift.cli.output import print_json, print_line
from pairsift.utils.text import format_count
lazy from pairsift.formats.decision_files import serialize_decision_file
lazy from pairsift.services.decisions import import_export

MAX_LISTED_UNMATCHED_COUNT = 10

decisions_app = typer.Typer(help="Export decisions to a file, or import them.", rich_markup_mode=None)
app.add_typer(decisions_app, name="decisions")


@decisions_app.command("export")
def export_decisions(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The output file; - for standard output.")],
    format: Annotated[Literal["jsonl", "csv"] | None, typer.Option(help="Default: by the file extension.")] = None,
    dataset: DatasetScopeOption = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE even if that loses data.")] = False,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> None:
    """Write each curator's latest decision on each pair and run, as JSON Lines or CSV."""
    if str(file) == "-" and json:
        raise typer.BadParameter("--json needs a FILE, since standard output holds the report.")
    opened_workspace, scope = options.open_dataset_scope(workspace, dataset)
    entries = import_export.list_decision_entries(opened_workspace, scope)
    format = format or ("csv" if file.suffix.lower() == ".csv" else "jsonl")
    if str(file) == "-":
        sys.stdout.buffer.write(serialize_decision_file(entries, format))
        return
    import_export.write_decision_file(opened_workspace, entries, file.expanduser(), format, overwrite)
    report = {"file": str(file), "decisions": len(entries)}
    print_json(report) if json else print_line(f"Wrote {format_count(len(entries), 'decision')} to {file}.")


@decisions_app.command("import")
def import_decisions(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON Lines or CSV; - for standard input.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report without recording.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Override later decisions.")] = False,
    same_curator: Annotated[
        bool, typer.Option("--same-curator", help="Decisions under your name were made by you, in another workspace.")
    ] = False,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> None:
    """Import decisions by identity. A curator's later decision in the workspace is kept."""
    data = sys.stdin.buffer.read() if str(file) == "-" else import_export.read_decision_file(file.expanduser())
    opened_workspace = (options.open_existing_workspace if dry_run else options.open_workspace)(workspace)
    result = import_export.import_decision_file(
        opened_workspace,
        data,
        options.get_curator_name(),
        overwrite=overwrite,
        same_curator=same_curator,
        dry_run=dry_run,
    )
    if json:
        print_json(result)
        return
    print_line(f"{'Would record' if dry_run else 'Recorded'} {format_count(result.new, 'decision')}.")
    for sentence in (*result.notices, *result.describe_counts()):
        print_line(sentence)
    for entry in result.unmatched[:MAX_LISTED_UNMATCHED_COUNT]:
        print_line(f"  {entry.identity}  {entry.action}  {entry.task_id}".rstrip())
    if len(result.unmatched) > MAX_LISTED_UNMATCHED_COUNT:
        print_line("  … and more, which --json lists.")
