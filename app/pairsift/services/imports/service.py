"""Importing a source into a workspace."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pairsift.core.name_validation import find_unused_name, validate_name
from pairsift.core.pairing.compatibility import find_marker_token_ids
from pairsift.core.rollouts.transcripts import Rollout
from pairsift.core.trajectories.coordinates import CoordinateSystem, infer_coordinates
from pairsift.core.trajectories.template_markers import CHATML
from pairsift.errors import UserError
from pairsift.formats.arrow.pairs import SourcePair
from pairsift.formats.arrow.pool import PoolRow
from pairsift.formats.arrow.steps import get_step_fields
from pairsift.formats.arrow.unrendered import build_unrendered_rows
from pairsift.formats.images import ImageReader
from pairsift.formats.importers.base import SkippedRow
from pairsift.formats.sources.split import Split
from pairsift.formats.tokenization.model_paths import require_existing_model
from pairsift.services.imports.dataset_writer import ImportResult, Records, write_dataset
from pairsift.services.imports.records import build_pair_record, build_unpaired_record
from pairsift.services.imports.rollout_config import RolloutOptions, load_renderer, resolve_rollout_options
from pairsift.services.imports.sources import Source
from pairsift.store import datasets
from pairsift.store.cleanup import delete_orphaned_data
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback, ignore_progress
lazy from pairsift.formats.tokenization.rollout_renderer import RolloutRenderer

# The token ids of the template markers are inferred from this many trajectories.
SAMPLED_TRAJECTORY_COUNT = 8
COORDINATES_NOTE_KEY = "coordinates"


@dataclass(frozen=True)
class ImportOptions:
    name: str | None = None
    coordinates: CoordinateSystem | None = None
    tokenizer: str | None = None
    # Skip a split whose `source_fingerprint` is unchanged, without reading it.
    skip_unchanged: bool = False
    rollouts: RolloutOptions = field(default_factory=RolloutOptions)


def import_source(
    workspace: Workspace, source: Source, options: ImportOptions, on_progress: ProgressCallback = ignore_progress
) -> list[ImportResult]:
    try:
        validate_import_options(workspace, options)
        return [_import_split(workspace, source, split, options, on_progress) for split in source.splits]
    finally:
        if archive := source.splits[0].archive:
            archive.close()
        # If this fails, the next call deletes the data.
        with suppress(Exception):
            delete_orphaned_data(workspace)


def validate_import_options(workspace: Workspace, options: ImportOptions) -> None:
    """Raise `UserError` for options that are invalid with any source."""
    if options.name is not None:
        validate_name(options.name)
    if options.tokenizer:
        require_existing_model(options.tokenizer, "tokenizer")
    if options.rollouts.has_system_prompt:
        resolve_rollout_options(workspace, options.rollouts)


def resolve_dataset_name(workspace: Workspace, source: Source, split: Split, name: str | None = None) -> str:
    """An explicit `name` may replace any dataset; the default never replaces a ready one from another source."""
    if name is not None:
        return _add_split_suffix(name, split)
    existing_datasets = datasets.list_datasets(workspace)
    for dataset in existing_datasets:
        if dataset.source == _get_split_address(source, split):
            return str(dataset.name)
    used_names = {dataset.name for dataset in existing_datasets if dataset.state != "failed"}
    return find_unused_name(_add_split_suffix(source.name, split), used_names)


def find_replaced_datasets(workspace: Workspace, source: Source, name: str) -> list[Dataset]:
    """Return the datasets from other sources that importing `source` as `name` would replace."""
    addresses = {_add_split_suffix(name, split): _get_split_address(source, split) for split in source.splits}
    return [
        dataset
        for dataset in datasets.list_datasets(workspace)
        if dataset.state == "ready" and addresses.get(str(dataset.name), dataset.source) != dataset.source
    ]


def find_replaceable_datasets(workspace: Workspace, address: str, name: str) -> list[Dataset]:
    """Like `find_replaced_datasets`, for a Hub source at `address` whose splits are unknown until it is downloaded."""
    return [
        dataset
        for dataset in datasets.list_datasets(workspace)
        if dataset.state == "ready"
        and f"{dataset.name}-".startswith(f"{name}-")
        and dataset.source.partition("#")[0] != address
    ]


def _import_split(
    workspace: Workspace, source: Source, split: Split, options: ImportOptions, on_progress: ProgressCallback
) -> ImportResult:
    name = resolve_dataset_name(workspace, source, split, options.name)
    ready_datasets = {other.name: other for other in datasets.list_datasets(workspace) if other.state == "ready"}
    previous, source_fingerprint = ready_datasets.get(name), split.source_fingerprint
    if options.skip_unchanged and previous and previous.stamp == source_fingerprint:
        return ImportResult(previous, changed=False)
    # Explicit coordinates also apply to later versions of the dataset.
    coordinates = options.coordinates or (previous.notes.get(COORDINATES_NOTE_KEY) if previous else None)
    notes = {COORDINATES_NOTE_KEY: coordinates, "commit": source.commit, "features": split.features}
    dataset = Dataset(
        source=_get_split_address(source, split),
        source_name=_add_split_suffix(source.hub_id or source.name, split),
        stamp=source_fingerprint,
        # `Dataset.has_pairs` is derived from this column.
        layout="pairs" if split.importer.has_pairs else split.importer.name,
        source_rows=split.row_count,
        markers=asdict(CHATML),
        card=asdict(split.card),
        tokenizer=_resolve_tokenizer(options.tokenizer, None if source.is_upload or split.archive else split.directory),
        notes={key: value for key, value in notes.items() if value},
    )
    renderer = None
    if split.importer.accepts_coordinates:
        # The importer converts these units to the grid.
        split = replace(split, options=replace(split.options, coordinates=coordinates))
        options = replace(options, coordinates=None)
    if split.importer.needs_rendering:
        renderer, coordinates = _load_optional_renderer(workspace, dataset, options), CoordinateSystem.grid
        dataset.has_tokens = renderer is not None
    records = _build_records(workspace, dataset, split, renderer, coordinates)
    # The same data under its default name, from a directory that was moved or copied.
    duplicate = ready_datasets.get(_add_split_suffix(source.name, split)) if options.name is None else None
    try:
        return write_dataset(workspace, dataset, name, records, on_progress, duplicate)
    except BaseException:
        # An upload's files are deleted, so its import cannot be repeated.
        if source.is_upload and dataset.id:
            with suppress(Exception):
                datasets.mark_dataset_removed(workspace, dataset)
        raise


def _load_optional_renderer(workspace: Workspace, dataset: Dataset, options: ImportOptions) -> RolloutRenderer | None:
    """Return None, to store the runs without tokens, unless `options` names a system prompt."""
    if options.coordinates == CoordinateSystem.pixels:
        raise UserError(
            f"--coordinates does not apply to the layout {dataset.layout}, whose runs declare their own. "
            'In runs.jsonl, add "coordinates": "pixels" to each run.'
        )
    if options.rollouts.has_system_prompt:
        return load_renderer(workspace, dataset, options.rollouts)
    if options.rollouts != RolloutOptions():
        raise UserError("--window needs --system-prompt or --like. Give them together, to the import or the export.")
    return None


def _build_records(
    workspace: Workspace, dataset: Dataset, split: Split, renderer: RolloutRenderer | None, coordinates: str | None
) -> Records:
    skipped_rows: list[SkippedRow] = []
    row_count = 0
    with closing(split.read_row_batches(ImageReader(workspace.screenshots.save_file))) as batches:
        for batch in batches:
            rendered_batch = renderer.render_rollouts(batch) if renderer else _convert_rollouts(batch)
            skipped_rows += [row for row in rendered_batch if isinstance(row, SkippedRow)]
            rows = [row for row in rendered_batch if not isinstance(row, SkippedRow)]
            if rows and not row_count:
                coordinate_system = _save_inferred_settings(workspace, dataset, rows, coordinates)
            for row in rows:
                if isinstance(row, PoolRow):
                    yield build_unpaired_record(row, coordinate_system)
                else:
                    # Matched by index for now; `write_dataset` realigns the entries once all rows are stored.
                    manifest_entry = split.manifest[row_count] if split.manifest else None
                    yield build_pair_record(row.pair, row.content, coordinate_system, manifest_entry)
                row_count += 1
    if not row_count:
        cause = f" The first, {skipped_rows[0].origin}: {skipped_rows[0].reason}." if skipped_rows else ""
        raise UserError(f"No run can be imported ({len(skipped_rows):,} tried).{cause}")
    if split.files:
        dataset.notes = dataset.notes | {
            "skipped": [{"file": row.origin, "reason": row.reason} for row in skipped_rows]
        }
        datasets.update_dataset(workspace, dataset, notes=dataset.notes, source_rows=row_count)


def _convert_rollouts(rows: Sequence[Any]) -> list[Any]:
    pool_rows = build_unrendered_rows([row for row in rows if isinstance(row, Rollout)])
    return [next(pool_rows) if isinstance(row, Rollout) else row for row in rows]


def _save_inferred_settings(
    workspace: Workspace, dataset: Dataset, first_rows: Sequence[SourcePair | PoolRow], coordinates: str | None
) -> CoordinateSystem:
    """Infer the dataset's template markers, their token ids and, unless given, its `coordinates`."""
    sides = [side for row in first_rows for side in row.sides]
    markers = sides[0][0].markers
    responses = (
        (step.response, tokens.as_py() or ())
        for trajectory, content in sides[:SAMPLED_TRAJECTORY_COUNT]
        for step, tokens in zip(trajectory.steps, get_step_fields(content.steps)["response_tokens"], strict=True)
        if not step.missing_fields
    )
    models = (trajectory.metadata.model for trajectory, _ in sides)
    coordinate_system = CoordinateSystem(coordinates or infer_coordinates(dataset.card["tokenized_for"], models))
    dataset.coordinates, dataset.markers = coordinate_system.value, asdict(markers)
    dataset.notes = dataset.notes | {"tokens": find_marker_token_ids(responses, markers)}
    datasets.update_dataset(
        workspace, dataset, coordinates=dataset.coordinates, markers=dataset.markers, notes=dataset.notes
    )
    return coordinate_system


def _resolve_tokenizer(tokenizer: str | None, source_directory: Path | None) -> str:
    """A directory is stored as an absolute path, since later commands have other working directories."""
    directory = Path(tokenizer).expanduser() if tokenizer else source_directory and source_directory / "tokenizer"
    return str(directory.resolve()) if directory and directory.is_dir() else tokenizer or ""


def _get_split_address(source: Source, split: Split) -> str:
    return f"{source.address}#{split.name}" if split.name else source.address


def _add_split_suffix(name: str, split: Split) -> str:
    return f"{name}-{split.name}" if split.name else name
