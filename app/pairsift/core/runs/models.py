"""The harness-independent model of a run. Its fields are the keys of `runs.jsonl`; unknown keys are kept."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, InstanceOf, PositiveInt, field_validator

from pairsift.core.trajectories.models import Screenshot

Platform = Literal["mobile", "desktop", "web"]
# Qwen3-VL arguments, {"action": "click", "coordinate": [x, y]}, or {"name": ..., "arguments": {...}} for another tool.
RunAction = dict[str, Any]


class RunStep(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)

    # The screen before the actions.
    screenshot: InstanceOf[Screenshot] | None = None
    text: str = ""
    actions: list[RunAction] = []
    # The text that the actions returned.
    observation: str = ""
    # The harness's own record of the model's output. It is shown and exported to runs.jsonl, but never trained on.
    raw_reply: str = ""
    # The exact text to train on, if `text` and `actions` do not reproduce it. Its points are on the grid.
    # It is not named `response`, which many harnesses use for the raw reply.
    training_text: str | None = None

    @field_validator("actions")
    @classmethod
    def _require_action_names(cls, actions: list[RunAction]) -> list[RunAction]:
        for action in actions:
            if not isinstance(name := action.get("action", action.get("name")), str) or not name:
                raise ValueError('each action needs the key "action", or "name" and "arguments"')
        return actions


class Run(BaseModel):
    model_config = ConfigDict(
        extra="allow", frozen=True, validate_by_name=True, serialize_by_alias=True, coerce_numbers_to_str=True
    )

    task_id: Annotated[str, Field(min_length=1)]
    instruction: Annotated[str, Field(min_length=1)]
    model: str = ""
    episode_return: Annotated[FiniteFloat | None, Field(alias="return")] = None
    checker_reason: str = ""
    # If None, it is inferred from the actions and the screen.
    platform: Platform | None = None
    truncated: bool = False
    coordinates: Literal["grid", "pixels"] = "grid"
    screen_size: tuple[PositiveInt, PositiveInt] | None = None
    fields: dict[str, Any] = {}
    # The harness's own id of the run, by which a table of fields can refer to it.
    run_id: str = ""
    environment: str = ""
    # The metadata of a pool or rollout that the run was exported from, if the other keys do not reproduce it.
    upstream_metadata: dict[str, Any] | None = None
    final_screenshot: InstanceOf[Screenshot] | None = None
    steps: list[RunStep]


def dump_run(run: Run, get_path: Callable[[Screenshot], str]) -> dict[str, Any]:
    """Return the `runs.jsonl` object of `run`, with only the keys that were given."""
    values = dump_run_header(run)
    if run.final_screenshot:
        values["final_screenshot"] = get_path(run.final_screenshot)
    steps = [
        ({"screenshot": get_path(step.screenshot)} if step.screenshot else {}) | dump_run_step(step)
        for step in run.steps
    ]
    return values | {"steps": steps}


def dump_run_header(run: Run) -> dict[str, Any]:
    return run.model_dump(exclude_unset=True, exclude={"steps", "final_screenshot"})


def dump_run_step(step: RunStep) -> dict[str, Any]:
    return step.model_dump(exclude_unset=True, exclude={"screenshot"})
