import pytest

from pairsift.jobs import cache_warmup, idle_worker
from pairsift.services import step_filter
from pairsift.store.datasets import find_dataset
from pairsift.utils.processes import run_in_process


@pytest.fixture
def poll_dataset(workspace, monkeypatch):
    """Run the idle worker on the dataset once, and return the names of the tasks that it started."""
    monkeypatch.setattr(cache_warmup, "MIN_STEP_CACHE_ROW_COUNT", 1)
    monkeypatch.setattr(workspace, "allows_subprocesses", False)
    worker, task_names = idle_worker.IdleWorker(workspace, lambda: False), []

    def run_task(task, on_progress):
        task_names.append(task.func.__name__)
        return run_in_process(task, on_progress)

    def poll_dataset():
        task_names.clear()
        worker._process_dataset(find_dataset(workspace, "set"))
        return list(task_names)

    monkeypatch.setattr(idle_worker, "run_in_subprocess", run_task)
    return poll_dataset


def test_step_list_reads_no_run_after_background_warmup(
    import_dataset, demo_directory, poll_dataset, run_cli, monkeypatch
):
    import_dataset(demo_directory)
    assert [poll_dataset() for _ in range(3)] == [["scan_screenshots"], ["warm_step_cache"], []]

    with monkeypatch.context() as patch:
        patch.delattr(step_filter, "load_parsed_trajectories")
        cached_steps = run_cli("steps", "--where", "is:no_effect", "--json").json
    monkeypatch.setattr(step_filter, "read_disk_cache", lambda _: step_filter.pl.DataFrame())
    assert cached_steps
    assert cached_steps == run_cli("steps", "--where", "is:no_effect", "--json").json


def test_unwritable_step_cache_is_computed_once(import_dataset, demo_directory, poll_dataset, monkeypatch):
    monkeypatch.setattr(step_filter, "write_disk_cache", lambda *_: None)
    import_dataset(demo_directory)
    assert [poll_dataset() for _ in range(3)] == [["scan_screenshots"], ["warm_step_cache"], []]
