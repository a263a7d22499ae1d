"""`Pair`, `Run` and `Step`: values that hold what was stored and decided when they were loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from pairsift.core.fields.columns import FieldValues, get_field_name, list_field_columns
from pairsift.core.trajectories.actions import Action
from pairsift.core.trajectories.metadata import parse_json_object
from pairsift.core.trajectories.models import Side
from pairsift.python_api.errors import translate_errors
from pairsift.services.review.pair_view import PairView, TrajectoryView
from pairsift.services.steps import describe_steps
from pairsift.store.screenshot_files import ScreenshotFiles
from pairsift.store.workspace import Workspace
lazy from pairsift.python_api.notebook import render_notebook_html


@dataclass(frozen=True)
class Step:
    """`prompt` is None for a run without tokens. An action's `point` is in the model's own coordinates."""

    index: int
    label: str
    text: str
    thought: str = field(repr=False)
    response: str = field(repr=False)
    observation: str = field(repr=False)
    prompt: str | None = field(repr=False)
    actions: tuple[Action, ...] = field(repr=False)
    screenshot_path: Path | None = field(repr=False)

    @property
    def screenshot(self) -> Image.Image | None:
        """The screen that the step acted on. It is decoded on each access."""
        return _load_image(self.screenshot_path)


@dataclass(frozen=True)
class Run:
    """`episode_return` includes a curator's correction. `side` is None for an unpaired run."""

    row: int
    side: Side | None
    run_id: str
    task_id: str
    instruction: str
    model: str
    episode_return: float | None
    checker_reason: str | None
    tags: list[str]
    flagged: bool
    fields: FieldValues = field(repr=False)
    steps: list[Step] = field(repr=False)
    _view: TrajectoryView = field(repr=False, compare=False)
    _screenshots: ScreenshotFiles = field(repr=False, compare=False)

    @property
    def metadata(self) -> dict[str, Any]:
        return parse_json_object(self._view.trajectory.metadata_text) or {}

    @property
    def final_screenshot(self) -> Image.Image | None:
        """The screen after the last action, if the data has it."""
        screenshot = self._view.result_screenshot
        return _load_image(self._screenshots.get_path(screenshot.key)) if screenshot else None

    def _repr_html_(self) -> str:
        return render_notebook_html("run", self._screenshots, run=self, view=self._view)


@dataclass(frozen=True)
class Pair:
    row: int
    pair_id: str
    task_id: str
    instruction: str
    margin: float | None
    verdict: str | None
    left_out: str | None
    diverges_at: int | None
    signals: list[str]
    problem: str | None
    fields: FieldValues = field(repr=False)
    chosen: Run = field(repr=False)
    rejected: Run = field(repr=False)
    _view: PairView[Any] = field(repr=False, compare=False)

    def _repr_html_(self) -> str:
        view = self._view
        column_indices = [index for index in range(len(view.columns)) if not view.is_collapsed(index)]
        return render_notebook_html(
            "pair", self.chosen._screenshots, pair=self, view=view, column_indices=column_indices
        )


def build_run(workspace: Workspace, record: Mapping[str, Any], view: TrajectoryView) -> Run:
    """`record` is a row of a run frame."""
    trajectory = view.trajectory
    steps = [
        Step(
            index=index,
            **{name: values[name] for name in ("label", "text", "thought", "response", "observation")},
            prompt=trajectory.steps[index].prompt if trajectory.has_tokens else None,
            actions=trajectory.responses[index].actions,
            screenshot_path=values["screenshot_path"] and Path(values["screenshot_path"]),
        )
        for index, values in enumerate(describe_steps(workspace, view))
    ]
    names = "row", "run_id", "task_id", "instruction", "model", "checker_reason", "tags", "flagged"
    return Run(
        **{name: record[name] for name in names},
        side=record.get("side"),
        episode_return=record["return"],
        fields=_get_field_values(record),
        steps=steps,
        _view=view,
        _screenshots=workspace.screenshots,
    )


def build_pair(record: Mapping[str, Any], chosen: Run, rejected: Run, view: PairView[Any]) -> Pair:
    """`record` is a row of the pair frame."""
    names = (
        "row",
        "pair_id",
        "task_id",
        "instruction",
        "margin",
        "verdict",
        "left_out",
        "diverges_at",
        "signals",
        "problem",
    )
    values = {name: record[name] for name in names}
    return Pair(**values, fields=_get_field_values(record), chosen=chosen, rejected=rejected, _view=view)


def _get_field_values(record: Mapping[str, Any]) -> FieldValues:
    return {get_field_name(column): record[column] for column in list_field_columns(record, "field")}


@translate_errors
def _load_image(path: Path | None) -> Image.Image | None:
    if path is None:
        return None
    with Image.open(path) as image:
        image.load()
    return image
