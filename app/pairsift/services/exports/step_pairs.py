"""Step pair selection across an export: context checks, duplicates and reversed preferences."""

from collections import defaultdict
from functools import cached_property, lru_cache

from polars import col

from pairsift.core.exports.step_pairs import (
    CONTEXT_DESCRIPTIONS,
    StepContext,
    are_screenshots_equivalent,
    build_step_pair,
    find_step_pair_causes,
)
from pairsift.core.screenshots.fingerprints import is_same_screen, summarize_screenshot
from pairsift.core.trajectories.models import Pair, Screenshot
from pairsift.formats.exports.screenshots import read_verified_screenshot
from pairsift.services.exports.plan import ExportPlan
from pairsift.services.exports.row_reader import read_export_rows
from pairsift.services.exports.rows import ExportRow, ExportTrajectory
from pairsift.store.screenshot_analysis import load_fingerprints

# The prompt screenshots of each occurrence of a step pair, by context and `StepPair.key`.
ScreenshotsByKey = defaultdict[tuple[StepContext, str], list[list[Screenshot]]]


class StepPairSelector:
    def __init__(self, plan: ExportPlan) -> None:
        self._plan, self._workspace = plan, plan.workspace
        self._get_fingerprint = lru_cache(maxsize=256)(self._load_fingerprint)
        self._selected: ScreenshotsByKey = defaultdict(list)
        self._reversed: ScreenshotsByKey = defaultdict(list)

    def select_step(self, row: ExportRow) -> tuple[int, dict[StepContext, str | None]]:
        """Return the divergence step and each context's exclusion cause. Call once per row, in export order."""
        causes = self._find_causes(row)
        if not (step_pair := build_step_pair(row.pair, row.divergence_step)) or all(causes.values()):
            return 0, causes
        allows_reverse = self._plan.request.all or self._plan.table["verdict"][row.index] == "keep"
        if not allows_reverse:
            self._index_reversed_pairs(self._unindexed_groups.get(row.index, []))
        for context in [context for context, cause in causes.items() if not cause]:
            reverses = [] if allows_reverse else self._reversed.get((context, step_pair.reverse_key), [])
            if self._has_equivalent(step_pair.screenshots, reverses):
                causes[context] = "step_reversed"
            elif self._has_equivalent(step_pair.screenshots, self._selected[context, step_pair.key]):
                causes[context] = "repeated"
            else:
                self._selected[context, step_pair.key].append(step_pair.screenshots)
        return row.divergence_step or 0, causes

    def select_correction(self, run: ExportTrajectory) -> str | None:
        """Return the exclusion cause of the step pair of `run`'s correction. It is valid in every context."""
        pair = Pair(run.record.task_id, None, None, None, None, run.corrected_trajectory, run.trajectory)
        step_pair = build_step_pair(pair, run.decisions.error_step)
        context = self._plan.request.context
        if not step_pair or self._has_equivalent(step_pair.screenshots, self._selected[context, step_pair.key]):
            return "repeated"
        for context in CONTEXT_DESCRIPTIONS:
            self._selected[context, step_pair.key].append(step_pair.screenshots)
        return None

    def _find_causes(self, row: ExportRow) -> dict[StepContext, str | None]:
        step = row.divergence_step
        if any(self._plan.table[f"{side}_omitted_steps"][row.index] for side in row.sides):
            return dict.fromkeys(CONTEXT_DESCRIPTIONS, "step_no_screenshot")
        if any(step in run.decisions.masked_steps for run in row.sides.values()):
            return dict.fromkeys(CONTEXT_DESCRIPTIONS, "step_masked")
        if step is not None and step == row.sides["chosen"].decisions.error_step:
            return dict.fromkeys(CONTEXT_DESCRIPTIONS, "step_marked")
        return find_step_pair_causes(row.pair, step, self._is_equivalent)

    @cached_property
    def _unindexed_groups(self) -> dict[int, list[int]]:
        """By row, the rows with the same task and divergence step. No other row can be its reverse."""
        groups = self._plan.included.group_by("task_id", "chosen_instruction", "diverges_at").agg("row")
        return {row: rows for rows in groups.filter(col("row").list.len() > 1)["row"].to_list() for row in rows}

    def _index_reversed_pairs(self, rows: list[int]) -> None:
        """Add the step pairs of `rows` whose text also occurs with the responses swapped to `_reversed`."""
        step_pairs = {}
        for row in read_export_rows(self._plan, rows):
            del self._unindexed_groups[row.index]
            if step_pair := build_step_pair(row.pair, row.divergence_step):
                step_pairs[row.index] = step_pair
        reverse_keys = {step_pair.reverse_key for step_pair in step_pairs.values()}
        reversed_rows = [index for index, step_pair in step_pairs.items() if step_pair.key in reverse_keys]
        for row in read_export_rows(self._plan, reversed_rows):
            for context, cause in self._find_causes(row).items():
                if not cause:
                    self._reversed[context, step_pairs[row.index].key].append(step_pairs[row.index].screenshots)

    def _has_equivalent(self, screenshots: list[Screenshot], candidates: list[list[Screenshot]]) -> bool:
        matches = (are_screenshots_equivalent(screenshots, other, self._is_equivalent) for other in candidates)
        return screenshots in candidates or any(matches)

    def _is_equivalent(self, first: Screenshot, second: Screenshot) -> bool:
        first_fingerprint, second_fingerprint = self._get_fingerprint(first.key), self._get_fingerprint(second.key)
        return bool(first_fingerprint and second_fingerprint and is_same_screen(first_fingerprint, second_fingerprint))

    def _load_fingerprint(self, key: str) -> bytes | None:
        """Decodes an unscanned screenshot on demand, so that the export need not wait for the scan."""
        if fingerprint := load_fingerprints(self._workspace, [key]).get(key):
            return fingerprint
        data = read_verified_screenshot(self._workspace.screenshots.get_path(key))
        try:
            return summarize_screenshot(data).fingerprint
        except Exception:  # image decoders raise many exception types for corrupt data
            return None
