"""The `serve` command."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from pairsift.cli.imports import LayoutOption, ModelOption, TasksOption
from pairsift.cli.options import SOURCE_HELP, RevisionOption, TokenOption, WorkspaceOption, app, open_workspace
from pairsift.cli.output import print_line, show_progress
from pairsift.errors import UserError
lazy from pairsift.formats.sources.options import SourceOptions
lazy from pairsift.services.imports.sources import open_source
lazy from pairsift.utils.processes import run_in_killable_subprocess
lazy from pairsift.web.security.config import resolve_security_config
lazy from pairsift.web.server import run_server
lazy from pairsift.web.sockets import create_listener, is_loopback

LOGIN_HELP = "Use team tokens on loopback too. --no-login deletes a saved --public-url."
PUBLIC_URL_HELP = "The server's URL behind a reverse proxy. Enables the login, and is saved in the workspace."
ALLOW_HELP = "A directory from which pages and the API may load a tokenizer, model or task files. Repeatable."


@app.command("serve")
def serve_app(
    source: Annotated[str | None, typer.Argument(metavar="[SOURCE]", help=SOURCE_HELP)] = None,
    host: Annotated[str, typer.Option(help="The address to listen on. Non-loopback requires tokens.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    browser: Annotated[bool, typer.Option(help="Open the app in a browser.")] = True,
    dataset: Annotated[
        str | None, typer.Option("--dataset", "--name", metavar="NAME", help="The one to open, or SOURCE's name.")
    ] = None,
    layout: LayoutOption = None,
    tasks: TasksOption = None,
    model: ModelOption = None,
    login: Annotated[bool | None, typer.Option("--login/--no-login", help=LOGIN_HELP)] = None,
    public_url: Annotated[
        str | None, typer.Option(metavar="URL", envvar="PAIRSIFT_PUBLIC_URL", help=PUBLIC_URL_HELP)
    ] = None,
    allow: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", envvar="PAIRSIFT_ALLOW", exists=True, file_okay=False, help=ALLOW_HELP),
    ] = None,
    revision: RevisionOption = None,
    token: TokenOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Start the web app. With no SOURCE and an empty workspace, it opens on a demo."""
    if not source and (layout or tasks or model):
        raise UserError("--layout, --tasks and --model describe a SOURCE. Give one, or omit them.")
    with create_listener(host, port) as listener:
        gc.disable()  # importing libraries creates no garbage; run_server enables it again
        try:
            opened_source = None
            if source:
                with show_progress() as on_progress:
                    opened_source = open_source(
                        source,
                        revision,
                        token,
                        on_progress,
                        SourceOptions(layout, tasks, model),
                        run_in_killable_subprocess,
                    )
            opened_workspace, on_loopback = open_workspace(workspace), is_loopback(listener.getsockname()[0])
            security = resolve_security_config(opened_workspace.root, on_loopback, login, public_url, allow or [])
            run_server(opened_workspace, listener, security, opened_source, dataset, browser, print_line)
        finally:
            gc.enable()
