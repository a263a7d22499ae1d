"""Run a `pairsift` command or server, and measure its time and memory."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2
import psutil

SAMPLE_INTERVAL_SECONDS = 0.05
TIMEOUT_SECONDS = 600
IDLE_CPU_FRACTION = 0.1


def resolve_command(location: str) -> list[str]:
    """Return the command for `location`: a checkout, which runs on this environment's libraries, or an executable."""
    source_directory = Path(location).resolve() / "app"
    if (source_directory / "pairsift").is_dir():
        return ["env", f"PYTHONPATH={source_directory}", str(Path(sys.executable).with_name("pairsift"))]
    if executable := shutil.which(location):
        return [executable]
    raise SystemExit(f"--pairsift {location!r} is neither a checkout nor an executable.")


class ProcessMonitor:
    """Samples the total resident memory of a process and its descendants until it exits."""

    def __init__(self, pid: int) -> None:
        self.peak_megabytes = 0.0
        self._process = psutil.Process(pid)
        threading.Thread(target=self._sample_memory, daemon=True).start()

    def wait_until_idle(self, idle_seconds: float = 3) -> None:
        """Return once background jobs have used almost no CPU time for `idle_seconds`."""
        previous_seconds = -idle_seconds
        while abs((cpu_seconds := self._get_cpu_seconds()) - previous_seconds) > idle_seconds * IDLE_CPU_FRACTION:
            previous_seconds = cpu_seconds
            time.sleep(idle_seconds)

    def _list_processes(self) -> list[psutil.Process]:
        return [self._process, *self._process.children(recursive=True)]

    def _get_cpu_seconds(self) -> float:
        cpu_seconds = 0.0
        for process in self._list_processes():
            with suppress(psutil.NoSuchProcess):
                cpu_seconds += sum(process.cpu_times()[:4])
        return cpu_seconds

    def _sample_memory(self) -> None:
        while self._process.is_running():
            with suppress(psutil.Error):
                processes = self._list_processes()  # too slow to repeat for each sample
                for _ in range(5):
                    megabytes = sum(process.memory_info().rss for process in processes) / 1e6
                    self.peak_megabytes = max(self.peak_megabytes, megabytes)
                    time.sleep(SAMPLE_INTERVAL_SECONDS)
                continue
            time.sleep(SAMPLE_INTERVAL_SECONDS)


@dataclass(frozen=True)
class CommandResult:
    seconds: float
    peak_megabytes: float
    output: str


def run_command(*arguments: object) -> CommandResult:
    os.sync()  # so that an earlier command's writes do not slow this one
    command, start_time = list(map(str, arguments)), time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    monitor = ProcessMonitor(process.pid)
    output, error_output = process.communicate()
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} exited with status {process.returncode}:\n{error_output}")
    return CommandResult(time.perf_counter() - start_time, monitor.peak_megabytes, output)


@dataclass(frozen=True)
class Server:
    url: str
    client: httpx2.Client
    start_time: float
    monitor: ProcessMonitor


@contextmanager
def start_server(pairsift: Sequence[str], *arguments: object) -> Iterator[Server]:
    """Run `pairsift serve` with `arguments`, and yield as soon as its port accepts connections."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [*pairsift, "serve", *map(str, arguments), "--port", str(port), "--no-browser"]
    url = f"http://127.0.0.1:{port}"
    os.sync()
    with httpx2.Client(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False, follow_redirects=True) as client:
        start_time = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                monitor = ProcessMonitor(process.pid)
                while not _is_listening(port):
                    if process.poll() is not None:
                        raise SystemExit(f"{' '.join(command)} exited with status {process.returncode}.")
                    time.sleep(0.01)
                yield Server(url, client, start_time, monitor)
            finally:
                process.terminate()


def _is_listening(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0
