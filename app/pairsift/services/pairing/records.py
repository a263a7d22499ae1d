"""Building the records of new pairs from stored trajectories, which are copied without parsing them again."""

import json
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import batched
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from pairsift.core.pairing.builder import SelectedPair
from pairsift.core.pairing.candidates import PairingCandidate
from pairsift.core.pairing.rules import merge_tags
from pairsift.core.trajectories.alignment import find_divergence_step
from pairsift.core.trajectories.coordinates import CoordinateSystem, get_coordinate_extent
from pairsift.core.trajectories.features import get_screen_extent
from pairsift.core.trajectories.metadata import update_metadata_others
from pairsift.core.trajectories.models import SIDES, Pair, Trajectory
from pairsift.core.trajectories.responses import LazyResponses
from pairsift.core.trajectories.template_markers import TemplateMarkers
from pairsift.core.trajectories.validation import ValidationProblem, check_image_gap, validate_pair
from pairsift.formats.arrow.pairs import serialize_column_values
from pairsift.formats.arrow.schema import conform_array, unify_step_types
from pairsift.formats.arrow.steps import StepReader, deserialize_steps
from pairsift.services.exports.transforms.trajectories import apply_corrected_return, clear_stale_values
from pairsift.services.imports.dataset_writer import Records
from pairsift.services.imports.records import assemble_pair_record, build_trajectory_record, compute_trajectory_hash
from pairsift.services.pairing.plan import PairingPlan
from pairsift.store.models.datasets import Dataset
from pairsift.store.pairs import NewPair, NewTrajectory, StoredTrajectory
from pairsift.store.trajectories import load_trajectory_copies, load_trajectory_origins
from pairsift.store.workspace import Workspace

# Each batch has a fixed cost of about 5 ms in SQLAlchemy and Polars.
BATCH_SIZE = 256


class _SourceTrajectory(NamedTuple):
    copy: NewTrajectory
    steps: pa.StructArray
    # The manifest fields that locate it in its dataset.
    origin: dict[str, Any]


# By trajectory id.
type _SourceTrajectories = dict[int, _SourceTrajectory]


def build_pair_records(workspace: Workspace, plan: PairingPlan) -> Records:
    """The records equal those that an import of the same pairs builds."""
    origins = pl.concat(load_trajectory_origins(workspace, source) for source in plan.sources).sort("id").rechunk()
    load_candidates = partial(_load_candidates, workspace, plan.sources, origins)
    samples = load_candidates(plan.pairing.sample_each_dataset())
    step_type = unify_step_types([sample.steps.type for sample in samples.values()])
    for pairs in batched(plan.pairing.iterate_pairs(), BATCH_SIZE, strict=False):
        trajectories = load_candidates({candidate for pair in pairs for candidate in pair[:2]})
        yield from _build_batch(plan, pairs, trajectories, step_type)


def _build_batch(
    plan: PairingPlan, pairs: Sequence[SelectedPair], trajectories: _SourceTrajectories, step_type: pa.StructType
) -> Iterator[NewPair]:
    prepare_side = cache(partial(_prepare_side, plan.sources[0], trajectories, step_type))
    # A rejected trajectory also gets the waived tags, because they explain its failure.
    sides = [
        (prepare_side(chosen, pos_return, plan.rules.ignore_gates), prepare_side(rejected, neg_return, ()))
        for chosen, rejected, pos_return, neg_return in pairs
    ]
    rows = [_get_column_values(pair, *pair_sides) for pair, pair_sides in zip(pairs, sides, strict=True)]
    for pair, (chosen, rejected), row, cells in zip(pairs, sides, rows, serialize_column_values(rows), strict=True):
        entry = {"task_id": pair.chosen.task_id} | {
            side: trajectories[candidate.id].origin | {"model_id": candidate.model, "episode_return": paired_return}
            for side, candidate, paired_return in zip(SIDES, pair[:2], pair[2:], strict=True)
        }
        divergence_step = find_divergence_step(chosen.responses, rejected.responses, chosen.get_screen_extent())
        problems = _validate_sides(pair, chosen, rejected)
        yield assemble_pair_record(row, chosen.copy, rejected.copy, divergence_step, problems, cells, entry)


class _PairSide:
    """A valid trajectory's records, and what a pair needs of its steps."""

    def __init__(self, copy: NewTrajectory, steps: pa.StructArray, dataset: Dataset) -> None:
        self.copy, self._dataset = copy, dataset
        reader, markers = StepReader(steps), TemplateMarkers(**dataset.markers)
        self.responses = LazyResponses(len(steps), lambda step: markers.strip_end_marker(reader.get_response(step)))
        self.used_image_indices = reader.get_used_image_indices()
        self.lacks_tokens = dataset.has_tokens and reader.has_empty_response_tokens()

    @cached_property
    def screenshot_count(self) -> int:
        return len(json.loads(self.copy.content["screenshots"]))

    @cached_property
    def trajectory(self) -> Trajectory:
        return StoredTrajectory.from_copy(self.copy).parse_trajectory(self._dataset)

    def get_screen_extent(self) -> tuple[float, float]:
        coordinates = CoordinateSystem(self._dataset.coordinates)
        return get_coordinate_extent(coordinates, None) or get_screen_extent(self.trajectory, coordinates)


def _load_candidates(
    workspace: Workspace, sources: list[Dataset], origins: pl.DataFrame, candidates: Collection[PairingCandidate]
) -> _SourceTrajectories:
    """`origins` is sorted by id."""
    copies: dict[int, NewTrajectory] = {}
    for source in sources:
        ids = [candidate.id for candidate in candidates if candidate.dataset_id == source.id]
        copies |= load_trajectory_copies(workspace, source, ids)
    origin_rows = origins.drop("id")[origins["id"].search_sorted(pl.Series(list(copies)))].to_dicts()
    return {
        id: _SourceTrajectory(
            copy,
            deserialize_steps(copy.content["steps"]),
            {key: value for key, value in origin.items() if value is not None},
        )
        for (id, copy), origin in zip(copies.items(), origin_rows, strict=True)
    }


def _prepare_side(
    dataset: Dataset,
    trajectories: _SourceTrajectories,
    step_type: pa.StructType,
    candidate: PairingCandidate,
    paired_return: float,
    waived_tags: tuple[str, ...],
) -> _PairSide:
    """Write a corrected return, a matched task id and the gates' tags to the trajectory's metadata."""
    copy, steps, _ = trajectories[candidate.id]
    is_renamed = candidate.task_id != copy.record["task_id"]
    if is_renamed or paired_return != candidate.episode_return or steps.type != step_type:
        copy = _rebuild_copy(copy, dataset, step_type, candidate, paired_return)
    tags = merge_tags(candidate.tags, candidate.gates, waived_tags)
    if tags != merge_tags(candidate.tags, ""):
        metadata_text = update_metadata_others(copy.content["metadata_text"], exclude_reason=",".join(tags))
        content = copy.content | {"metadata_text": metadata_text}
        content_hash = compute_trajectory_hash(candidate.identity, content)
        copy = NewTrajectory(copy.record | {"tags": ",".join(tags), "content_hash": content_hash}, content)
    return _PairSide(copy, steps, dataset)


def _rebuild_copy(
    copy: NewTrajectory, dataset: Dataset, step_type: pa.StructType, candidate: PairingCandidate, paired_return: float
) -> NewTrajectory:
    stored = StoredTrajectory.from_copy(copy)
    if paired_return != candidate.episode_return:
        stored = apply_corrected_return(stored, candidate.episode_return, paired_return)
        stored = clear_stale_values(stored, {"return"}, dict.fromkeys(SIDES, frozenset()))
    trajectory = stored.parse_trajectory(dataset).replace_task_id(candidate.task_id)
    content = replace(stored.content, steps=conform_array(stored.content.steps, step_type))
    coordinates = CoordinateSystem(dataset.coordinates)
    return build_trajectory_record(trajectory, content, candidate.identity, coordinates, paired_return)


def _get_column_values(pair: SelectedPair, chosen: _PairSide, rejected: _PairSide) -> dict[str, object]:
    return {
        "task_id": pair.chosen.task_id,
        "margin": pair.margin,
        "pos_return": pair.pos_return,
        "neg_return": pair.neg_return,
        "n_chosen_steps": pair.chosen.steps,
        "chosen_metadata": chosen.copy.content["metadata_text"],
        "rejected_metadata": rejected.copy.content["metadata_text"],
    }


def _validate_sides(pair: SelectedPair, chosen: _PairSide, rejected: _PairSide) -> list[ValidationProblem]:
    """Both sides are valid, so only these three problems are possible: no tokens, an infinite margin, an image gap."""
    if chosen.lacks_tokens or rejected.lacks_tokens or not math.isfinite(pair.margin):
        numbers = pair.margin, pair.pos_return, pair.neg_return, pair.chosen.steps
        return validate_pair(Pair(pair.chosen.task_id, *numbers, chosen.trajectory, rejected.trajectory))
    offset = chosen.screenshot_count
    return list(check_image_gap(chosen.used_image_indices | {index + offset for index in rejected.used_image_indices}))
