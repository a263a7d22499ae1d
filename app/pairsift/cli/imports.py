"""The `import` and `verify` commands."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from pairsift.cli.options import (
    SOURCE_HELP,
    JsonOption,
    RevisionOption,
    TokenOption,
    WorkspaceOption,
    app,
    open_workspace,
)
from pairsift.cli.output import print_json, print_line, print_table, print_warning, show_progress
from pairsift.utils.text import decode_utf8, format_count
lazy from pairsift.core.trajectories.coordinates import CoordinateSystem
lazy from pairsift.core.trajectories.validation import CHECK_DESCRIPTIONS, WARNING_CHECKS
lazy from pairsift.formats.importers import list_importers
lazy from pairsift.formats.sources.options import SourceOptions
lazy from pairsift.schemas.imports import ImportResponse
lazy from pairsift.services.imports.rollout_config import RolloutOptions
lazy from pairsift.services.imports.service import ImportOptions, import_source
lazy from pairsift.services.imports.sources import open_source
lazy from pairsift.services.imports.verification import verify_source
lazy from pairsift.store.trajectories import load_unpaired_columns
lazy from pairsift.utils.processes import run_in_killable_subprocess

SourceArgument = Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE_HELP)]
LayoutOption = Annotated[
    str | None, typer.Option("--layout", metavar="LAYOUT", help="Read only this layout of SOURCE. Default: detected.")
]
TasksOption = Annotated[
    Path | None, typer.Option("--tasks", metavar="DIRECTORY", help="For OSWorld: its evaluation_examples.")
]
ModelOption = Annotated[
    str | None, typer.Option("--model", metavar="ID", help="For a harness's runs: replaces their model id.")
]
MAX_LISTED_PROBLEM_COUNT = 50


class SourceCommand(TyperCommand):
    """A command whose help lists the registered importers."""

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Source layouts"):
            formatter.write_dl([(importer.name, importer.description) for importer in list_importers()])


@app.command("import", cls=SourceCommand)
def import_datasets(
    source: SourceArgument,
    name: Annotated[
        str | None, typer.Option("--name", "--dataset", help="Replaces a dataset of that name. Default: SOURCE's name.")
    ] = None,
    layout: LayoutOption = None,
    tasks: TasksOption = None,
    model: ModelOption = None,
    tokenizer: Annotated[
        str | None, typer.Option(metavar="ID_OR_DIR", help="The data's tokenizer. It also renders rollouts.")
    ] = None,
    system_prompt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Render runs at import, with this system prompt.")
    ] = None,
    like: Annotated[
        str | None, typer.Option(metavar="DATASET", help="Render runs at import, with its prompt and tokenizer.")
    ] = None,
    window: Annotated[int, typer.Option(min=1, help="When rendering: the screenshots in a prompt.")] = 4,
    coordinates: Annotated[
        Literal["grid", "pixels"] | None, typer.Option(help="The coordinate system of clicks. Default: the model's.")
    ] = None,
    revision: RevisionOption = None,
    token: TokenOption = None,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> None:
    """Import a source into the workspace. Its layout is detected."""
    with show_progress() as on_progress:
        opened_source = open_source(
            source, revision, token, on_progress, SourceOptions(layout, tasks, model), run_in_killable_subprocess
        )
        prompt = decode_utf8(system_prompt.expanduser().read_bytes(), str(system_prompt)) if system_prompt else None
        rollouts = RolloutOptions(prompt, like, window)
        coordinate_system = CoordinateSystem(coordinates) if coordinates else None
        options = ImportOptions(name, coordinate_system, tokenizer, rollouts=rollouts)
        opened_workspace = open_workspace(workspace)
        results = import_source(opened_workspace, opened_source, options, on_progress)
    if rollouts != RolloutOptions() and not any(split.importer.needs_rendering for split in opened_source.splits):
        print_warning("The source is rendered already, so --system-prompt, --like and --window were not used.")
    if json:
        print_json(
            [
                ImportResponse.from_dataset(result.dataset, changed=result.changed, malformed=result.malformed_count)
                for result in results
            ]
        )
        return
    for result in results:
        dataset = result.dataset
        size = format_count(dataset.rows + dataset.runs, "pair" if dataset.has_pairs else "unpaired run")
        print_line(
            f"Imported {size} as {dataset.name}." if result.changed else f"{dataset.name} is unchanged ({size})."
        )
        if result.malformed_count:
            command = f"pairsift {'list' if dataset.has_pairs else 'runs'} --where is:malformed"
            print_line(f"{format_count(result.malformed_count, 'row')} malformed. See `{command}`.")
        returns = load_unpaired_columns(opened_workspace, dataset, ["episode_return"])
        if unscored_count := sum(episode_return is None for (episode_return,) in returns):
            print_line(f"{format_count(unscored_count, 'run')} unscored. See `pairsift runs --where is:unscored`.")
        _print_limited_lines([f"Skipped {row['file']}: {row['reason']}." for row in dataset.notes.get("skipped", [])])


@app.command("verify", cls=SourceCommand)
def verify_rows(
    source: SourceArgument,
    tokenizer: Annotated[
        str | None, typer.Option(metavar="ID_OR_DIR", help="Also compare the stored tokens with this tokenizer's.")
    ] = None,
    layout: LayoutOption = None,
    tasks: TasksOption = None,
    revision: RevisionOption = None,
    token: TokenOption = None,
    workspace: Annotated[str | None, typer.Option(hidden=True)] = None,
    json: JsonOption = False,
) -> None:
    """Check every row of a source. Needs no workspace."""
    with show_progress() as on_progress:
        opened_source = open_source(
            source, revision, token, on_progress, SourceOptions(layout, tasks), run_in_killable_subprocess
        )
        result = verify_source(opened_source, tokenizer, on_progress)
    size, has_tokens = format_count(result.rows, "row"), not opened_source.splits[0].importer.needs_rendering
    if tokenizer and not has_tokens:
        print_warning("The source has no tokens, so --tokenizer was not used.")
    if json:
        print_json(result)
    else:
        table = [
            ("note" if check in WARNING_CHECKS else "FAIL", CHECK_DESCRIPTIONS[check], format_count(row_count, "row"))
            if row_count
            else ("ok", CHECK_DESCRIPTIONS[check], "")
            for check, row_count in result.checks.items()
        ]
        print_table(("", "", ""), table, max_column_width=80)
        problems = sorted(result.problems, key=lambda problem: not problem.malformed)
        _print_limited_lines([f"{item.split or ''} row {item.row}: {item.message}".strip() for item in problems])
        if result.ok:
            outcome = "trained on" if has_tokens else "imported. They have no tokens yet: verify their export"
            print_line(f"All {size} can be {outcome}.")
    if not result.ok:
        print_warning(f"{result.malformed:,} of {size} malformed. Pairing and exports leave them out.")
        raise typer.Exit(1)


def _print_limited_lines(lines: list[str]) -> None:
    for line in lines[:MAX_LISTED_PROBLEM_COUNT]:
        print_line(line)
    if len(lines) > MAX_LISTED_PROBLEM_COUNT:
        print_line(f"… and {len(lines) - MAX_LISTED_PROBLEM_COUNT:,} more; --json lists them all.")
