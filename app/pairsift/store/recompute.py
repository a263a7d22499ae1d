"""Recompute every stored value that is derived from a trajectory's steps, with the current rules.

This runs after each schema migration, in its transaction. To correct a derived value in existing workspaces, add a
migration, even an empty one. Source data, identities and decisions are never modified.
"""

import logging
from collections.abc import Sequence
from itertools import batched

from sqlalchemy import Connection
from sqlmodel import Session, col, select

from pairsift.core.evidence.profiles import compute_profile
from pairsift.core.screenshots.analysis import analyze_screenshots, compute_pair_findings
from pairsift.core.trajectories.alignment import find_divergence_step
from pairsift.core.trajectories.coordinates import CoordinateSystem, infer_coordinates
from pairsift.core.trajectories.features import (
    build_search_text,
    compute_features,
    get_screen_extent,
    hash_actions,
    hash_system_prompt,
)
from pairsift.core.trajectories.models import Trajectory
from pairsift.formats.importers import list_importers
from pairsift.store.evidence import compute_evidence, replace_evidence
from pairsift.store.models.datasets import (
    Dataset,
    DerivedScreenshot,
    PairRecord,
    PairScanResult,
    TrajectoryContent,
    TrajectoryRecord,
    UnpairedRecord,
)
from pairsift.store.pairs import read_trajectories
from pairsift.store.source_fields import compute_source_fields, replace_source_fields

BATCH_SIZE = 64
# Smaller datasets take too little time to need a message.
MIN_LOGGED_ROW_COUNT = 2_000

logger = logging.getLogger(__name__)


def recompute_derived_values(connection: Connection) -> None:
    with Session(connection) as session:
        datasets = session.exec(select(Dataset).where(col(Dataset.name).is_not(None)).order_by(col(Dataset.id))).all()
        _update_coordinates(session, datasets)
        for dataset in datasets:
            if (row_count := dataset.rows + dataset.runs) >= MIN_LOGGED_ROW_COUNT:
                logger.warning("Upgrading the workspace: recomputing %d rows of %s.", row_count, dataset.name)
            updated_ids: set[int] = set()
            for start in range(0, dataset.rows, BATCH_SIZE):
                _update_pairs(session, dataset, range(start, start + BATCH_SIZE), updated_ids)
            unpaired_ids = session.exec(
                select(UnpairedRecord.trajectory_id).where(UnpairedRecord.dataset_id == dataset.id)
            ).all()
            for ids in batched(unpaired_ids, BATCH_SIZE, strict=False):
                _update_trajectories(session, dataset, ids, updated_ids)
        session.flush()
        # Pairings are last, because they inherit fields from their sources.
        for dataset in sorted(datasets, key=lambda dataset: dataset.from_pairing):
            replace_source_fields(session, dataset.id, compute_source_fields(session, dataset))
            replace_evidence(session, dataset, compute_evidence(session, dataset))
        session.flush()


def _update_coordinates(session: Session, datasets: Sequence[Dataset]) -> None:
    """Infer the units again unless the user gave them. A pairing follows the datasets that it has runs from."""
    changed_identities: dict[str, str] = {}
    grid_layouts = {importer.name for importer in list_importers() if importer.needs_rendering}
    for dataset in datasets:
        if (
            dataset.layout in grid_layouts
            or "coordinates" in dataset.notes
            or dataset.coordinates != CoordinateSystem.grid
        ):
            continue
        query = select(TrajectoryRecord.identity, TrajectoryRecord.model)
        models = dict(session.exec(query.where(TrajectoryRecord.dataset_id == dataset.id)).all())
        if dataset.from_pairing:
            coordinates = next(filter(None, map(changed_identities.get, models)), dataset.coordinates)
        else:
            coordinates = infer_coordinates(dataset.card["tokenized_for"], set(models.values())).value
        if coordinates != dataset.coordinates:
            dataset.coordinates = coordinates
            changed_identities |= dict.fromkeys(models, coordinates)


def _update_pairs(session: Session, dataset: Dataset, rows: range, updated_ids: set[int]) -> None:
    pairs = session.exec(
        select(PairRecord).where(PairRecord.dataset_id == dataset.id, col(PairRecord.row).in_(rows))
    ).all()
    scan_results = session.exec(
        select(PairScanResult).where(PairScanResult.dataset_id == dataset.id, col(PairScanResult.row).in_(rows))
    ).all()
    ids = [id for pair in pairs for id in (pair.chosen_id, pair.rejected_id)]
    trajectories = _update_trajectories(session, dataset, ids, updated_ids)
    sides = {pair.row: (trajectories[pair.chosen_id], trajectories[pair.rejected_id]) for pair in pairs}
    for pair in pairs:
        chosen, rejected = sides[pair.row]
        unit = get_screen_extent(chosen, CoordinateSystem(dataset.coordinates))
        pair.diverges_at = find_divergence_step(chosen.responses, rejected.responses, unit)
    # Stored fingerprints suffice, so no screenshot is decoded again.
    for scan_result in scan_results:
        chosen, rejected = sides[scan_result.row]
        keys = {screenshot.key for screenshot in (*chosen.screenshots, *rejected.screenshots) if screenshot}
        query = select(DerivedScreenshot.key, DerivedScreenshot.fingerprint).where(col(DerivedScreenshot.key).in_(keys))
        fingerprints = dict(session.exec(query).all()) if keys else {}
        scan_result.sqlmodel_update(
            compute_pair_findings(
                analyze_screenshots(chosen, fingerprints), analyze_screenshots(rejected, fingerprints)
            )
        )


def _update_trajectories(
    session: Session, dataset: Dataset, ids: Sequence[int], updated_ids: set[int]
) -> dict[int, Trajectory]:
    """Return the trajectories with these `ids`, after updating those that are not in `updated_ids`."""
    contents = session.exec(select(TrajectoryContent).where(col(TrajectoryContent.id).in_(ids))).all()
    stored = read_trajectories(session, ids)
    trajectories = {id: trajectory.parse_trajectory(dataset) for id, trajectory in stored.items()}
    for content in contents:
        if content.id not in updated_ids:
            trajectory = trajectories[content.id]
            hashes = {"actions_hash": hash_actions(trajectory), "system_hash": hash_system_prompt(trajectory)}
            features = compute_features(trajectory, CoordinateSystem(dataset.coordinates))
            profile = compute_profile(trajectory, CoordinateSystem(dataset.coordinates))
            stored[content.id].record.sqlmodel_update(vars(features) | vars(profile) | hashes)
            content.searchable_actions = build_search_text(trajectory)
    updated_ids.update(ids)
    return trajectories
