"""The steps that a KTO export labels. Selecting them reads each distinct trajectory once, and keeps a hash per step."""

from array import array
from collections.abc import Iterator

import numpy as np
import polars as pl
import xxhash
from polars import col

from pairsift.core.exports.kto_labels import LabelSource, select_labelled_steps
from pairsift.core.trajectories.models import MAX_STEP_COUNT, Side
from pairsift.formats.arrow.steps import decode_strings, get_step_fields
from pairsift.services.exports.plan import ExportPlan
from pairsift.services.exports.row_reader import read_export_rows
from pairsift.services.exports.rows import ExportTrajectory
from pairsift.utils.progress import ProgressCallback

_COLUMNS = ("row", "is_chosen", "step", "source", "key")


def list_kto_steps(plan: ExportPlan, first_uses: pl.DataFrame, on_progress: ProgressCallback) -> pl.DataFrame:
    """Return `row`, `side`, `step` and `is_correction` of each record, in row order.

    `first_uses` has the `row`, `side` and `key` of each trajectory's first use on each side.
    """
    uses = {(row, side): key for row, side, key in first_uses.select("row", "side", "key").iter_rows()}
    rows, shared_counts = first_uses["row"].unique().sort(), _count_shared_steps(plan)
    values, seen_keys = array("Q"), set()
    for index, row in enumerate(read_export_rows(plan, rows)):
        on_progress("Comparing steps", index, len(rows))
        for side, run in row.sides.items():
            if (key := uses.get((row.index, side))) is None:
                continue
            for step, source, step_hash in _list_label_sources(run, side, shared_counts.get(key, 0)):
                # A run on both sides has its error and its correction once.
                if source < LabelSource.error or key not in seen_keys:
                    values.extend((row.index, side == "chosen", step, source, step_hash))
            seen_keys.add(key)
    steps = pl.DataFrame(np.frombuffer(values, np.uint64).reshape(-1, len(_COLUMNS)), _COLUMNS, orient="row")
    return select_labelled_steps(steps.cast({"source": pl.Int64})).select(
        col("row").cast(pl.Int64),
        side=pl.when(col("is_chosen") == 1).then(pl.lit("chosen")).otherwise(pl.lit("rejected")),
        step="step",
        is_correction=col("source") == LabelSource.correction,
    )


def _count_shared_steps(plan: ExportPlan) -> dict[int, int]:
    """Return, by trajectory key, the most leading steps that a rejected run shares with any of its chosen runs."""
    if not plan.dataset.has_pairs:
        return {}
    pairs = plan.included.filter(~col("malformed"))
    return dict(pairs.group_by("rejected_key").agg(col("diverges_at").fill_null(MAX_STEP_COUNT).max()).iter_rows())


def _list_label_sources(run: ExportTrajectory, side: Side, shared_count: int) -> Iterator[tuple[int, LabelSource, int]]:
    """Yield each candidate's step index, label source and hash."""
    fields, error_step = get_step_fields(run.content.steps), run.decisions.error_step
    prompts, responses = decode_strings(fields["prompt"]), decode_strings(fields["response"])

    def hash_step(step: int, response: str | None) -> int:
        # Screenshots are not hashed: two runs' screens can differ in just a clock.
        return xxhash.xxh3_64_intdigest(f"{prompts[step]}\0{run.markers.strip_end_marker(response or '')}".encode())

    for step, response in enumerate(responses):
        if step == error_step and run.corrected_step is not None:
            yield step, LabelSource.error, hash_step(step, response)
            yield step, LabelSource.correction, hash_step(step, run.corrected_trajectory.steps[step].response)
        elif step in run.omitted_steps:
            continue
        elif step == error_step:
            yield step, LabelSource.error, hash_step(step, response)
        elif side == "chosen":
            yield step, LabelSource.chosen, hash_step(step, response)
        elif error_step is not None and step < error_step:
            yield step, LabelSource.before_error, hash_step(step, response)
        elif step >= shared_count:
            yield step, LabelSource.rejected, hash_step(step, response)
