"""The server's imports, pairings and exports run in subprocesses."""

import errno
import os
import pickle
from functools import partial

import datasets
import pytest

from pairsift.errors import ConflictError, UserError
from pairsift.services.exports.request import ExportRequest
from pairsift.services.exports.service import ExportJob
from pairsift.services.imports.service import ImportOptions, import_source
from pairsift.services.imports.sources import open_local_source
from pairsift.store.exports import list_exports
from pairsift.utils.error_messages import DISK_FULL_MESSAGE
from pairsift.utils.processes import run_in_subprocess
from pairsift.utils.progress import ignore_progress
from support import data, tasks


def test_subprocess_returns_progress_and_result():
    updates = []
    assert run_in_subprocess(tasks.count_with_progress, lambda *progress: updates.append(progress)) not in (
        None,
        os.getpid(),
    )
    assert updates == [("Counting", done, 3) for done in range(3)]


def test_progress_callback_error_cancels_task_and_propagates(tmp_path):
    def cancel_task(*_):
        raise ConflictError("Enough.")

    with pytest.raises(ConflictError, match="Enough"):
        run_in_subprocess(partial(tasks.record_cancellation, tmp_path / "note"), cancel_task)
    assert (tmp_path / "note").read_text() == "Enough."


def test_subprocess_distinguishes_user_errors_from_bugs():
    with pytest.raises(UserError, match=DISK_FULL_MESSAGE):
        run_in_subprocess(partial(tasks.raise_error, OSError(errno.ENOSPC, "No space")), ignore_progress)
    with pytest.raises(RuntimeError, match="KeyError: 'row'"):
        run_in_subprocess(partial(tasks.raise_error, KeyError("row")), ignore_progress)


def test_killed_export_process_is_reported_and_leaves_no_files(workspace, import_dataset, tmp_path):
    job = ExportJob(workspace, import_dataset(data.make_pairs(3)), ExportRequest(), tmp_path / "outs/out")
    with pytest.raises(UserError, match="killed"):
        job.run(task_runner=lambda _, on_progress: run_in_subprocess(tasks.kill_process, on_progress))
    assert [(export.state, "killed" in export.error) for export in list_exports(workspace)] == [("failed", True)]
    assert not list(tmp_path.glob("outs/*"))


def test_saved_dataset_source_is_pickled_by_path(workspace, tmp_path):
    datasets.Dataset.from_parquet(
        str(data.write_pairs(tmp_path / "rows.parquet", data.make_pairs(50))), cache_dir=tmp_path / "cache"
    ).save_to_disk(tmp_path / "saved")
    source = open_local_source(tmp_path / "saved")
    assert len(pickle.dumps(source)) < 5000
    (imported,) = run_in_subprocess(partial(import_source, workspace, source, ImportOptions()), ignore_progress)
    assert imported.dataset.rows == 50
