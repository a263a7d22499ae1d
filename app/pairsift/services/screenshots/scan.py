"""The screenshot scan: decode each screenshot once, and store its thumbnail and fingerprint, and pairs' findings."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from typing import NamedTuple

from pairsift.core.screenshots.analysis import Fingerprints, analyze_screenshots, compute_pair_findings
from pairsift.core.trajectories.models import Screenshot, Trajectory
from pairsift.services.screenshots.decoder_pool import DecodedScreenshot, DecoderPool, count_usable_cores
from pairsift.store import screenshot_analysis
from pairsift.store.datasets import find_dataset_by_id, require_ready_dataset
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback, ignore_progress, prefetch_items, throttle_progress
lazy from pairsift.core.filters.compiler import filter_needs_screenshots
lazy from pairsift.store.pairs import load_pairs

SCAN_STAGE = "Reading screenshots"
# A job takes about 40 ms: long enough to amortize its dispatch, and short enough for the scan to pause promptly.
JOB_PIXEL_COUNT = 8_000_000
MAX_JOB_SCREENSHOT_COUNT = 64
# The number of rows in a batch adapts so that a batch takes about this long.
BATCH_SECONDS = 2.0
MAX_BATCH_ROW_COUNT = 256
WORKER_COUNT = min(count_usable_cores(), 16)
# Enough pending jobs to keep the workers busy while the next batch's trajectories load.
JOBS_PER_WORKER = 3


class _ScanBatch(NamedTuple):
    first_row: int
    id_pairs: list[tuple[int, int]]  # the chosen and the rejected trajectory's ids
    trajectories: dict[int, Trajectory]
    futures: list[Future[list[DecodedScreenshot]]]


def is_scanned(dataset: Dataset) -> bool:
    return dataset.state == "ready" and dataset.scanned >= dataset.rows


def ensure_scanned_for_filter(
    workspace: Workspace, dataset: Dataset, filter_text: str, on_progress: ProgressCallback = ignore_progress
) -> Dataset:
    """Call `ensure_scanned` only if `filter_text` depends on the scan's findings."""
    return ensure_scanned(workspace, dataset, on_progress) if filter_needs_screenshots(filter_text) else dataset


def ensure_scanned(workspace: Workspace, dataset: Dataset, on_progress: ProgressCallback = ignore_progress) -> Dataset:
    """Complete the scan if necessary, and return the updated dataset."""
    if is_scanned(require_ready_dataset(dataset)):
        return dataset
    scan_screenshots(workspace, dataset, on_progress)
    return find_dataset_by_id(workspace, dataset.id) or dataset


def scan_screenshots(
    workspace: Workspace, dataset: Dataset, on_progress: ProgressCallback = ignore_progress, decoder_niceness: int = 0
) -> None:
    """Scan from row `dataset.scanned`. Decoding pauses while `on_progress` blocks."""
    uses_threads = not workspace.allows_subprocesses
    with closing(DecoderPool(WORKER_COUNT, decoder_niceness, uses_threads)) as decoder_pool:
        batches = _submit_batches(workspace, dataset, decoder_pool, throttle_progress(on_progress))
        with closing(prefetch_items(batches, 1)) as submitted_batches:
            for batch in submitted_batches:
                _save_batch(workspace, dataset, batch)
    on_progress(SCAN_STAGE, dataset.rows, dataset.rows)


def ensure_fingerprints(workspace: Workspace, trajectories: Iterable[Trajectory]) -> Fingerprints:
    """Return the fingerprints of the screenshots of `trajectories`. Those that no scan has read are decoded now."""
    screenshots = _collect_screenshots(trajectories)
    fingerprints = screenshot_analysis.load_fingerprints(workspace, screenshots)
    jobs = _split_into_jobs(screenshot for key, screenshot in screenshots.items() if key not in fingerprints)
    with closing(DecoderPool(WORKER_COUNT, uses_threads=True)) as decoder_pool:
        futures = [decoder_pool.decode_files(list(map(workspace.screenshots.get_path, job))) for job in jobs]
        for future in futures:
            screenshot_analysis.save_derived_screenshots(workspace, future.result())
            fingerprints |= {key: fingerprint for key, _, fingerprint in future.result()}
    return fingerprints


def _save_batch(workspace: Workspace, dataset: Dataset, batch: _ScanBatch) -> None:
    decoded_screenshots = [screenshot for future in batch.futures for screenshot in future.result()]
    screenshot_analysis.save_derived_screenshots(workspace, decoded_screenshots, dataset)
    fingerprints = screenshot_analysis.load_fingerprints(workspace, _collect_screenshots(batch.trajectories.values()))
    analyses = {id: analyze_screenshots(trajectory, fingerprints) for id, trajectory in batch.trajectories.items()}
    findings = [compute_pair_findings(analyses[chosen], analyses[rejected]) for chosen, rejected in batch.id_pairs]
    screenshot_analysis.save_scan_results(workspace, dataset, batch.first_row, findings)


def _submit_batches(
    workspace: Workspace, dataset: Dataset, decoder_pool: DecoderPool, on_progress: ProgressCallback
) -> Iterator[_ScanBatch]:
    """Yield each batch while its last jobs still run, so that the workers do not idle between batches."""
    first_row, batch_size = dataset.scanned, 1
    pending_futures: deque[Future[list[DecodedScreenshot]]] = deque()
    previous_screenshots: dict[str, Screenshot] = {}
    while first_row < dataset.rows:
        start_time = time.monotonic()
        on_progress(SCAN_STAGE, first_row, dataset.rows)
        pairs = load_pairs(workspace, dataset, range(first_row, min(first_row + batch_size, dataset.rows)))
        stored = {side.record.id: side for pair in pairs for side in (pair.chosen, pair.rejected)}
        trajectories = {id: side.parse_trajectory(dataset) for id, side in stored.items()}
        screenshots, futures = _collect_screenshots(trajectories.values()), []
        stored_fingerprints = screenshot_analysis.load_fingerprints(workspace, screenshots)
        # The previous batch's fingerprints may not be stored yet, but will be before this batch is analyzed.
        for job in _split_into_jobs(
            screenshot
            for key, screenshot in screenshots.items()
            if not stored_fingerprints.get(key) and key not in previous_screenshots
        ):
            on_progress(SCAN_STAGE, first_row, dataset.rows)
            futures.append(decoder_pool.decode_files([workspace.screenshots.get_path(key) for key in job]))
            pending_futures.append(futures[-1])
            if len(pending_futures) > JOBS_PER_WORKER * WORKER_COUNT:
                pending_futures.popleft().result()
        id_pairs = [(pair.record.chosen_id, pair.record.rejected_id) for pair in pairs]
        yield _ScanBatch(first_row, id_pairs, trajectories, futures)
        first_row, previous_screenshots = first_row + len(pairs), screenshots
        is_fast = time.monotonic() - start_time < BATCH_SECONDS
        batch_size = min(batch_size * 2, MAX_BATCH_ROW_COUNT) if is_fast else max(batch_size // 2, 1)


def _collect_screenshots(trajectories: Iterable[Trajectory]) -> dict[str, Screenshot]:
    return {
        screenshot.key: screenshot
        for trajectory in trajectories
        for screenshot in (*trajectory.step_screenshots, trajectory.final_screenshot)
        if screenshot
    }


def _split_into_jobs(screenshots: Iterable[Screenshot]) -> Iterator[list[str]]:
    job, pixel_count = [], 0
    for screenshot in screenshots:
        job.append(screenshot.key)
        pixel_count += screenshot.width * screenshot.height
        if pixel_count >= JOB_PIXEL_COUNT or len(job) >= MAX_JOB_SCREENSHOT_COUNT:
            yield job
            job, pixel_count = [], 0
    if job:
        yield job
