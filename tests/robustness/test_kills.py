"""SIGKILL at random times. PAIRSIFT_KILLS=200 runs more iterations."""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx2
import pytest

from pairsift.services.maintenance.cleanup import delete_all_orphaned_data
from pairsift.store.cleanup import list_used_screenshots
from pairsift.store.datasets import list_datasets
from pairsift.store.exports import list_exports
from support import data
from support.processes import ForkedCommand, fork_server

KILL_COUNT = -(-int(os.environ.get("PAIRSIFT_KILLS", 9)) // 3)
ROW_COUNT = 60


def make_dataset_version(number):
    """Each version has distinct screenshots."""
    return [
        data.make_pair(
            data.make_trajectory(
                data.make_tap(index, 1), data.DONE, screenshots=[data.make_png(index, (20 + number, 30))] * 2
            ),
            task=f"a.T{index}",
        )
        for index in range(ROW_COUNT)
    ]


class RandomKiller:
    """Kills a command at a random time between its first write and its expected end."""

    def __init__(self, workspace, *calibration_command):
        self.workspace, self.rng, self.seen = workspace, random.Random(0), Counter()
        running = self._start_command(calibration_command)
        started = time.monotonic()
        assert running.wait()[0] == 0
        self.seconds = time.monotonic() - started

    def kill(self, *command):
        with self._start_command(command) as running:
            running.process.join(self.rng.uniform(0, self.seconds))

    def _start_command(self, command):
        before = self.workspace.fetch_rows("SELECT * FROM sqlite_sequence")
        running = ForkedCommand(self.workspace.root, *command)
        while self.workspace.fetch_rows("SELECT * FROM sqlite_sequence") == before and running.process.is_alive():
            time.sleep(0.003)
        return running


@pytest.fixture
def export_rows(run_cli, tmp_path):
    def export_rows():
        assert run_cli("export", tmp_path / "all", "--all", "--dataset", "set").status == 0
        return data.read_export(tmp_path / "all")

    return export_rows


def test_killed_import_is_atomic_and_leaves_no_orphaned_data(workspace, run_cli, export_rows, tmp_path):
    sources = [data.write_pairs(tmp_path / f"{number}.parquet", make_dataset_version(number)) for number in range(2)]
    contents = [data.pq.read_table(source).to_pylist() for source in sources]
    killer = RandomKiller(workspace, "import", sources[0], "--name", "set")
    run_cli("veto", "--row", 5)
    for iteration in range(KILL_COUNT):
        is_first, new_version = iteration % 2 == 0, 1 - contents.index(export_rows())
        if is_first:
            run_cli("remove", "--dataset", "set")
        killer.kill("import", sources[new_version], "--name", "set")
        states = [dataset.state for dataset in list_datasets(workspace)]
        if states == ["ready"]:
            actual_version = contents.index(export_rows())
            assert actual_version == new_version or not is_first
            killer.seen["whole" if actual_version == new_version else "the earlier one stands"] += 1
        else:
            assert is_first
            assert "interrupted" in run_cli("list", "--dataset", "set").error_line
            killer.seen["interrupted"] += 1
        assert run_cli("import", sources[new_version], "--name", "set").status == 0
        assert export_rows() == contents[new_version]
        assert run_cli("list", "--json").json[5]["verdict"] == "veto"
        assert {path.name for path in workspace.screenshots.list_files()} == list_used_screenshots(workspace)
        assert workspace.fetch_rows("SELECT count(*) FROM pair") == [(ROW_COUNT,)]
    assert run_cli("doctor", "--no-mend").status == 0
    print(killer.seen)


def test_killed_export_is_atomic_and_reported(workspace, import_dataset, run_cli, tmp_path):
    rows = make_dataset_version(0)
    import_dataset(rows)
    parent_directory = tmp_path / "outs"
    killer = RandomKiller(workspace, "export", parent_directory / "earlier", "--all")
    for iteration in range(KILL_COUNT):
        output_directory = parent_directory / ("earlier" if iteration % 2 else f"new-{iteration}")
        killer.kill("export", output_directory, "--all")
        latest = list_exports(workspace)[0]
        assert latest.state == "done" or "interrupted" in latest.error
        delete_all_orphaned_data(workspace)
        assert output_directory.exists() or (latest.state != "done" and output_directory.name != "earlier")
        if output_directory.exists():
            assert data.read_export(output_directory) == data.make_table(rows).to_pylist()
            assert {"README.md", "pairs.json", "left_out.json"} <= {path.name for path in output_directory.iterdir()}
        assert not list(parent_directory.glob(".*"))
        killer.seen[latest.state] += 1
    print(killer.seen)


def test_acknowledged_decisions_survive_server_kill(workspace, import_dataset, run_cli):
    import_dataset(data.make_pairs(5))
    run_cli("scan")
    workspace.close()  # so that the next start must recover the killed server's WAL
    rng, numbers, sent, acknowledged = random.Random(0), count(), {}, set()

    def send_decision(client, decision):
        client.post("/api/datasets/set/decisions", json=decision).raise_for_status()
        acknowledged.add(decision["request_id"])

    def send_decisions(client):
        with suppress(httpx2.TransportError):
            for number in numbers:
                sent[str(number)] = decision = {"row": number % 5, "action": "veto", "request_id": str(number)}
                send_decision(client, decision)

    for _ in range(KILL_COUNT):
        with ThreadPoolExecutor() as executor, fork_server(workspace.root) as (server, client):
            for request_id in sent.keys() - acknowledged:  # as a page retries after a reconnection
                send_decision(client, sent[request_id])
            target_count = len(acknowledged) + rng.randrange(1, 30)
            curators = [executor.submit(send_decisions, client) for _ in range(4)]
            while len(acknowledged) < target_count and not any(future.done() for future in curators):
                time.sleep(0.002)
            server.kill()
        for curator in curators:
            curator.result()
        stored = workspace.fetch_rows(
            "SELECT request_id, row FROM decision LEFT JOIN decision_subject ON id = decision_id"
        )
        assert acknowledged <= dict(stored).keys()
        assert len(stored) == len(dict(stored))
        assert all(row == sent[request_id]["row"] for request_id, row in stored)
        workspace.close()
    assert run_cli("doctor", "--no-mend").status == 0
    print(f"{len(acknowledged)} acknowledged")
