"""Comparing two datasets, exports or sources."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from pairsift.core.dataset_diff import COLUMN_PREFIX, DatasetDiff, RowDigest, diff_rows
from pairsift.core.trajectories.models import compute_identity
from pairsift.errors import NotFoundError, UserError
from pairsift.formats.arrow.arrays import get_list_lengths, to_int64_array
from pairsift.formats.arrow.hashing import hash_arrays
from pairsift.formats.arrow.pairs import RowContent, SideContent, SourcePair
from pairsift.formats.arrow.schema import PAIR_SCHEMA, POOL_SCHEMA
from pairsift.formats.arrow.steps import decode_strings, deserialize_batch, get_step_fields
from pairsift.formats.images import ImageReader
from pairsift.formats.importers.base import SkippedRow
from pairsift.schemas.comparison import ComparisonResponse
from pairsift.services.exports.service import get_finished_directory
from pairsift.services.imports.records import compute_pool_row_identity, compute_side_identities
from pairsift.services.imports.sources import Source, open_local_source, open_source
from pairsift.store.datasets import list_datasets, require_ready_dataset
from pairsift.store.exports import get_export
from pairsift.store.models.datasets import Dataset
from pairsift.store.pairs import load_pairs
from pairsift.store.trajectories import load_unpaired_rows
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback, ignore_progress

EXPORT_REFERENCE = re.compile(r"export:([0-9]{1,12})")
BATCH_SIZE = 128
_STEP_PARTS = {"prompt": "prompts", "response": "responses", "image_indices": "screenshots"}
_STEP_PARTS |= dict.fromkeys(("response_tokens", "prompt_tokens"), "tokens")


@dataclass(frozen=True)
class Comparand:
    name: str
    has_pairs: bool
    row_count: int
    digests: Iterator[RowDigest]
    # Set for a dataset of the workspace, whose rows a page can link to.
    dataset: Dataset | None = None


@dataclass(frozen=True)
class Comparison:
    before: Comparand
    after: Comparand
    diff: DatasetDiff

    @property
    def noun(self) -> str:
        return "pair" if self.before.has_pairs else "run"

    def to_response(self) -> ComparisonResponse:
        return ComparisonResponse.from_diff(self.before.name, self.after.name, self.diff)


def open_comparand(workspace: Workspace, text: str, allow_sources: bool = False) -> Comparand:
    """`text` is a dataset name or `export:ID`; with `allow_sources`, also a path or a Hub id."""
    for dataset in list_datasets(workspace):
        if dataset.name == text:
            digests = _digest_dataset(workspace, require_ready_dataset(dataset))
            return Comparand(text, dataset.has_pairs, dataset.rows + dataset.runs, digests, dataset)
    if match := EXPORT_REFERENCE.fullmatch(text):
        directory = get_finished_directory(workspace, get_export(workspace, int(match[1])))
        return _open_source_comparand(text, open_local_source(directory))
    if not allow_sources:
        raise NotFoundError(f"There is no dataset {text}. Pass a dataset's name, or export:ID.")
    return _open_source_comparand(text, open_source(text))


def require_comparable(before: Comparand, after: Comparand) -> None:
    if before.has_pairs != after.has_pairs:
        paired, unpaired = (before, after) if before.has_pairs else (after, before)
        raise UserError(f"{paired.name} holds pairs and {unpaired.name} unpaired runs. Compare two of one kind.")


def compare_datasets(
    before: Comparand, after: Comparand, on_progress: ProgressCallback = ignore_progress
) -> Comparison:
    require_comparable(before, after)
    old: list[RowDigest] = []
    new: list[RowDigest] = []
    for comparand, digests in ((before, old), (after, new)):
        for digest in comparand.digests:
            digests.append(digest)
            on_progress("Comparing", len(old) + len(new), before.row_count + after.row_count)
    return Comparison(before, after, diff_rows(old, new))


def _open_source_comparand(name: str, source: Source) -> Comparand:
    kinds = {split.importer.has_pairs for split in source.splits}
    if len(kinds) != 1 or any(split.importer.needs_rendering for split in source.splits):
        raise UserError(f"{name} is not rendered as pairs or as a pool. Import it, and compare the dataset.")
    return Comparand(name, kinds.pop(), sum(split.row_count for split in source.splits), _digest_source(source))


def _digest_source(source: Source) -> Iterator[RowDigest]:
    for split in source.splits:
        source_rows = (row for row in split.read_rows(ImageReader()) if not isinstance(row, SkippedRow))
        for index, row in enumerate(source_rows):
            if isinstance(row, SourcePair):
                identity, parts = compute_identity(compute_side_identities(*row)), _hash_pair(row.content)
                yield RowDigest(split.name, index, identity, row.pair.task_id or "", parts)
            else:
                parts = _hash_unpaired_row(row.content, row.trajectory.metadata_text, row.column_values)
                yield RowDigest(split.name, index, compute_pool_row_identity(row), row.trajectory.task_id, parts)


def _digest_dataset(workspace: Workspace, dataset: Dataset) -> Iterator[RowDigest]:
    for start in range(0, dataset.rows, BATCH_SIZE):
        for pair in load_pairs(workspace, dataset, range(start, min(start + BATCH_SIZE, dataset.rows))):
            yield RowDigest("", pair.record.row, pair.record.identity, pair.record.task_id, _hash_pair(pair.content))
    for start in range(0, dataset.runs, BATCH_SIZE):
        for unpaired in load_unpaired_rows(workspace, dataset, range(start, start + BATCH_SIZE)):
            stored, record = unpaired.trajectory, unpaired.record
            columns = deserialize_batch(record.cells) if record.cells else None
            parts = _hash_unpaired_row(stored.content, stored.metadata_text, columns)
            yield RowDigest("", record.row, stored.record.identity, stored.record.task_id, parts)


def _hash_pair(content: RowContent) -> dict[str, object]:
    columns = content.column_values
    returns = [columns[name] for name in ("margin", "pos_return", "neg_return")]
    parts: dict[str, object] = {"returns": _hash_arrays(returns)}
    for side, side_content in (("chosen", content.chosen), ("rejected", content.rejected)):
        parts |= _hash_side(side_content, decode_strings(columns[f"{side}_metadata"])[0], f"{side} ")
    return parts | _hash_extra_columns(columns, PAIR_SCHEMA)


def _hash_unpaired_row(content: SideContent, metadata: str | None, columns: pa.RecordBatch | None) -> dict[str, object]:
    return _hash_side(content, metadata, "") | (_hash_extra_columns(columns, POOL_SCHEMA) if columns else {})


def _hash_side(content: SideContent, metadata: str | None, prefix: str) -> dict[str, object]:
    arrays_by_part: dict[str, list[pa.Array]] = {}
    for name, values in get_step_fields(content.steps).items():
        arrays = arrays_by_part.setdefault(_STEP_PARTS.get(name, "step fields"), [])
        if pa.types.is_list(values.type):  # a null list equals an empty list
            arrays += to_int64_array(get_list_lengths(values)), values.flatten()
        else:
            arrays.append(values)
    parts: dict[str, object] = {part: _hash_arrays(arrays) for part, arrays in arrays_by_part.items()}
    parts["screenshots"] = hash((parts["screenshots"], content.screenshots))
    parts |= {"length": len(content.steps), "metadata": hash(metadata)}
    # Part names are interned, because the parts of all rows stay in memory.
    return {sys.intern(prefix + part): value for part, value in parts.items()}


def _hash_extra_columns(columns: pa.RecordBatch, base_schema: pa.Schema) -> dict[str, object]:
    names = sorted({*columns.schema.names} - {*base_schema.names})
    return {sys.intern(COLUMN_PREFIX + name): _hash_arrays([columns[name]]) for name in names}


def _hash_arrays(arrays: Iterable[pa.Array]) -> int:
    return int(hash_arrays(arrays)[:15], 16)
