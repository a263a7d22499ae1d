"""The `views` and `task-lists` commands."""

import sys
from pathlib import Path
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
from pairsift.cli.output import print_json, print_line, print_table, print_warning
from pairsift.utils.text import format_count
lazy from pairsift.formats.task_lists import MAX_LIST_BYTES
lazy from pairsift.schemas.filters import DeletedFilter
lazy from pairsift.services.saved_filters import summarize_task_lists, upsert_task_list, upsert_view
lazy from pairsift.services.snapshots import load_snapshot
lazy from pairsift.store.models.saved_filters import SavedView, TaskList
lazy from pairsift.store.saved_filters import delete_saved_filter, get_saved_filter, list_saved_filters

views_app = typer.Typer(help="Save filters by name.", no_args_is_help=True, rich_markup_mode=None)
task_lists_app = typer.Typer(help="Save lists of evaluation task ids.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(views_app, name="views")
app.add_typer(task_lists_app, name="task-lists")

NameArgument = Annotated[str, typer.Argument(metavar="NAME")]


@views_app.command("save")
def save_view(
    name: NameArgument,
    where: WhereOption = "",
    sort: Annotated[str, typer.Option(help="A field, -field, suspect or random.")] = "",
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Save a filter and a sort key, replacing any view of that name."""
    snapshot = load_snapshot(*open_dataset(workspace, dataset))
    view, replaced = upsert_view(snapshot, name, where, sort)
    for notice in snapshot.list_notices(where):
        print_warning(notice)
    if replaced and replaced.filter != view.filter:
        print_warning(f"Replaced the view {replaced.name}, whose filter was: {replaced.filter}")
    print_json(view) if json else print_line(f"Saved the view {name}.")


@views_app.command("list")
def list_views(workspace: WorkspaceOption = None, json: JsonOption = False) -> None:
    """List the saved views."""
    views = list_saved_filters(open_existing_workspace(workspace), SavedView)
    rows = [(view.name, view.sort, view.filter) for view in views]
    print_json(views) if json else print_table(("name", "sort", "filter"), rows, max_column_width=200)


@views_app.command("show")
def show_view(name: NameArgument, workspace: WorkspaceOption = None, json: JsonOption = False) -> None:
    """Print a view's filter, for use with --where."""
    view = get_saved_filter(open_existing_workspace(workspace), SavedView, name)
    print_json(view) if json else print_line(view.filter)


@views_app.command("delete")
def delete_view(name: NameArgument, workspace: WorkspaceOption = None, json: JsonOption = False) -> None:
    """Delete a saved view."""
    delete_saved_filter(open_existing_workspace(workspace), SavedView, name)
    print_json(DeletedFilter(deleted=name)) if json else print_line(f"Deleted the view {name}.")


@task_lists_app.command("save")
def save_task_list(
    name: NameArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="One id per line, or CSV; - is standard input.")],
    column: Annotated[str, typer.Option(help="The ids' column: its heading, or its number from 1.")] = "",
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Save a list for the filter touches:NAME, and report the ids that match nothing."""
    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as stream:
        data = stream.read(MAX_LIST_BYTES + 1)
    task_list = upsert_task_list(load_snapshot(*open_dataset(workspace, dataset)), name, data, column)
    if json:
        print_json(task_list)
        return
    id_count, pair_count = format_count(len(task_list.task_ids), "task id"), format_count(task_list.pairs, "pair")
    print_line(f"Saved {id_count}. {task_list.filter} finds {pair_count}.")
    for line in task_list.skipped:
        print_line(f"Skipped, no task id: {line}")
    for task_id in task_list.removed:
        print_line(f"Removed from the list of that name: {task_id}")
    for task_id in task_list.unmatched:
        print_line(f"Matches nothing: {task_id}")


@task_lists_app.command("list")
def list_task_lists(workspace: WorkspaceOption = None, dataset: DatasetOption = None, json: JsonOption = False) -> None:
    """List the saved lists, each with the number of a dataset's pairs that it matches."""
    task_lists = summarize_task_lists(load_snapshot(*open_dataset(workspace, dataset)))
    rows = [(item.name, len(item.task_ids), len(item.unmatched), item.pairs) for item in task_lists]
    print_json(task_lists) if json else print_table(("name", "ids", "match nothing", "pairs"), rows)


@task_lists_app.command("delete")
def delete_task_list(name: NameArgument, workspace: WorkspaceOption = None, json: JsonOption = False) -> None:
    """Delete a list."""
    delete_saved_filter(open_existing_workspace(workspace), TaskList, name)
    print_json(DeletedFilter(deleted=name)) if json else print_line(f"Deleted the list {name}.")
