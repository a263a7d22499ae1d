"""The `judge` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from pairsift.cli.options import DatasetOption, JsonOption, WorkspaceOption, app, open_existing_workspace
from pairsift.cli.output import print_json, print_line, print_warning, show_progress
from pairsift.core.judge.options import DEFAULT_CONCURRENCY, DEFAULT_CONTEXT_TOKENS, MAX_SCREENSHOT_COUNT
from pairsift.errors import UserError
from pairsift.utils.text import format_count
lazy from pairsift.schemas.base import validate_model
lazy from pairsift.schemas.judge import JudgePreview, JudgeRequest, JudgeResult, TaskError
lazy from pairsift.services.judge import batch_files
lazy from pairsift.services.judge.plan import plan_judging
lazy from pairsift.services.judge.rubric import read_rubric_file
lazy from pairsift.services.judge.sending import require_base_url, send_requests
lazy from pairsift.services.screenshots.scan import ensure_scanned_for_filter
lazy from pairsift.store.datasets import find_dataset

MAX_PRINTED_ERROR_COUNT = 20


@app.command("judge")
def judge_runs(
    base_url: Annotated[
        str, typer.Option(metavar="URL", help="An OpenAI-compatible endpoint.", show_default=False)
    ] = "",
    model: Annotated[str, typer.Option(metavar="ID", help="The judge's model.", show_default=False)] = "",
    where: Annotated[
        str, typer.Option(metavar="FILTER", help="Only these rows, with their tasks' other runs.", show_default=False)
    ] = "",
    rubric: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own question. NAME.txt gives the field judge_NAME.")
    ] = None,
    context_tokens: Annotated[int, typer.Option(help="The model's context length.")] = DEFAULT_CONTEXT_TOKENS,
    max_screenshots: Annotated[int, typer.Option(help="For each run; 0 for a text model.")] = MAX_SCREENSHOT_COUNT,
    concurrency: Annotated[int, typer.Option(help="Requests at a time.")] = DEFAULT_CONCURRENCY,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the requests and tokens.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation on a terminal.")] = False,
    write_requests: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a batch file instead.")] = None,
    read_responses: Annotated[Path | None, typer.Option(metavar="FILE", help="Read a batch's output.")] = None,
    workspace: WorkspaceOption = None,
    dataset: DatasetOption = None,
    json: JsonOption = False,
) -> None:
    """Ask a model whether each run really succeeded. The API key is read from PAIRSIFT_JUDGE_API_KEY."""
    if sum(map(bool, (base_url, write_requests, read_responses))) > 1:
        raise UserError("Pass only one of --base-url, --write-requests and --read-responses.")
    opened_workspace = open_existing_workspace(workspace)
    if read_responses:
        if where or rubric or dry_run:
            raise UserError("--read-responses takes no --where, --rubric or --dry-run: the written requests set them.")
        with read_responses.open("rb") as lines:
            _print_result(batch_files.read_responses(opened_workspace, lines), json)
        return
    if not model:
        raise UserError("Name the judge's model with --model.")
    options = {"base_url": base_url, "model_id": model, "where": where, "context_tokens": context_tokens}
    options |= {"max_screenshots": max_screenshots, "concurrency": concurrency}
    request = validate_model(JudgeRequest, options | (read_rubric_file(rubric) if rubric else {}))
    if not (dry_run or write_requests):
        require_base_url(request)
    with show_progress() as on_progress:
        record = ensure_scanned_for_filter(
            opened_workspace, find_dataset(opened_workspace, dataset), where, on_progress
        )
        plan = plan_judging(opened_workspace, record, request, on_progress)
        written = (
            None if dry_run or not write_requests else batch_files.write_requests(plan, write_requests, on_progress)
        )
    preview = written or plan.preview
    for line in _describe_preview(preview):
        print_warning(line) if json else print_line(line)
    if dry_run or written:
        _print_errors(preview.errors)
        if json:
            print_json(preview)
        else:
            print_line(f"Wrote {', '.join(written.files)}." if written else "Nothing was sent.")
        return
    if preview.request_count and sys.stdin.isatty() and not yes:
        typer.confirm("Send?", abort=True, err=True)
    with show_progress() as on_progress:
        result = send_requests(plan, on_progress)
    _print_result(result, json)


def _describe_preview(preview: JudgePreview) -> list[str]:
    key = f"with the key in {preview.key_variable}" if preview.key_variable else "without a key"
    lines = [f"Endpoint: {preview.base_url}, {key}"] if preview.base_url else []
    return [
        *lines,
        f"Model:    {preview.model}",
        f"Data:     {format_count(preview.run_count, 'run')} of {format_count(preview.task_count, 'task')}",
        f"To send:  {format_count(preview.request_count, 'request')} with "
        f"{format_count(preview.screenshot_count, 'screenshot')}; {preview.cached_count:,} already answered",
        f"Tokens:   about {preview.estimated_tokens:,} input and {preview.estimated_reply_tokens:,} output tokens",
    ]


def _print_result(result: JudgeResult, json: bool) -> None:
    _print_errors(result.errors)
    if json:
        print_json(result)
        return
    print_line(
        f"Judged {format_count(result.run_count, 'run')} in {format_count(result.answered_count, 'request')}, and "
        f"abstained on {result.abstention_count:,}. {result.cached_count:,} already answered, "
        f"{len(result.errors):,} failed."
    )
    if result.prompt_tokens:
        print_line(f"The server counted {result.prompt_tokens:,} input and {result.reply_tokens:,} output tokens.")
    for name in result.rubric_fields:
        print_line(f"The rubric's answers are in the field {name}.")


def _print_errors(errors: list[TaskError]) -> None:
    for error in errors[:MAX_PRINTED_ERROR_COUNT]:
        print_warning(f"{error.task_id}: {error.message}" if error.task_id else error.message)
    if len(errors) > MAX_PRINTED_ERROR_COUNT:
        print_warning(f"--json lists all {len(errors):,} errors.")
