"""Writing the records of an import or a pairing to a new dataset, which ends in state "ready" or "failed"."""

import json
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

import xxhash

from pairsift.services.datasets import require_repairs_preserved
from pairsift.services.scores.aggregation import aggregate_inherited_scores
from pairsift.store import datasets
from pairsift.store.cleanup import list_used_screenshots
from pairsift.store.manifests import realign_manifest
from pairsift.store.models.datasets import Dataset
from pairsift.store.pairs import NewPair, append_pairs
from pairsift.store.source_fields import update_source_fields
from pairsift.store.trajectories import NewUnpairedRow, append_unpaired_rows
from pairsift.store.workspace import Workspace
from pairsift.utils.error_messages import format_error
from pairsift.utils.progress import ProgressCallback
lazy from pairsift.store.evidence import update_evidence
lazy from pairsift.store.pair_table import fill_disk_cache

# Pages show committed rows while the rest loads. Each commit blocks decision writes.
COMMIT_INTERVAL_SECONDS = 0.5

Records = Generator[NewPair | NewUnpairedRow]


@dataclass(frozen=True)
class ImportResult:
    dataset: Dataset
    changed: bool
    malformed_count: int = 0


def write_dataset(
    workspace: Workspace,
    dataset: Dataset,
    name: str,
    records: Records,
    on_progress: ProgressCallback,
    duplicate: Dataset | None = None,
) -> ImportResult:
    """Register `dataset`, then consume `records`. If the content equals that of `duplicate`, return it instead."""
    stage = f"{dataset.activity} {name}"
    with datasets.register_import(workspace, dataset, name), closing(records):
        try:
            digest = xxhash.xxh3_128(json.dumps(dataset.card).encode())
            row_count = malformed_count = 0
            on_progress(stage, 0, dataset.source_rows)
            for rows in _batch_by_interval(records):
                if pairs := [row for row in rows if isinstance(row, NewPair)]:
                    append_pairs(workspace, dataset, pairs)
                if unpaired_records := [row for row in rows if isinstance(row, NewUnpairedRow)]:
                    append_unpaired_rows(workspace, dataset, unpaired_records)
                for row in rows:
                    digest.update(_fingerprint_record(row))
                    malformed_count += row.record["malformed"]
                row_count += len(rows)
                on_progress(stage, row_count, max(row_count, dataset.source_rows))
            digest.update(dataset.coordinates.encode())
            if dataset.has_pairs and not dataset.from_pairing:
                with workspace.open_write_session(durable=False) as session:
                    realign_manifest(session.connection(), dataset.id)
            update_source_fields(workspace, dataset)
            update_evidence(workspace, dataset)
            # Includes files that an interrupted import wrote. The commit in `finish_import` flushes the rows.
            if not dataset.from_pairing:  # whose sources are ready, so their files are flushed
                workspace.screenshots.flush_files(list_used_screenshots(workspace, dataset))
            require_repairs_preserved(workspace, dataset)
            active_dataset, is_new = datasets.finish_import(workspace, dataset, digest.hexdigest(), duplicate)
        except BaseException as error:
            # On a full disk this also fails, and the dataset is later detected as interrupted.
            with suppress(Exception):
                datasets.update_dataset(workspace, dataset, state="failed", error=format_error(error))
            raise
    if is_new:
        aggregate_inherited_scores(workspace, active_dataset)
        fill_disk_cache(workspace, active_dataset)
    elif dataset.from_pairing:
        # The same pairs can come from sources with other extra columns and other runs.
        update_source_fields(workspace, active_dataset)
        update_evidence(workspace, active_dataset)
    return ImportResult(active_dataset, is_new, malformed_count)


def _fingerprint_record(row: NewPair | NewUnpairedRow) -> bytes:
    if isinstance(row, NewUnpairedRow):
        return bytes(row.record["cells"] + repr((row.trajectory.record["content_hash"], row.record["origin"])).encode())
    sides = row.chosen.record["content_hash"], row.rejected.record["content_hash"]
    return bytes(row.content["cells"] + repr((sides, row.content["manifest_entry"])).encode())


def _batch_by_interval(records: Records) -> Iterator[list[NewPair | NewUnpairedRow]]:
    pending, deadline = [], 0.0
    for record in records:
        pending.append(record)
        if time.monotonic() >= deadline:
            yield pending
            pending, deadline = [], time.monotonic() + COMMIT_INTERVAL_SECONDS
    if pending:
        yield pending
