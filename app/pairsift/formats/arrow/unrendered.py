"""Building the pool rows of rollouts that are stored without tokens."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from pairsift.core.rollouts.transcripts import Rollout
from pairsift.core.runs.unrendered import build_unrendered_steps
from pairsift.core.trajectories.models import UNRENDERED_FIELD, Trajectory
from pairsift.core.trajectories.template_markers import CHATML
from pairsift.formats.arrow.pairs import SideContent
from pairsift.formats.arrow.pool import PoolRow
from pairsift.formats.arrow.schema import STEP
from pairsift.formats.arrow.steps import parse_steps

UNRENDERED_STEP = pa.struct([*STEP, (UNRENDERED_FIELD, pa.string())])
_PARSE_OPTIONS = arrow_json.ParseOptions(explicit_schema=pa.schema(UNRENDERED_STEP))


def build_unrendered_rows(rollouts: Sequence[Rollout]) -> Iterator[PoolRow]:
    """The steps of all `rollouts` are converted together, when the first row is requested."""
    steps = _build_step_array([step for rollout in rollouts for step in build_unrendered_steps(rollout)])
    parsed_steps, end = tuple(parse_steps(steps)), 0
    for rollout in rollouts:
        span = slice(end, end := end + len(rollout.transcript.turns))
        trajectory = Trajectory(rollout.task_id, parsed_steps[span], rollout.screenshots, rollout.metadata_text, CHATML)
        yield PoolRow(trajectory, SideContent(steps[span], rollout.screenshots), origin=rollout.origin)


def _build_step_array(steps: list[dict[str, Any]]) -> pa.StructArray:
    """Arrow reads the steps as JSON, because `pa.array` imports pandas, which delays the first run by 0.3 s."""
    lines = "\n".join(map(json.dumps, steps)).encode()
    read_options = arrow_json.ReadOptions(use_threads=False, block_size=len(lines))
    table = arrow_json.read_json(pa.BufferReader(lines), read_options, _PARSE_OPTIONS)
    return table.to_struct_array().combine_chunks()
