"""The Typer app, shared options, and helpers that open the workspace or dataset that the options select."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from pairsift.errors import UserError
lazy from pairsift.settings import Settings
lazy from pairsift.store.datasets import find_dataset, require_ready_pair_dataset
lazy from pairsift.store.models.datasets import Dataset
lazy from pairsift.store.workspace import DATABASE_FILE, Workspace

# The order of a curation session, for --help. Commands that are not listed come last.
COMMAND_ORDER = """
    serve import verify datasets rename remove list runs audit judge scan leakage views task-lists fields
    keep veto clear flag approve note correct repairs repair undo history decisions agreement
    pair compare export exports push score train team backup restore doctor
""".split()  # noqa: SIM905


class _OrderedGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(dict.fromkeys(name for name in [*COMMAND_ORDER, *self.commands] if name in self.commands))


app = typer.Typer(
    cls=_OrderedGroup,
    help="Browse and curate DPO preference pairs of GUI-agent runs.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

SOURCE_HELP = "A file, a directory, a zip or a Hub id. `pairsift import --help` lists the layouts."

WorkspaceOption = Annotated[
    Path | None,
    typer.Option("--workspace", metavar="DIR", help="By default PAIRSIFT_WORKSPACE, or else your data directory."),
]
DatasetOption = Annotated[
    str | None, typer.Option("--dataset", metavar="NAME", help="Required if the workspace has several datasets.")
]
DatasetScopeOption = Annotated[
    str | None, typer.Option("--dataset", metavar="NAME", help="Only decisions about this dataset's pairs and runs.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
WhereOption = Annotated[
    str, typer.Option("--where", metavar="FILTER", help="Only pairs that match.", show_default=False)
]
RevisionOption = Annotated[str | None, typer.Option(help="A Hub dataset's branch, tag or commit.")]
TokenOption = Annotated[str | None, typer.Option(help="A Hub token. By default HF_TOKEN, or your saved login.")]


@app.callback(invoke_without_command=True)
def _show_help(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def get_workspace_directory(directory: Path | None) -> Path:
    return directory or Settings().workspace


def open_workspace(directory: Path | None) -> Workspace:
    """Create the workspace if it does not exist."""
    return Workspace(get_workspace_directory(directory))


def open_existing_workspace(directory: Path | None) -> Workspace:
    """Raise `UserError` if the workspace does not exist, so that a mistyped path does not create one."""
    directory = get_workspace_directory(directory)
    if not (directory.expanduser() / DATABASE_FILE).is_file():
        raise UserError(f"There is no workspace in {directory}. Check --workspace, or run `pairsift import SOURCE`.")
    return open_workspace(directory)


def open_dataset(directory: Path | None, name: str | None) -> tuple[Workspace, Dataset]:
    """Raise `UserError` unless the dataset is ready and contains pairs."""
    workspace = open_existing_workspace(directory)
    return workspace, require_ready_pair_dataset(find_dataset(workspace, name))


def open_dataset_scope(directory: Path | None, name: str | None) -> tuple[Workspace, Dataset | None]:
    """The dataset is None if `name` is None, which selects the entire workspace."""
    workspace = open_existing_workspace(directory)
    return workspace, None if name is None else find_dataset(workspace, name)


def get_curator_name() -> str:
    return Settings().curator
