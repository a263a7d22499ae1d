"""The `export`, `exports` and `push` commands."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from pairsift.cli import options
from pairsift.cli.output import print_json, print_line, print_table, print_warning, show_progress
from pairsift.errors import UserError
from pairsift.utils.text import decode_utf8, format_count
lazy from pairsift.core.exports.recipes import read_recipe
lazy from pairsift.formats.exports.hub_upload import push_export
lazy from pairsift.schemas.exports import ExportResponse, ExportSummary
lazy from pairsift.services.exports.destination import has_glob_characters, resolve_output_directory
lazy from pairsift.services.exports.exporters import list_exporters
lazy from pairsift.services.exports.plan import CHANGE_DESCRIPTIONS
lazy from pairsift.services.exports.request import ExportRequest
lazy from pairsift.services.exports.service import ExportJob, delete_export, preview_export
lazy from pairsift.services.exports.summary import describe_export, explain_exclusion, has_row_records
lazy from pairsift.store.datasets import find_dataset, require_ready_dataset
lazy from pairsift.store.exports import get_export_directory, list_exports


class _ExportCommand(TyperCommand):
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Formats"):
            formatter.write_dl([(exporter.name, exporter.description) for exporter in list_exporters()])


def _validate_format(name: str | None) -> str | None:
    if name is not None and name not in (names := [exporter.name for exporter in list_exporters()]):
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(names)}.")
    return name


@options.app.command("export", cls=_ExportCommand)
def export_command(
    output_directory: Annotated[
        Path, typer.Argument(metavar="OUT", help="A new or empty directory, or an unedited export.")
    ],
    include_all: Annotated[bool, typer.Option("--all", help="Export every row, ignoring decisions.")] = False,
    where: options.WhereOption = "",
    recipe: Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of rules.")] = None,
    tokenizer: Annotated[str | None, typer.Option(metavar="ID_OR_DIR", help="Tokenize for this model.")] = None,
    system_prompt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For runs without tokens: the model's system prompt.")
    ] = None,
    like: Annotated[
        str | None, typer.Option(metavar="DATASET", help="Or take the system prompt and tokenizer from this dataset.")
    ] = None,
    window: Annotated[int, typer.Option(min=1, help="For runs without tokens: the screenshots in a prompt.")] = 4,
    format_name: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", callback=_validate_format, help="One of the formats below."),
    ] = None,
    context: Annotated[
        Literal["strict", "chosen"], typer.Option(help="Step pairs: require equal prompts, or use the chosen prompt.")
    ] = "strict",
    validation: Annotated[str, typer.Option(metavar="FRACTION", help="The validation split's size, by task.")] = "0",
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of the split, and of trl-kto's order.")] = 0,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the counts and write nothing.")] = False,
    workspace_directory: options.WorkspaceOption = None,
    dataset_name: options.DatasetOption = None,
    json: options.JsonOption = False,
) -> None:
    """Write the curated dataset to a directory."""
    request = ExportRequest(
        all=include_all,
        where=where,
        recipe=read_recipe(recipe.read_bytes() if recipe else b""),
        tokenizer=tokenizer,
        system_prompt=decode_utf8(system_prompt.expanduser().read_bytes(), str(system_prompt))
        if system_prompt
        else None,
        like=like,
        window=window,
        format=format_name,
        context=context,
        validation=validation,
        seed=seed,
    )
    workspace = options.open_existing_workspace(workspace_directory)
    dataset = require_ready_dataset(find_dataset(workspace, dataset_name))
    with show_progress() as on_progress:
        if dry_run:
            resolve_output_directory(workspace, output_directory)
            preview = preview_export(workspace, dataset, request, on_progress, on_progress)
            if preview.problem and preview.rows:  # all-zero counts are printed, not rejected
                raise UserError(" ".join([preview.problem, *describe_export(preview)]))
            summary = ExportSummary.model_validate(dict(preview))
        else:
            job = ExportJob(workspace, dataset, request, output_directory)
            summary = ExportResponse.from_export(job.run(on_progress))
    for notice in summary.notices or ():
        print_warning(notice)
    if json:
        print_json(summary)
        return
    row_counts = f"{summary.rows:,} of {format_count(dataset.rows + dataset.runs, summary.unit)}"
    record_count = "" if has_row_records(summary) else f", as {format_count(summary.record_count, 'record')}"
    print_line(f"{'Would export' if dry_run else 'Exported'} {row_counts} to {output_directory}{record_count}.")
    for cause, row_count in summary.left_out.items():
        print_line(f"{row_count:>8,} left out: {explain_exclusion(cause, summary.unit)}")
    for change in ("omit_steps", "mask", "mark_error", "correct_step"):
        if row_count := summary.changed.get(change, 0):
            print_line(f"{row_count:>8,} changed: {CHANGE_DESCRIPTIONS[change]}")
    for line in describe_export(summary):
        print_line(line)
    if has_glob_characters(output_directory.expanduser().resolve()):
        print_line("datasets.load_dataset cannot open a path with [, * or ?. Rename the directory before you load it.")


@options.app.command("exports")
def list_exports_command(
    delete: Annotated[
        int | None, typer.Option(metavar="ID", help="Delete this export. A directory outside the workspace is kept.")
    ] = None,
    workspace_directory: options.WorkspaceOption = None,
    dataset_name: options.DatasetOption = None,
    json: options.JsonOption = False,
) -> None:
    """List past exports, or delete one."""
    workspace = options.open_existing_workspace(workspace_directory)
    if delete is not None:
        delete_export(workspace, delete)
    exports = [export for export in list_exports(workspace) if dataset_name in (None, export.dataset)]
    if json:
        print_json(list(map(ExportResponse.from_export, exports)))
        return
    rows = []
    for export in exports:
        counts = export.rows, ExportResponse.from_export(export).record_count or ""
        directory = get_export_directory(workspace, export)
        rows.append((export.id, export.created_at, export.dataset, export.state, *counts, directory))
    print_table(("id", "when", "dataset", "state", "rows", "records", "directory"), rows, max_column_width=200)


@options.app.command("push")
def push_command(
    directory: Annotated[Path, typer.Argument(metavar="EXPORT", help="The directory of a finished export.")],
    repo: Annotated[str, typer.Argument(metavar="OWNER/NAME", help="The Hub dataset, which is created if necessary.")],
    public: Annotated[bool, typer.Option("--public", help="Publish the dataset. The default is private.")] = False,
    include_notes: Annotated[
        bool, typer.Option("--include-notes", help="Also upload curators' names, reasons and notes.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that were edited on the Hub.")] = False,
    squash_history: Annotated[
        bool, typer.Option("--squash-history", help="Then delete the dataset's earlier commits, irreversibly.")
    ] = False,
    token: options.TokenOption = None,
    workspace_directory: options.WorkspaceOption = None,
    json: options.JsonOption = False,
) -> None:
    """Upload an export, with its card, to the Hugging Face Hub."""
    result = push_export(directory.expanduser(), repo, public, token, include_notes, overwrite, squash_history)
    if json:
        print_json(result)
    else:
        visibility = "private" if result.private else "public"
        print_line(f"Pushed {format_count(result.files, 'file')} to {result.url}, which is {visibility}.")
        print_line(f"Curators' names, reasons and notes were {'included' if include_notes else 'not uploaded'}.")
        if squash_history:
            print_line("The history was squashed into one commit.")
    if result.has_earlier_push:
        print_warning(
            "Rows and notes that this push removed stay downloadable in the dataset's history. "
            "To delete the earlier commits, run this command again with --squash-history."
        )
