"""The `workflow` topic: runs each operation once through each interface, each in a workspace of its own."""

import multiprocessing
import shutil
import time
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import httpx2

import pairsift
from measurements import Samples
from pairsift.demo import write_demo
from processes import run_command, start_server
from workflow_operations import UPLOAD_ID, HttpRequest, list_operations

INTERFACES = "page", "API", "command", "Python"
POLL_INTERVAL_SECONDS = 0.05


def measure_workflow(interface: str, command: Sequence[str], source: Path, scratch_directory: Path) -> Samples:
    write_demo(scratch_directory / "demo")
    shutil.move(scratch_directory / "demo/tokenizer", scratch_directory)
    if interface == "Python":
        # A new process has loaded no library and cached nothing.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            durations = executor.submit(_time_calls, source, scratch_directory).result()
    elif interface == "command":
        durations = _time_commands(command, source, scratch_directory)
    else:
        durations = _time_requests(interface, command, source, scratch_directory)
    for label, seconds in durations:
        yield f"{label} (s)", seconds


def _time_calls(source: Path, directory: Path) -> list[tuple[str, float]]:
    warnings.simplefilter("ignore", pairsift.NoticeWarning)
    durations = []
    with pairsift.open_workspace(directory / "workspace", show_progress=False) as workspace:
        for operation in list_operations(source, directory):
            start_time = time.perf_counter()
            operation.python(workspace)
            durations.append((operation.label, time.perf_counter() - start_time))
    return durations


def _time_commands(command: Sequence[str], source: Path, directory: Path) -> Iterator[tuple[str, float]]:
    for operation in list_operations(source, directory):
        if operation.command:
            result = run_command(*command, *operation.command, "--json", "--workspace", directory / "workspace")
            yield operation.label, result.seconds


def _time_requests(
    interface: str, command: Sequence[str], source: Path, directory: Path
) -> Iterator[tuple[str, float]]:
    """The upload is not timed, and each request waits for the background jobs of the previous one."""
    with start_server(command, "--workspace", directory / "workspace", "--allow", directory) as server:
        _upload_directory(server.client, source, directory / "results.zip")
        for operation in list_operations(source, directory):
            if interface == "page" and operation.label.startswith("export as"):
                return
            server.monitor.wait_until_idle(idle_seconds=0.5)
            start_time = time.perf_counter()
            _complete_request(server.client, (interface == "page" and operation.page) or operation.api)
            if interface == "API" or operation.page:
                yield operation.label, time.perf_counter() - start_time


def _upload_directory(client: httpx2.Client, source: Path, archive_path: Path) -> None:
    with zipfile.ZipFile(archive_path, "w") as archive:
        for path in source.rglob("*"):
            archive.write(path, path.relative_to(source))
    with archive_path.open("rb") as file:
        client.put(f"/api/uploads/{UPLOAD_ID}/{archive_path.name}", content=file).raise_for_status()
    archive_path.unlink()


def _complete_request(client: httpx2.Client, request: HttpRequest) -> None:
    """Send `request`, and wait for the job or export that it starts."""
    method, path, arguments = request
    response = client.request(method, path, **arguments)
    if response.is_error:
        raise SystemExit(f"{method} {path} returned status {response.status_code}: {response.text}")
    if response.status_code == httpx2.codes.ACCEPTED:
        job = response.json()
        job_path = f"/api/{'exports' if path.endswith('/exports') else 'jobs'}/{job['id']}"
        while job["state"] == "running":
            time.sleep(POLL_INTERVAL_SECONDS)
            job = client.get(job_path).raise_for_status().json()
        if job["state"] != "done":
            raise SystemExit(f"{method} {path} ended with state {job['state']!r}: {job['error']}")
