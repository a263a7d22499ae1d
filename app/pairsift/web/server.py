"""Server startup and shutdown: the initial import, uvicorn and the browser."""

import gc
import html
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
lazy import webbrowser

lazy import uvicorn

from pairsift.jobs.manager import JobManager
from pairsift.services.imports.service import ImportOptions, resolve_dataset_name
from pairsift.services.imports.sources import Source
from pairsift.settings import Settings
from pairsift.store.datasets import find_dataset, list_datasets
from pairsift.store.team import ensure_owner
from pairsift.store.workspace import Workspace
from pairsift.utils.processes import SWITCH_INTERVAL_S
from pairsift.utils.progress import ProgressCallback
from pairsift.web.security.config import SecurityConfig, build_login_url, save_server_url
from pairsift.web.security.peer_uid import can_identify_peers
from pairsift.web.sockets import get_listener_url
lazy from pairsift.services.imports.demo import open_demo_source
lazy from pairsift.web.app import create_app
lazy from pairsift.web.security.http_protocol import PeerUidProtocol
lazy from pairsift.web.urls import build_dataset_path

FIRST_PAGE_DELAY_S = 0.6
MAX_IMPORT_PAUSE_S = 3


def run_server(
    workspace: Workspace,
    listener: socket.socket,
    security: SecurityConfig,
    source: Source | None,
    dataset_name: str | None,
    open_browser: bool,
    print_line: Callable[[str], None],
) -> None:
    with closing(JobManager(workspace, print_line)) as job_manager, ExitStack() as cleanup:
        first_page_loaded = threading.Event()
        dataset_name = _select_initial_dataset(workspace, job_manager, source, dataset_name, first_page_loaded)
        job_manager.start_cache_warmup(dataset_name)

        # The lazy imports of uvicorn and the app happen here, concurrently with the import job and the warm-up.
        app = create_app(workspace, job_manager, security)
        threading.Timer(FIRST_PAGE_DELAY_S, first_page_loaded.set).start()
        if not security.requires_login:
            _write_token_file(workspace.root / f"token-{listener.getsockname()[1]}", security.session_token, cleanup)
        path = build_dataset_path(dataset_name, "/review") if dataset_name else "/"
        first_page_url = _print_startup_message(workspace, listener, security, path, print_line)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[_hide_token(first_page_url, cleanup)], daemon=True).start()
        # Everything loaded so far lives as long as the server, and a full collection over it would stall requests.
        gc.freeze()
        gc.enable()
        # Only now, because frequent switches to the import's threads would delay the first page.
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        config = uvicorn.Config(
            app,
            http=PeerUidProtocol,
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            # X-Forwarded-* is never trusted: SecurityMiddleware rejects proxies unless `public_url` is set.
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        # Make `docker stop` and systemd cancel running jobs as Ctrl+C does.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            uvicorn.Server(config).run([listener])
        except KeyboardInterrupt:
            print_line("Stopped.")


def _select_initial_dataset(
    workspace: Workspace, job_manager: JobManager, source: Source | None, name: str | None, page_loaded: threading.Event
) -> str | None:
    """Return the name of the dataset to open. Starts the import of `source`, or of the demo in an empty workspace."""

    def run_import[T](task: Callable[[ProgressCallback], T], on_progress: ProgressCallback) -> T:
        """Run in this process, whose libraries are loaded, and pause after the first rows for the first page."""

        def report_and_pause(stage: str, done: int, total: int) -> None:
            on_progress(stage, done, total)
            if 0 < done < total:
                page_loaded.wait(MAX_IMPORT_PAUSE_S)

        return task(report_and_pause)

    datasets = list_datasets(workspace)
    is_empty = all(dataset.name == "demo" and dataset.state != "ready" for dataset in datasets)
    if source is None and name is None and is_empty:
        # The demo imports in a moment, and its review should start in the final order, which needs every row.
        demo, is_imported = open_demo_source(workspace), threading.Event()
        name = resolve_dataset_name(workspace, demo, demo.splits[0], None)
        page_loaded.set()
        job_manager.start_import(name, lambda _: demo, ImportOptions(), is_imported.set, run_import)
        is_imported.wait()
    elif source:
        options = ImportOptions(name, skip_unchanged=True)
        name = resolve_dataset_name(workspace, source, source.splits[0], name)
        job_manager.start_import(name, lambda _: source, options, runner=run_import)
    elif name or len(datasets) == 1:
        name = find_dataset(workspace, name).name
    return name


def _print_startup_message(
    workspace: Workspace,
    listener: socket.socket,
    security: SecurityConfig,
    path: str,
    print_line: Callable[[str], None],
) -> str:
    """Return the URL to open in the owner's browser."""
    server_url = security.public_url or get_listener_url(listener, external=True)
    first_page_url = server_url + path
    print_line(f"pairsift is at {first_page_url}")
    if security.public_url:
        print_line(f"It listens for the proxy on {get_listener_url(listener)}.")
    if security.requires_login:
        save_server_url(workspace.root, server_url)
        if token := ensure_owner(workspace, Settings().curator):
            first_page_url = build_login_url(server_url, token)
            print_line(f"The owner's link, shown this once: {first_page_url}")
        else:
            print_line("Everyone signs in with their link. `pairsift team link` makes the owner a new one.")
    elif not can_identify_peers():
        first_page_url += f"#token={security.session_token}"
        print_line(f"This system does not identify connecting users, so sign in with: {first_page_url}")
    print_line(f"Workspace: {workspace.root}. Stop with Ctrl+C.")
    return first_page_url


def _write_token_file(path: Path, token: str, cleanup: ExitStack) -> None:
    """Store `token` for the owner's scripts until `cleanup` exits."""
    with suppress(OSError):  # the server must start on a full disk
        path.unlink(missing_ok=True)
        path.touch(mode=0o600, exist_ok=False)
        cleanup.callback(path.unlink, missing_ok=True)
        path.write_text(token, "ascii")


def _hide_token(url: str, cleanup: ExitStack) -> str:
    """Return a URL that leads to `url` and holds no token, since other users can read a browser's command line."""
    if "#" in url:
        with suppress(OSError):
            path = Path(cleanup.enter_context(TemporaryDirectory(prefix="pairsift-"))) / "open.html"
            path.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">', "utf-8")
            return path.as_uri()
    return url.partition("#")[0]
