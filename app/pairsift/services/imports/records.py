"""Validating source rows and building their database records, including identities."""

import json
import math
from collections.abc import Mapping
from typing import Any

from pairsift.core.evidence.profiles import compute_profile
from pairsift.core.trajectories.alignment import find_divergence_step
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.features import (
    build_search_text,
    compute_features,
    get_screen_extent,
    hash_actions,
    hash_system_prompt,
)
from pairsift.core.trajectories.metadata import parse_evaluation_task_id
from pairsift.core.trajectories.models import Pair, Trajectory, compute_identity
from pairsift.core.trajectories.validation import ValidationProblem, validate_pair, validate_trajectory
from pairsift.formats.arrow.hashing import hash_arrays
from pairsift.formats.arrow.pairs import RowContent, SideContent
from pairsift.formats.arrow.pool import PoolRow
from pairsift.formats.arrow.steps import serialize_batch, serialize_steps
from pairsift.formats.images import compute_content_hash
from pairsift.store.pairs import ColumnValues, NewPair, NewTrajectory
from pairsift.store.trajectories import NewUnpairedRow


def build_pair_record(
    pair: Pair, content: RowContent, coordinates: CoordinateSystem, manifest_entry: Any = None
) -> NewPair:
    chosen_identity, rejected_identity = compute_side_identities(pair, content)
    extent = get_screen_extent(pair.chosen, coordinates)
    return assemble_pair_record(
        vars(pair),
        build_trajectory_record(pair.chosen, content.chosen, chosen_identity, coordinates, pair.pos_return),
        build_trajectory_record(pair.rejected, content.rejected, rejected_identity, coordinates, pair.neg_return),
        find_divergence_step(pair.chosen.responses, pair.rejected.responses, extent),
        validate_pair(pair),
        serialize_batch(content.column_values),
        manifest_entry,
    )


def assemble_pair_record(
    values: Mapping[str, Any],
    chosen: NewTrajectory,
    rejected: NewTrajectory,
    divergence_step: int | None,
    problems: list[ValidationProblem],
    cells: bytes,
    manifest_entry: Any,
) -> NewPair:
    """`values` has the row's task id, margin and returns, by column name."""
    problems, task_id = _sort_problems(problems), values["task_id"] or ""
    record = {
        "identity": compute_identity([chosen.record["identity"], rejected.record["identity"]]),
        "task_id": task_id,
        "app": chosen.record["app"],
        "evaluation_task": parse_evaluation_task_id(task_id),
        **{name: _to_finite(values[name]) for name in ("margin", "pos_return", "neg_return")},
        "diverges_at": divergence_step,
        "malformed": any(problem.is_malformed for problem in problems),
        "problem": problems[0].message if problems else "",
    }
    content_record = {
        "problems": json.dumps([(problem.check, problem.message) for problem in problems]),
        "manifest_entry": None if manifest_entry is None else json.dumps(manifest_entry),
        "cells": cells,
    }
    return NewPair(record, content_record, chosen, rejected)


def build_unpaired_record(pool_row: PoolRow, coordinates: CoordinateSystem) -> NewUnpairedRow:
    trajectory = pool_row.trajectory
    problems = validate_trajectory(trajectory, pool_row.has_valid_text)
    record = {
        "malformed": any(problem.is_malformed for problem in problems),
        "problems": json.dumps([(problem.check, problem.message) for problem in _sort_problems(problems)]),
        "origin": pool_row.origin,
        "cells": serialize_batch(pool_row.column_values) if pool_row.column_values else b"",
    }
    identity, episode_return = compute_pool_row_identity(pool_row), trajectory.metadata.episode_return
    return NewUnpairedRow(
        record, build_trajectory_record(trajectory, pool_row.content, identity, coordinates, episode_return)
    )


def compute_side_identities(pair: Pair, content: RowContent) -> tuple[str, str]:
    """An unreadable pair is identified by a hash of the entire row."""
    if pair.is_readable:
        return pair.chosen.identity, pair.rejected.identity
    row_hash = hash_arrays([*content.column_values.columns, content.chosen.steps, content.rejected.steps])
    images = json.dumps(content.screenshots)
    return compute_identity([row_hash, images, "chosen"]), compute_identity([row_hash, images, "rejected"])


def compute_pool_row_identity(pool_row: PoolRow) -> str:
    if pool_row.trajectory.is_readable and pool_row.has_valid_text:
        return pool_row.trajectory.identity
    columns = pool_row.column_values.columns if pool_row.column_values else ()
    row_hash = hash_arrays([*columns, pool_row.content.steps])
    return compute_identity([row_hash, json.dumps(pool_row.content.screenshots)])


def build_trajectory_record(
    trajectory: Trajectory,
    content: SideContent,
    identity: str,
    coordinates: CoordinateSystem,
    episode_return: float | None,
) -> NewTrajectory:
    content_record = {
        "searchable_actions": build_search_text(trajectory),
        "screenshots": json.dumps(content.screenshots),
        "metadata_text": trajectory.metadata_text,
        "steps": serialize_steps(content.steps),
    }
    record = {
        **vars(compute_features(trajectory, coordinates)),
        **vars(compute_profile(trajectory, coordinates)),
        "identity": identity,
        "content_hash": compute_trajectory_hash(identity, content_record),
        "episode_return": _to_finite(episode_return),
        "actions_hash": hash_actions(trajectory),
        "system_hash": hash_system_prompt(trajectory),
    }
    return NewTrajectory(record, content_record)


def compute_trajectory_hash(identity: str, content_record: ColumnValues) -> str:
    texts = json.dumps([identity, content_record["screenshots"], content_record["metadata_text"]])
    return compute_content_hash(content_record["steps"] + texts.encode())


def _sort_problems(problems: list[ValidationProblem]) -> list[ValidationProblem]:
    return sorted(problems, key=lambda problem: not problem.is_malformed)


def _to_finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None
