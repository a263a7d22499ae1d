"""The `fields` commands."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from pairsift.cli.options import (
    DatasetOption,
    JsonOption,
    WorkspaceOption,
    app,
    open_dataset_scope,
    open_existing_workspace,
)
from pairsift.cli.output import print_json, print_line, print_table, print_warning
from pairsift.utils.text import format_count
lazy from pairsift.formats.field_tables import MAX_TABLE_BYTES
lazy from pairsift.schemas.fields import RemovedField
lazy from pairsift.services.fields import service
lazy from pairsift.services.fields.summaries import list_fields
lazy from pairsift.services.review.assignment import QueueAssignment
lazy from pairsift.store.datasets import find_dataset, require_ready_dataset

MAX_PRINTED_ID_COUNT = 20

fields_app = typer.Typer(help="Add your own values to runs or pairs.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(fields_app, name="fields")


@fields_app.command("import")
def import_fields(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, JSONL or parquet; - is standard input.")],
    workspace: WorkspaceOption = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Match the ids in this dataset only.")] = None,
    json: JsonOption = False,
) -> None:
    """Import a table with a run_id or pair_id column. Each other column becomes the filter field.NAME."""
    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as stream:
        data = stream.read(MAX_TABLE_BYTES + 1)
    result = service.import_field_file(*open_dataset_scope(workspace, dataset), data)
    if json:
        print_json(result)
        return
    print_line(
        f"Imported {format_count(len(result.fields), 'field')} of {format_count(result.matched_count, result.subject)}."
    )
    print_table(
        ("filter", "type", "values"), [(f"field.{item.name}", item.type, item.value_count) for item in result.fields]
    )
    for notice in result.notices:
        print_warning(notice)
    if result.unmatched:
        omitted = ", …; --json lists them all" if result.unmatched_count > MAX_PRINTED_ID_COUNT else ""
        ids = ", ".join(result.unmatched[:MAX_PRINTED_ID_COUNT])
        print_warning(f"Skipped {format_count(result.unmatched_count, 'unmatched id')}: {ids}{omitted}")


@fields_app.command("list")
def print_fields(workspace: WorkspaceOption = None, dataset: DatasetOption = None, json: JsonOption = False) -> None:
    """List a dataset's fields: its extra columns, its metadata, and those that you imported."""
    opened_workspace = open_existing_workspace(workspace)
    record = require_ready_dataset(find_dataset(opened_workspace, dataset))
    fields = list_fields(QueueAssignment(opened_workspace, record, curator="", unit="pair", is_team_member=False))
    rows = [(item.name, item.subject, item.type, item.row_count, " ".join(item.origins)) for item in fields]
    print_json(fields) if json else print_table(("name", "of", "type", "rows", "origin"), rows)


@fields_app.command("remove")
def remove_field(
    name: Annotated[str, typer.Argument(metavar="NAME")], workspace: WorkspaceOption = None, json: JsonOption = False
) -> None:
    """Remove an imported field from every dataset."""
    removed_name = service.remove_field(open_existing_workspace(workspace), name)
    print_json(RemovedField(deleted=removed_name)) if json else print_line(f"Removed the field {removed_name}.")
