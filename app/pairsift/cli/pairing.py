"""The commands `runs`, `pair` and `compare`."""

from collections import Counter
from typing import Annotated

import typer

from pairsift.cli.audit import print_shortcuts
from pairsift.cli.options import (
    DatasetOption,
    JsonOption,
    WorkspaceOption,
    app,
    open_existing_workspace,
    open_workspace,
)
from pairsift.cli.output import print_json, print_line, print_table, print_warning, show_progress
from pairsift.utils.text import format_count
lazy from pairsift.core.dataset_diff import DatasetDiff
lazy from pairsift.core.fields.columns import get_field_name
lazy from pairsift.core.filters.user_fields import list_referenced_columns
lazy from pairsift.core.pairing.rules import Rules
lazy from pairsift.schemas.pairing import PairingSummary
lazy from pairsift.schemas.trajectories import UnpairedTrajectory
lazy from pairsift.services import comparison
lazy from pairsift.services.pairing.plan import plan_pairing
lazy from pairsift.services.pairing.service import write_pairing
lazy from pairsift.services.trajectories import TrajectoryTable
lazy from pairsift.store.datasets import find_dataset, require_ready_dataset

MAX_LISTED_ROW_COUNT = 20

ChosenModels = Annotated[list[str] | None, typer.Option(metavar="ID", help="Choose only its runs. Repeats.")]
RejectedModels = Annotated[list[str] | None, typer.Option(metavar="ID", help="Reject only its runs. Repeats.")]
IgnoredGates = Annotated[list[str] | None, typer.Option(metavar="TAG", help="Allow it in chosen runs. Repeats.")]
SourceNames = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A source, paired or not. Repeats. By default, every dataset of unpaired runs."),
]


@app.command("runs")
def list_trajectories(
    where: Annotated[str, typer.Option(metavar="FILTER", help="Only runs that match.", show_default=False)] = "",
    sort: Annotated[str, typer.Option(help="A field, or -field.")] = "row",
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """List a dataset's unpaired runs."""
    opened_workspace = open_existing_workspace(workspace)
    table = TrajectoryTable(opened_workspace, require_ready_dataset(find_dataset(opened_workspace, dataset)))
    trajectories = list(map(UnpairedTrajectory.from_record, table.find_rows(where, sort).collect().to_dicts()))
    for notice in table.list_notices(where):
        print_warning(notice)
    if json:
        print_json(trajectories)
    else:
        columns = list_referenced_columns(table.trajectories.schema, where, sort)
        headers = (
            "row",
            "task",
            "model",
            "return",
            "reason",
            "steps",
            "tags",
            "flagged",
            *columns,
            "instruction or fault",
        )
        print_table(headers, (_format_trajectory(trajectory, columns) for trajectory in trajectories))


@app.command("pair")
def pair_trajectories(
    new_name: Annotated[str, typer.Argument(metavar="NEW_NAME", help="The name of the new dataset.")],
    margin: Annotated[float, typer.Option(min=0, help="Returns must differ by more than this.")] = 0.5,
    per_task: Annotated[int, typer.Option(min=1, help="The maximum number of pairs per task.")] = 4,
    chosen_model: ChosenModels = None,
    rejected_model: RejectedModels = None,
    ignore_gate: IgnoredGates = None,
    require_submit: Annotated[
        bool, typer.Option("--require-submit", help="Also run the desktop gate footgun:no_submit.")
    ] = False,
    same_model: Annotated[bool, typer.Option("--same-model", help="Pair only runs of one model.")] = False,
    prefer_efficient: Annotated[
        bool, typer.Option("--prefer-efficient", help="Choose the shortest clean success of each task.")
    ] = False,
    exact_task_ids: Annotated[
        bool, typer.Option("--exact-task-ids", help="Do not match task ids that are spelled differently.")
    ] = False,
    preview: Annotated[bool, typer.Option("--preview", help="Print the counts and write nothing.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace an earlier pairing of that name.")] = False,
    workspace: WorkspaceOption = None,
    dataset: SourceNames = None,
    json: JsonOption = False,
) -> None:
    """Annotate runs and pair them into a new dataset."""
    rules = Rules(
        margin=margin,
        per_task=per_task,
        chosen_models=tuple(chosen_model or ()),
        rejected_models=tuple(rejected_model or ()),
        ignore_gates=tuple(ignore_gate or ()),
        require_submit=require_submit,
        same_model=same_model,
        prefer_efficient=prefer_efficient,
        exact_task_ids=exact_task_ids,
    )
    opened_workspace = open_existing_workspace(workspace)
    with show_progress() as on_progress:
        plan = plan_pairing(opened_workspace, dataset or (), rules, on_progress)
        if not preview:
            write_pairing(opened_workspace, plan, new_name, replace, on_progress)
    if json:
        print_json({"name": None if preview else new_name} | plan.summary.model_dump())
        return
    _print_pairing_summary(plan.summary, lists_tasks=preview)
    counts = f"{format_count(plan.summary.pairs, 'pair')} over {format_count(plan.summary.tasks, 'task')}"
    print_line(f"These rules would make {counts}." if preview else f"Made {new_name}: {counts}.")


@app.command("compare")
def compare_datasets(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="A dataset's name, export:ID, a path or a Hub id.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="Like BEFORE.")],
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> None:
    """Compare two datasets or exports: pairs added, removed and changed."""
    # Two sources can be compared before anything is imported.
    opened_workspace = open_existing_workspace(workspace) if workspace else open_workspace(None)
    old, new = (comparison.open_comparand(opened_workspace, text, allow_sources=True) for text in (before, after))
    with show_progress() as on_progress:
        result = comparison.compare_datasets(old, new, on_progress)
    if json:
        print_json(result.to_response())
    else:
        _print_diff(result.diff, result.noun)


def _format_trajectory(trajectory: UnpairedTrajectory, field_columns: list[str]) -> tuple[object, ...]:
    return (
        trajectory.row,
        trajectory.task_id,
        trajectory.model,
        "" if trajectory.effective_return is None else round(trajectory.effective_return, 3),
        trajectory.checker_reason or "",
        trajectory.steps,
        ",".join(trajectory.tags),
        ",".join(trajectory.flagged),
        *(trajectory.fields[get_field_name(column)] for column in field_columns),
        trajectory.problem if trajectory.malformed else trajectory.instruction,
    )


def _print_diff(diff: DatasetDiff, noun: str) -> None:
    rows_by_kind = {
        "added": [(digest, "a duplicate" * is_duplicate) for digest, is_duplicate in diff.added],
        "removed": [(digest, "a duplicate" * is_duplicate) for digest, is_duplicate in diff.removed],
        "changed": [(digest, ", ".join(parts)) for _, digest, parts in diff.changed],
    }
    table = [
        (kind, f"{digest.split} {digest.row}".strip(), digest.task_id, detail)
        for kind, rows in rows_by_kind.items()
        for digest, detail in rows[:MAX_LISTED_ROW_COUNT]
    ]
    if table:
        print_table(("", "row", "task", ""), table, max_column_width=100)
    if any(len(rows) > MAX_LISTED_ROW_COUNT for rows in rows_by_kind.values()):
        print_line(f"These are the first {MAX_LISTED_ROW_COUNT} of each kind; --json lists them all.")
    for part, row_count in Counter(part for _, _, parts in diff.changed for part in parts).most_common():
        print_line(f"Changed in {format_count(row_count, noun)}: {part}.")
    counts = ", ".join(f"{len(rows):,} {kind}" for kind, rows in rows_by_kind.items())
    print_line(f"{noun.capitalize()}s: {counts}, {diff.unchanged_count:,} unchanged.")


def _print_pairing_summary(summary: PairingSummary, lists_tasks: bool) -> None:
    print_line(f"Runs from {', '.join(summary.datasets)}.")
    print_line(
        f"{format_count(summary.runs, 'run')}, of which {summary.distinct_runs:,} are distinct and can be paired."
    )
    if summary.malformed_runs:
        print_line(f"Not used: {format_count(summary.malformed_runs, 'run')} malformed.")
    if summary.unusable_runs:
        print_line(f"Not used: {format_count(summary.unusable_runs, 'run')} without a task id or a return.")
    if summary.matched_tasks:
        print_line(f"Matched to another spelling: {format_count(len(summary.matched_tasks), 'task id')}.")
        for alias, task_id in summary.matched_tasks.items() if lists_tasks else ():
            print_line(f"  {alias} = {task_id}")
    if table := [(gate.tag, gate.runs, gate.successes, "waived" * gate.waived) for gate in summary.gates]:
        print_table(("tag", "runs", "successes", ""), table)
    for group in summary.unpaired_tasks:
        print_line(f"No pair in {format_count(len(group.tasks), 'task')}: {group.reason}.")
        for task_id in group.tasks if lists_tasks else ():
            print_line(f"  {task_id}")
    if summary.pairs:
        print_shortcuts(summary.shortcuts)
        print_line()
