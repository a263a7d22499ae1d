"""Commands that list, scan, rename and remove datasets, and list a dataset's pairs."""

from typing import Annotated

import typer

from pairsift.cli.options import (
    DatasetOption,
    JsonOption,
    WhereOption,
    WorkspaceOption,
    app,
    open_dataset,
    open_existing_workspace,
)
from pairsift.cli.output import print_json, print_json_rows, print_line, print_table, print_warning, show_progress
lazy from pairsift.core.filters.compiler import parse_sort_key
lazy from pairsift.core.filters.user_fields import list_referenced_columns
lazy from pairsift.schemas.datasets import DatasetRemovalResponse, DatasetResponse
lazy from pairsift.schemas.pairs import build_pair_summaries, summarize_pairs
lazy from pairsift.services.datasets import remove_dataset
lazy from pairsift.services.screenshots.scan import ensure_scanned, ensure_scanned_for_filter, is_scanned
lazy from pairsift.services.snapshots import load_snapshot
lazy from pairsift.store.cleanup import delete_orphaned_data
lazy from pairsift.store.datasets import find_dataset, list_datasets, update_dataset


@app.command("list")
def list_pairs(
    where: WhereOption = "",
    sort: Annotated[str, typer.Option(help="A field, -field, suspect or random.")] = "row",
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """List a dataset's pairs."""
    opened_workspace, record = open_dataset(workspace, dataset)
    with show_progress() as on_progress:
        record = ensure_scanned_for_filter(opened_workspace, record, where, on_progress)
    snapshot = load_snapshot(opened_workspace, record)
    rows = snapshot.find_rows(where, sort)
    for notice in snapshot.list_notices(where):
        print_warning(notice)
    if not is_scanned(record) and snapshot.pairs["chosen_images"].sum():
        print_warning("Signals from screenshots are partial until `pairsift scan` or the server has read them all.")
    if json:
        print_json_rows(build_pair_summaries(snapshot.pairs)[rows])
        return
    columns = list_referenced_columns(snapshot.pairs.schema, where, sort)
    if parse_sort_key(sort, snapshot.fields)[0] == "suspicion":
        columns = [*columns, "suspicion", "suspicion_reason"]
    table_rows = (
        (
            *(pair.row, pair.task_id, pair.verdict, pair.left_out),
            f"{pair.chosen.step_count}/{pair.rejected.step_count}",
            " ".join(pair.signals),
            *(snapshot.pairs[column][pair.row] for column in columns),
            pair.problem if "malformed" in pair.signals else pair.instruction,
        )
        for pair in summarize_pairs(snapshot.pairs[rows])
    )
    print_table(
        ("row", "task", "verdict", "left out", "steps", "signals", *columns, "instruction or error"), table_rows
    )


@app.command("scan")
def scan_dataset(workspace: WorkspaceOption = None, dataset: DatasetOption = None, json: JsonOption = False) -> None:
    """Scan a dataset's screenshots now, for the signals that need them."""
    with show_progress() as on_progress:
        response = DatasetResponse.from_dataset(ensure_scanned(*open_dataset(workspace, dataset), on_progress))
    print_json(response) if json else print_line(f"The screenshots of {response.name} are all read.")


@app.command("datasets")
def print_datasets(workspace: WorkspaceOption = None, json: JsonOption = False) -> None:
    """List the workspace's datasets."""
    datasets = list(map(DatasetResponse.from_dataset, list_datasets(open_existing_workspace(workspace))))
    table_rows = [(item.name, item.rows + item.runs, f"{item.state} {item.error}", item.source) for item in datasets]
    print_json(datasets) if json else print_table(("name", "rows", "state", "source"), table_rows, max_column_width=200)


@app.command("rename")
def rename_dataset(
    new_name: Annotated[str, typer.Argument(metavar="NEW_NAME")],
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Rename a dataset."""
    opened_workspace = open_existing_workspace(workspace)
    record = find_dataset(opened_workspace, dataset)
    update_dataset(opened_workspace, record, name=new_name)
    print_json({"name": new_name}) if json else print_line(f"{record.name} is now {new_name}.")


@app.command("remove")
def delete_dataset(
    dataset: Annotated[str, typer.Option(metavar="NAME", help="The dataset to remove.")],
    force: Annotated[bool, typer.Option("--force", help="Even if that cancels repairs or deletes scores.")] = False,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> None:
    """Remove a dataset. Its decisions, its exports and its source are kept."""
    opened_workspace = open_existing_workspace(workspace)
    remove_dataset(opened_workspace, find_dataset(opened_workspace, dataset), force)
    delete_orphaned_data(opened_workspace)
    response = DatasetRemovalResponse(removed=dataset)
    print_json(response) if json else print_line(f"Removed {dataset}. Its decisions stay.")
