import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow.parquet as pq
import pytest

from pairsift.errors import UserError
from pairsift.formats.parquet import parallel_writer, row_groups, shard_writer
from pairsift.services.exports.exporters import base
from pairsift.services.exports.request import ExportRequest
from pairsift.services.exports.service import ExportJob
from pairsift.utils import progress
from support import data

ROW_COUNT = 24


@pytest.fixture
def large_rows(monkeypatch):
    """Rows that are mostly screenshot bytes, like real pairs. Each is one row group, and 4 fill a shard."""
    monkeypatch.setattr(row_groups, "MAX_GROUP_ROW_COUNT", 1)
    monkeypatch.setattr(parallel_writer, "TARGET_SHARD_BYTES", 1_100_000)
    monkeypatch.setattr(progress, "PROGRESS_INTERVAL_S", 0)
    rows = data.make_pairs(ROW_COUNT)
    for index, row in enumerate(rows):
        row["processed_images"].append(random.Random(index).randbytes(300_000))
    return rows


@pytest.fixture
def written_groups(monkeypatch):
    """The row groups written so far. Each write has a random delay."""
    groups, write, rng = [], shard_writer.ShardWriter.write_group, random.Random(0)

    def write_slowly(self, group):
        time.sleep(rng.uniform(0, 0.02))
        write(self, group)
        groups.append(group)

    monkeypatch.setattr(shard_writer.ShardWriter, "write_group", write_slowly)
    return groups


@pytest.fixture
def write_semaphore(monkeypatch, written_groups):
    """Each release allows one group to be written, so that a test does not depend on thread scheduling."""
    semaphore, write = threading.Semaphore(0), shard_writer.ShardWriter.write_group

    def write_after_acquire(self, group):
        assert semaphore.acquire(timeout=60)
        write(self, group)

    class ReleasingExecutor(ThreadPoolExecutor):
        def shutdown(self, wait=True, **options):
            if wait:
                semaphore.release(ROW_COUNT)
            super().shutdown(wait, **options)

    monkeypatch.setattr(shard_writer.ShardWriter, "write_group", write_after_acquire)
    monkeypatch.setattr(parallel_writer, "ThreadPoolExecutor", ReleasingExecutor)
    return semaphore


def test_parallel_and_sequential_writes_give_identical_shards(
    import_dataset, run_cli, tmp_path, monkeypatch, large_rows, written_groups
):
    import_dataset(large_rows)
    run_cli("export", tmp_path / "parallel", "--all")
    monkeypatch.setattr(parallel_writer, "MAX_PENDING_RECORD_COUNT", 0)
    run_cli("export", tmp_path / "sequential", "--all")
    parallel_paths, sequential_paths = (
        sorted((tmp_path / name / "data").iterdir()) for name in ("parallel", "sequential")
    )
    assert [pq.read_metadata(path).num_rows for path in parallel_paths] == [4] * 6
    assert [path.read_bytes() for path in parallel_paths] == [path.read_bytes() for path in sequential_paths]
    assert data.read_export(tmp_path / "parallel") == large_rows


def test_shard_size_counts_compressed_text(import_dataset, run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(row_groups, "MAX_GROUP_ROW_COUNT", 1)
    monkeypatch.setattr(parallel_writer, "TARGET_SHARD_BYTES", 150_000)
    rows = data.make_pairs(ROW_COUNT)
    for row in rows:
        row["steps"][0]["prompt"] += "again " * 20_000
    import_dataset(rows)
    run_cli("export", tmp_path / "out", "--all")
    assert len(list((tmp_path / "out" / "data").iterdir())) == 1


def test_progress_counts_written_rows_not_read_rows(
    import_dataset, workspace, tmp_path, large_rows, written_groups, write_semaphore
):
    samples = []

    def release_next_write(stage, done, total):
        on_disk = len(written_groups)
        if not samples or on_disk > samples[-1][1]:
            write_semaphore.release()
        samples.append((done, on_disk))

    ExportJob(workspace, import_dataset(large_rows), ExportRequest(all=True), tmp_path / "out").run(release_next_write)
    # The last row read is buffered until the next one shows whether its group is full.
    assert all(done <= on_disk + 2 for done, on_disk in samples)
    assert (
        samples == sorted(samples)
        and samples[-1] == (ROW_COUNT, ROW_COUNT)
        and any(5 < done < ROW_COUNT - 5 for done, _ in samples)
    )


@pytest.mark.parametrize("limit", ["MAX_PENDING_RECORD_COUNT", "MAX_PENDING_BYTES"])
def test_slow_writes_apply_backpressure(
    import_dataset, run_cli, tmp_path, monkeypatch, large_rows, written_groups, limit
):
    monkeypatch.setattr(parallel_writer, limit, 1)
    pending_counts, write = [], parallel_writer._WriterPool.submit_group

    def submit_and_count(self, group):
        write(self, group)
        pending_counts.append(len(pending_counts) + 1 - len(written_groups))

    monkeypatch.setattr(parallel_writer._WriterPool, "submit_group", submit_and_count)
    import_dataset(large_rows)
    run_cli("export", tmp_path / "out", "--all")
    assert len(pending_counts) == ROW_COUNT and max(pending_counts) <= 1


def test_cancellation_drops_pending_groups_and_joins_threads(
    import_dataset, workspace, tmp_path, large_rows, written_groups, write_semaphore
):
    write_semaphore.release()

    def raise_after_first_write(stage, done, total):
        if written_groups:
            raise UserError("stopped")

    job = ExportJob(workspace, import_dataset(large_rows), ExportRequest(all=True), tmp_path / "outs" / "out")
    initial_threads = set(threading.enumerate())
    with pytest.raises(UserError, match="stopped"):
        job.run(raise_after_first_write)
    assert (
        len(written_groups) <= 1 + parallel_writer.WRITER_THREAD_COUNT and set(threading.enumerate()) <= initial_threads
    )
    assert not list((tmp_path / "outs").iterdir())


@pytest.mark.parametrize("row", [0, 5, ROW_COUNT - 1])
def test_corrupt_screenshot_in_any_shard_fails_export(import_dataset, run_cli, workspace, tmp_path, large_rows, row):
    import_dataset(large_rows)
    image_bytes = large_rows[row]["processed_images"][-1]
    next(path for path in workspace.screenshots.list_files() if path.read_bytes() == image_bytes).write_bytes(
        image_bytes[::-1]
    )
    assert "is damaged in the workspace" in run_cli("export", tmp_path / "outs" / "out", "--all").error_line
    assert not list((tmp_path / "outs").iterdir())


def test_missing_screenshot_error_is_reraised_by_later_writes(
    import_dataset, run_cli, workspace, tmp_path, monkeypatch
):
    monkeypatch.setattr(row_groups, "MAX_GROUP_ROW_COUNT", 1)
    monkeypatch.setattr(row_groups, "SMALL_IMAGE_BYTES", 0)
    import_dataset(data.make_pairs(3))
    groups = []
    monkeypatch.setattr(
        base, "write_shards", lambda built_groups, directory, split, config, _: groups.extend([config, *built_groups])
    )
    run_cli("export", tmp_path / "out", "--all")
    config, first, second, _ = groups
    missing_path = workspace.screenshots.get_path(first.keys[0])
    missing_path.rename(tmp_path / "moved")
    with closing(shard_writer.ShardWriter(tmp_path / "shard", config)) as writer_under_test:
        with pytest.raises(UserError, match=f"{missing_path.name} is missing from the workspace") as failure:
            writer_under_test.write_group(first)
        (tmp_path / "moved").rename(missing_path)
        with pytest.raises(UserError) as second_failure:
            writer_under_test.write_group(second)
    assert second_failure.value is failure.value
