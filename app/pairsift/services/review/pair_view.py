"""View models of the review screen: a pair's steps, action overlays, loops and aligned timeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from pairsift.core.screenshots.analysis import get_result_screenshot
from pairsift.core.trajectories.action_overlays import ActionOverlay, build_overlays, compute_crop_box
from pairsift.core.trajectories.actions import ActionKind
from pairsift.core.trajectories.alignment import AlignmentColumn, align_steps
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.features import get_screen_extent
from pairsift.core.trajectories.loops import Loop, find_loops, get_repeated_steps
from pairsift.core.trajectories.models import SIDES, Screenshot, Side, Trajectory
from pairsift.core.trajectories.outputs import TypedValue, find_answer, list_typed_values
from pairsift.core.trajectories.responses import ParsedResponse
from pairsift.core.trajectories.text_diff import Segment, TypedValueDiff, diff_typed_values, diff_words
from pairsift.services.snapshots import PairRow, load_pair_row
from pairsift.store.models.datasets import Dataset
from pairsift.store.pairs import StoredPair, load_pair, load_parsed_trajectories
from pairsift.store.workspace import Workspace

# Alignment takes time proportional to the product of the step counts. Above this, steps are paired by position.
MAX_ALIGNMENT_CELL_COUNT = 250_000


@dataclass(frozen=True)
class StepView:
    index: int
    response: ParsedResponse
    screenshot: Screenshot | None
    next_screenshot: Screenshot | None
    overlays: list[ActionOverlay]
    loop: Loop | None  # set for the steps of a loop's first iteration
    is_repeated: bool  # true for the steps of its later iterations

    @property
    def has_screen_action(self) -> bool:
        return any(action.kind not in (ActionKind.answer, ActionKind.terminate) for action in self.response.actions)

    @cached_property
    def label(self) -> str:
        return ", ".join(overlay.label for overlay in self.overlays) or "Reply in prose"

    @cached_property
    def crop_box(self) -> tuple[float, float, float, float] | None:
        return compute_crop_box(self.overlays, self.screenshot.size) if self.screenshot else None


@dataclass(frozen=True)
class TrajectoryView:
    trajectory: Trajectory
    steps: list[StepView]

    @property
    def result_screenshot(self) -> Screenshot | None:
        return get_result_screenshot(self.trajectory)

    @cached_property
    def answer(self) -> str:
        return find_answer(self.trajectory.responses)

    @cached_property
    def typed_values(self) -> list[TypedValue]:
        return list_typed_values(self.trajectory.responses)

    def list_last_steps(self, count: int) -> list[StepView]:
        """Return the last step, then the steps before it, latest first and without a loop's repeats."""
        earlier_steps = [step for step in self.steps[:-1] if not step.is_repeated]
        return [*self.steps[-1:], *reversed(earlier_steps)][:count]


@dataclass(frozen=True)
class PairView[Stored]:
    pair_row: PairRow
    stored: Stored
    sides: dict[Side, TrajectoryView]
    columns: list[AlignmentColumn]

    @property
    def instruction_diff(self) -> list[Segment]:
        return diff_words(self.pair_row["rejected_instruction"], self.pair_row["chosen_instruction"])

    @property
    def has_identical_answers(self) -> bool:
        answers = [view.answer for view in self.sides.values() if view.answer]
        return len(answers) == len(SIDES) and len(set(answers)) == 1

    def diff_answer(self, side: Side) -> list[Segment]:
        """Nothing is different if the other side has no answer."""
        answer = self.sides[side].answer
        return diff_words(answer, self._get_other_view(side).answer or answer)

    @cached_property
    def typed_value_diffs(self) -> dict[Side, list[TypedValueDiff]]:
        return {
            side: diff_typed_values(view.typed_values, self._get_other_view(side).typed_values)
            for side, view in self.sides.items()
        }

    @cached_property
    def common_typed_values(self) -> list[TypedValue]:
        """The distinct values that every displayed side typed, with a step of the chosen side."""
        other_texts = {value.text for value in self._get_other_view("chosen").typed_values}
        return list(
            {value.text: value for value in self.sides["chosen"].typed_values if value.text in other_texts}.values()
        )

    def _get_other_view(self, side: Side) -> TrajectoryView:
        """A single displayed side is compared with itself."""
        return self.sides.get("rejected" if side == "chosen" else "chosen", self.sides[side])

    @cached_property
    def layout(self) -> str:
        size = next(filter(None, (view.trajectory.screen_size for view in self.sides.values())), None)
        return "text" if size is None else "wide" if size[0] > size[1] else "tall"

    @cached_property
    def divergence_column(self) -> int | None:
        return next((index for index, column in enumerate(self.columns) if not column.same), None)

    @property
    def initial_column(self) -> int:
        """The divergence column, or the last column if the sides are equivalent or only one is shown."""
        return max(len(self.columns) - 1, 0) if self.divergence_column is None else self.divergence_column

    def is_collapsed(self, column_index: int) -> bool:
        """Whether the column contains only repeated steps of loops."""
        steps = [(view, getattr(self.columns[column_index], side)) for side, view in self.sides.items()]
        is_repeated = all(step is None or view.steps[step].is_repeated for view, step in steps)
        return is_repeated and column_index != self.divergence_column


def build_pair_view(
    workspace: Workspace, dataset: Dataset, row: int, chosen_only: bool = False
) -> PairView[StoredPair]:
    stored, coordinates = load_pair(workspace, dataset, row), CoordinateSystem(dataset.coordinates)
    sides = {side: stored.get_side(side).parse_trajectory(dataset) for side in (SIDES[:1] if chosen_only else SIDES)}
    chosen, rejected = sides["chosen"].responses, [] if chosen_only else sides["rejected"].responses
    if not chosen_only and len(chosen) * len(rejected) <= MAX_ALIGNMENT_CELL_COUNT:
        columns = align_steps(chosen, rejected, get_screen_extent(sides["chosen"], coordinates))
    else:
        divergence_step = None if chosen_only else stored.record.diverges_at
        columns = [
            AlignmentColumn(*steps, same=divergence_step is None or index < divergence_step)
            for index, steps in enumerate(zip_longest(range(len(chosen)), range(len(rejected))))
        ]
    views = {side: build_trajectory_view(trajectory, coordinates) for side, trajectory in sides.items()}
    return PairView(load_pair_row(workspace, dataset, row), stored, views, columns)


def load_trajectory_views(workspace: Workspace, dataset: Dataset, ids: Sequence[int]) -> dict[int, TrajectoryView]:
    trajectories, coordinates = load_parsed_trajectories(workspace, dataset, ids), CoordinateSystem(dataset.coordinates)
    return {id: build_trajectory_view(trajectory, coordinates) for id, trajectory in trajectories.items()}


def build_trajectory_view(trajectory: Trajectory, coordinates: CoordinateSystem) -> TrajectoryView:
    loops = find_loops(trajectory.responses)
    repeated_steps = get_repeated_steps(loops)
    loops_by_step = {step: loop for loop in loops for step in range(loop.start, loop.start + loop.period)}
    screenshots = [*trajectory.step_screenshots, trajectory.final_screenshot]
    steps = []
    for index, response in enumerate(trajectory.responses):
        screenshot, next_screenshot = screenshots[index : index + 2]
        overlays = build_overlays(response.actions, coordinates, screenshot.size if screenshot else None)
        loop, is_repeated = loops_by_step.get(index), index in repeated_steps
        steps.append(StepView(index, response, screenshot, next_screenshot, overlays, loop, is_repeated))
    return TrajectoryView(trajectory, steps)
