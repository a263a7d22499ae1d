"""`ExportRow`: a pair or an unpaired run, after its transforms, as an exporter receives it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from pairsift.core.decisions.steps import StepDecisions
from pairsift.core.trajectories.models import SIDES, Pair, Side, Trajectory
from pairsift.core.trajectories.step_numbering import get_original_steps, select_steps
from pairsift.core.trajectories.template_markers import TemplateMarkers
from pairsift.formats.arrow.pairs import NUMBER_COLUMNS, RowContent, SideContent
from pairsift.formats.arrow.steps import decode_strings, parse_steps, replace_step_fields
from pairsift.store.models.datasets import TrajectoryRecord
from pairsift.store.pairs import StoredPair
from pairsift.store.trajectories import StoredUnpairedRow

ChangeEntry = dict[str, Any]


@dataclass(frozen=True)
class ExportTrajectory:
    record: TrajectoryRecord
    episode_return: float | None
    content: SideContent
    metadata_text: str | None
    markers: TemplateMarkers
    # Steps that are not trained on. They stay in `content`, and in the history of later prompts.
    omitted_steps: Sequence[int] = ()
    decisions: StepDecisions = field(default_factory=StepDecisions)
    # One step: the one at `decisions.error_step`, with the correction as its response.
    corrected_step: pa.StructArray | None = None

    @cached_property
    def trajectory(self) -> Trajectory:
        """Parsed on demand: parsing is most of the cost of a row, and the `pairs` format does not need it."""
        steps = tuple(parse_steps(self.content.steps))
        return Trajectory(self.record.task_id, steps, self.content.screenshots, self.metadata_text, self.markers)

    @cached_property
    def corrected_trajectory(self) -> Trajectory:
        """The steps before the error, and then the corrected step."""
        steps = *self.trajectory.steps[: self.decisions.error_step], *parse_steps(self.corrected_step)
        return replace(self.trajectory, steps=steps)

    @property
    def trained_steps(self) -> list[int]:
        return [step for step in range(len(self.content.steps)) if step not in self.omitted_steps]

    def drop_omitted_steps(self) -> ExportTrajectory:
        """The result's metadata names its parent, so that it inherits the parent's decisions when it is imported."""
        if not self.omitted_steps:
            return self
        steps, source = self.trained_steps, self.trajectory
        parent = self.record.identity, get_original_steps(len(source.steps), self.record.original_steps)
        selected = select_steps(source, steps, parent)
        # A reader takes an unused screenshot for a final one, even the other side's, so only that one may remain.
        used = {index for step in selected.steps for index in step.image_indices if index is not None}
        used |= (
            {len(source.screenshots) - 1} if source.final_screenshot and steps[-1] == len(source.steps) - 1 else set()
        )
        positions: dict[int | None, int] = {index: position for position, index in enumerate(sorted(used))}
        indices = [[positions[index] for index in step.image_indices] for step in selected.steps]
        indices_array = pa.array(indices, self.content.steps.type.field("image_indices").type)
        content = SideContent(
            replace_step_fields(self.content.steps.take(steps), image_indices=indices_array),
            tuple(source.screenshots[index] for index in sorted(used)),
        )
        return ExportTrajectory(self.record, self.episode_return, content, selected.metadata_text, self.markers)


@dataclass(frozen=True)
class ExportRow:
    index: int
    stored: StoredPair | StoredUnpairedRow
    changes: list[ChangeEntry]
    divergence_step: int | None
    # An unpaired run has one side: "rejected" if it is a failure. Rendering and retokenization replace the sides.
    sides: Mapping[Side, ExportTrajectory]
    # As in `RowContent`. None for an unpaired run that was not imported from a table.
    column_values: pa.RecordBatch | None

    @property
    def is_pair(self) -> bool:
        return isinstance(self.stored, StoredPair)

    @property
    def markers(self) -> TemplateMarkers:
        return next(iter(self.sides.values())).markers

    @cached_property
    def content(self) -> RowContent:
        """A pair's columns and sides, without the omitted steps."""
        chosen, rejected = (self.sides[side].drop_omitted_steps() for side in SIDES)
        values = self._pair_column_values
        if any(trajectory.omitted_steps for trajectory in self.sides.values()):
            updates = {"chosen_metadata": chosen.metadata_text, "rejected_metadata": rejected.metadata_text}
            values = replace_column_values(values, updates | {"n_chosen_steps": len(chosen.content.steps)})
        return RowContent(values, chosen.content, rejected.content)

    @cached_property
    def pair(self) -> Pair:
        """A pair with all of its steps."""
        values, (chosen, rejected) = self._pair_column_values, (self.sides[side].trajectory for side in SIDES)
        margin, pos_return, neg_return, chosen_step_count = (values[name][0].as_py() for name in NUMBER_COLUMNS)
        task_id = decode_strings(values["task_id"])[0]
        return Pair(task_id, margin, pos_return, neg_return, chosen_step_count, chosen, rejected)

    def get_step_pair(self, corrected_side: Side | None) -> tuple[Trajectory, Trajectory]:
        """Return the chosen and rejected trajectory: the pair's, or `corrected_side` corrected and as it is."""
        if corrected_side is None:
            return self.pair.chosen, self.pair.rejected
        return self.sides[corrected_side].corrected_trajectory, self.sides[corrected_side].trajectory

    @property
    def _pair_column_values(self) -> pa.RecordBatch:
        if not self.is_pair:
            raise TypeError(f"Row {self.index} is an unpaired run. Read `sides` instead.")
        return self.column_values


def replace_column_values(batch: pa.RecordBatch, values: Mapping[str, Any]) -> pa.RecordBatch:
    """Return the one-row `batch` with `values`, by column name."""
    arrays = [
        pa.array([values[field.name]], field.type) if field.name in values else batch[field.name]
        for field in batch.schema
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=batch.schema)
