import gc
import json
import os
import shutil
import sys
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import pytest
import typer.main
from fastapi.testclient import TestClient
from hypothesis import settings
from playwright.sync_api import sync_playwright

from get_browser import find_chromium
from pairsift import cli
from pairsift.demo import write_demo
from pairsift.jobs.manager import JobManager
from pairsift.services.imports.service import ImportOptions, import_source
from pairsift.services.imports.sources import open_local_source
from pairsift.store.workspace import Workspace
from pairsift.utils.processes import run_in_process
from support import data
from support.server import create_owner_app, serve_in_thread
from support.sql_cache import share_compiled_statements

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["PAIRSIFT_CURATOR"] = "tester"
# Typer would rebuild the command tree for each command, which takes longer than many of them.
typer.main.get_command = cache(typer.main.get_command)
share_compiled_statements()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Exempt the imported libraries from garbage collection, which would traverse them again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@dataclass
class CliResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error_line(self):
        """The only line on stderr. Asserts that the command failed."""
        assert self.status != 0
        (line,) = self.err.splitlines()
        return line


@pytest.fixture(scope="session")
def empty_database_path(tmp_path_factory):
    with closing(Workspace(tmp_path_factory.mktemp("empty"))) as empty_workspace:
        return empty_workspace.database_path


@pytest.fixture
def workspace(tmp_path, empty_database_path):
    root = tmp_path / "workspace"
    # Copying the database is quicker than creating its tables. Another fixture may have created the workspace.
    if not root.exists():
        root.mkdir(mode=0o700)
        shutil.copy(empty_database_path, root)
    with closing(Workspace(root)) as opened_workspace:
        yield opened_workspace


@pytest.fixture
def import_dataset(workspace, tmp_path):
    """Import a list of pairs or a path into the workspace, and return the dataset."""

    def import_dataset(source, name="set"):
        path = (
            data.write_pairs(tmp_path / "sources" / f"{name}.parquet", source) if isinstance(source, list) else source
        )
        return import_source(workspace, open_local_source(path), ImportOptions(name))[0].dataset

    return import_dataset


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Run a command in this process, on the directory of the `workspace` fixture."""
    monkeypatch.setenv("PAIRSIFT_WORKSPACE", str(tmp_path / "workspace"))
    # A forked process would not use a test's mock of the Hub.
    monkeypatch.setattr("pairsift.cli.imports.run_in_killable_subprocess", run_in_process)

    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["pairsift", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        return CliResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_cli


@pytest.fixture
def client(workspace):
    with (
        closing(JobManager(workspace)) as job_manager,
        TestClient(create_owner_app(workspace, job_manager), base_url="http://localhost") as test_client,
    ):
        yield test_client


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    """The demo's source directory, with its tokenizer in `tokenizer`."""
    directory = tmp_path_factory.mktemp("source") / "demo"
    directory.mkdir()
    write_demo(directory)
    return directory


@pytest.fixture
def server_url(workspace):
    with serve_in_thread(workspace) as address:
        yield address


# Playwright keeps an event loop running in the main thread, so tests must call `asyncio.run` in another thread.
@pytest.fixture(scope="session")
def browser():
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=find_chromium())) as chromium,
    ):
        yield chromium


@pytest.fixture
def page(browser, server_url):
    """A page on `server_url`. An uncaught error or a Content Security Policy violation fails the test."""
    errors = []
    with browser.new_context(base_url=server_url, viewport={"width": 1440, "height": 900}) as context:
        tab = context.new_page()
        tab.set_default_timeout(20_000)
        tab.on("pageerror", lambda error: errors.append(str(error)))
        tab.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        yield tab
    assert not errors
