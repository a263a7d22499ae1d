"""The benchmarks. Each yields a sample's label, with its unit in parentheses, and its value."""

import json
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

from processes import TIMEOUT_SECONDS, Server, run_command, start_server

type Samples = Iterator[tuple[str, float]]

DATASET_NAME = "bench"
PAGES, API = f"/datasets/{DATASET_NAME}", f"/api/datasets/{DATASET_NAME}"
KEY_PRESS_COUNT = 12
KEY_INTERVAL_SECONDS = 0.5
READ_COUNT = 10
READS = {
    "review page": PAGES + "/pairs/{row}",
    "overview": PAGES,
    "list of pairs": PAGES + "/pairs",
    "filtered and sorted list": PAGES + "/pairs?q=is:unreviewed margin>0.5 -is:duplicate&sort=-length_ratio",
    "text search": PAGES + "/pairs?q=word{row}",
    "export form": PAGES + "/export",
    "history": "/history",
    "audit API": API + "/audit",
}

# Resolves after the first frame that shows both sides of a pair other than `previousRow`, with screenshots loaded.
# A task that is queued from an animation frame runs after that frame's paint.
WAIT_FOR_PAIR = """async (previousRow) => {
    const selectAll = selector => [...document.querySelectorAll(selector)];
    const isReady = () => selectAll('.pair').some(pair => pair.dataset.row !== previousRow)
        && selectAll('.step.current:not(.ending *) .shot > img').every(image => image.complete && image.naturalWidth)
        && selectAll('.step.current').length > 0;
    do await new Promise(requestAnimationFrame); while (!isReady());
    await new Promise(resolve => setTimeout(resolve));
    return performance.now();
}"""
TIME_KEY_PRESSES = f"""() => addEventListener('keydown', event => {{
    const row = document.querySelector('.pair').dataset.row;
    window.keyLatency = ({WAIT_FOR_PAIR})(row).then(paintTime => paintTime - event.timeStamp);
}}, true)"""


def measure_baseline(source: Path, scratch_directory: Path) -> Samples:
    script = Path(__file__).with_name("baseline.py")
    result = run_command("env", "HF_HUB_OFFLINE=1", sys.executable, script, source, scratch_directory)
    durations = json.loads(result.output)
    yield "`datasets`: load (s)", durations["load_seconds"]
    yield "`datasets`: deduplicate and export (s)", durations["export_seconds"]
    yield "`datasets`: peak memory (MB)", result.peak_megabytes


def measure_commands(pairsift: Sequence[str], source: Path, scratch_directory: Path) -> Samples:
    commands = {"import": [source, "--name", DATASET_NAME], "export": [scratch_directory / "export"], "scan": []}
    for name, arguments in commands.items():
        result = run_command(*pairsift, name, *arguments, "--workspace", scratch_directory / "workspace")
        yield f"{name} (s)", result.seconds
        yield f"{name}: peak memory (MB)", result.peak_megabytes


def measure_review(pairsift: Sequence[str], source: Path, scratch_directory: Path) -> Samples:
    """Serve `source` from an empty workspace, then review it in random order while the server scans screenshots."""
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=shutil.which("chromium"))) as browser,
        browser.new_page(viewport={"width": 1440, "height": 900}) as page,
        start_server(pairsift, source, "--name", DATASET_NAME, "--workspace", scratch_directory) as server,
    ):
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page.goto(f"{server.url}{PAGES}/review", wait_until="commit")
        page.locator(".step.current").first.wait_for()
        page.evaluate(WAIT_FOR_PAIR)
        yield "first pair (s)", time.perf_counter() - server.start_time
        _wait_for_import(server)
        rows = server.client.get(f"{API}/queue?sort=random").raise_for_status().json()["rows"]
        page.goto(f"{server.url}{PAGES}/pairs/{rows[0]}?sort=random")
        page.evaluate(TIME_KEY_PRESSES)
        for index in range(min(KEY_PRESS_COUNT, len(rows) // 3)):  # a veto also removes the pair's duplicates
            time.sleep(KEY_INTERVAL_SECONDS)
            page.keyboard.press("v" if index % 2 else "j")
            yield "next pair (ms)", page.wait_for_function("window.keyLatency").json_value()
        yield "server: peak memory (MB)", server.monitor.peak_megabytes


def measure_reads(pairsift: Sequence[str], source: Path, scratch_directory: Path) -> Samples:
    """Import `source`, then time each read right after a decision, with a tenth of the pairs already decided."""
    workspace = "--workspace", scratch_directory
    yield "import (s)", run_command(*pairsift, "import", source, "--name", DATASET_NAME, *workspace).seconds
    with start_server(pairsift, *workspace) as server:
        row_count = server.client.get(API).raise_for_status().json()["rows"]
        _post_decision(server, action="keep", where=f"row<{row_count // 10}")
        server.monitor.wait_until_idle()
    with start_server(pairsift, *workspace) as server:
        server.client.get(f"{PAGES}/pairs").raise_for_status()
        yield "restart to the list of pairs (s)", time.perf_counter() - server.start_time
        server.monitor.wait_until_idle()
        for name, path in READS.items():
            for row in range(0, row_count, max(1, row_count // READ_COUNT)):
                decision_id = _post_decision(server, action="veto", row=row)
                start_time = time.perf_counter()
                server.client.get(path.format(row=row)).raise_for_status()
                yield f"{name} (ms)", (time.perf_counter() - start_time) * 1000
                _post_decision(server, action="undo", undoes=decision_id)
        yield "server: peak memory (MB)", server.monitor.peak_megabytes


def _wait_for_import(server: Server) -> None:
    while (state := server.client.get(API).raise_for_status().json()["state"]) == "importing":
        time.sleep(0.2)
    if state != "ready":
        raise SystemExit(f"The import ended with state {state!r}.")


def _post_decision(server: Server, **body: object) -> int:
    return server.client.post(f"{API}/decisions", json=body).raise_for_status().json()["id"]
