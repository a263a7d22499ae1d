"""Running pairsift commands and servers in subprocesses."""

import multiprocessing
import os
import pkgutil
import re
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx2

from pairsift import cli
from pairsift.web import api, pages


def build_command(workspace, *arguments):
    program = [sys.executable, "-c", "from pairsift.cli import main; main()"]
    return [*program, *map(str, arguments), "--workspace", str(workspace)]


@dataclass
class ServerProcess:
    process: subprocess.Popen
    startup_output: str

    @property
    def port(self):
        return int(re.findall(r"(?:is at|proxy on) http://[^/\s]+:(\d+)", self.startup_output)[-1])

    @property
    def address(self):
        return f"http://127.0.0.1:{self.port}"


@contextmanager
def start_server_process(workspace, *arguments, **options):
    command = build_command(workspace, "serve", "--port", 0, "--no-browser", *arguments)
    pipe_options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipe_options, **options) as process:
        try:
            output = ""
            while "Ctrl+C" not in output:
                line = process.stdout.readline()
                assert line, output
                output += line
            yield ServerProcess(process, output)
        finally:
            with suppress(ProcessLookupError):  # the process group includes its workers
                os.killpg(process.pid, signal.SIGKILL)


# The forkserver preloads the libraries, so a command starts in milliseconds and a kill interrupts real work.
_forkserver = multiprocessing.get_context("forkserver")
_ROUTERS = [
    module.name for package in (api, pages) for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
]
_forkserver.set_forkserver_preload(
    ["pairsift.cli", "pairsift.web.server", "pairsift.web.app", "httpx2", "uvicorn", *_ROUTERS]
)


class ForkedCommand:
    """A command in a subprocess, under resource limits such as {"FSIZE": 1000}."""

    def __init__(self, workspace, *arguments, limits=None):
        self._output = tempfile.NamedTemporaryFile("r", errors="replace")  # noqa: SIM115
        cli_arguments = [*map(str, arguments), "--workspace", str(workspace)]
        self.process = _forkserver.Process(target=_run_command, args=(cli_arguments, self._output.name, limits or {}))
        self.process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._output.close()

    def kill(self):
        self.process.kill()
        self.process.join()

    def wait(self, timeout_s=120):
        """Return the exit code and the combined stdout and stderr."""
        with self:
            self.process.join(timeout_s)
            assert self.process.exitcode is not None, "The command timed out."
            return self.process.exitcode, self._output.read()


def _run_command(cli_arguments, output, limits):
    descriptor = os.open(output, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    for name, limit in limits.items():
        resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))
    sys.argv = ["pairsift", *cli_arguments]
    cli.main()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def fork_server(workspace, **options):
    """Yield the server command and an HTTP client for it."""
    port = find_free_port()
    with (
        ForkedCommand(workspace, "serve", "--port", port, "--no-browser", **options) as server,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        while True:
            with suppress(httpx2.TransportError):
                client.get("/healthz")
                break
            assert server.process.is_alive(), server.wait()
            time.sleep(0.01)
        yield server, client
