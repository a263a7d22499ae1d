"""Trajectory features and hashes: computed at import and stored, so that filters and signals need not parse steps."""

from dataclasses import dataclass

import xxhash

from pairsift.core.trajectories.actions import Action
from pairsift.core.trajectories.coordinates import GRID_SIZE, CoordinateSystem, get_coordinate_extent
from pairsift.core.trajectories.loops import find_loops, get_repeated_steps
from pairsift.core.trajectories.metadata import parse_app_name, replace_surrogates
from pairsift.core.trajectories.models import Trajectory
from pairsift.core.trajectories.quality_gates import check_quality_gates, find_bad_call_step
from pairsift.core.trajectories.responses import classify_ending
from pairsift.core.trajectories.step_numbering import format_original_steps


@dataclass(frozen=True)
class TrajectoryFeatures:
    """The field names are SQL column names."""

    task_id: str
    instruction: str
    model: str
    environment: str
    platform: str
    tags: str
    steps: int
    tokens: int
    images: int
    ending: str
    has_thought: bool
    loop_tokens: int
    gates: str
    gate_step: int | None
    gate_is_weak: bool
    bad_call_step: int | None
    checker_reason: str
    app: str
    original_steps: str


def compute_features(trajectory: Trajectory, coordinates: CoordinateSystem) -> TrajectoryFeatures:
    metadata, responses, steps = trajectory.metadata, trajectory.responses, trajectory.steps
    platform = get_platform(trajectory)
    hits = check_quality_gates(responses, is_desktop=platform != "mobile", terminated=metadata.terminated)
    strongest_hit = min(hits, key=lambda hit: hit.is_weak, default=None)
    return TrajectoryFeatures(
        task_id=trajectory.task_id,
        instruction=trajectory.instruction,
        model=metadata.model,
        environment=metadata.environment,
        platform=platform,
        tags=",".join(metadata.tags),
        steps=len(steps),
        tokens=sum(step.token_count for step in steps),
        images=sum(screenshot is not None for screenshot in trajectory.screenshots),
        ending=classify_ending(responses[-1]).value if responses else "",
        has_thought=any(response.thought for response in responses),
        loop_tokens=sum(steps[step].token_count for step in get_repeated_steps(find_loops(responses))),
        gates=",".join(hit.tag for hit in hits),
        gate_step=strongest_hit.step if strongest_hit else None,
        gate_is_weak=bool(strongest_hit and strongest_hit.is_weak),
        bad_call_step=find_bad_call_step(responses, coordinates, trajectory.screen_size),
        checker_reason=metadata.checker_reason,
        app=get_app_name(trajectory),
        original_steps=format_original_steps(trajectory),
    )


def get_app_name(trajectory: Trajectory) -> str:
    return trajectory.metadata.app or parse_app_name(trajectory.task_id)


def get_platform(trajectory: Trajectory) -> str:
    tools = (action.tool for response in trajectory.responses for action in response.actions)
    return trajectory.metadata.platform or ("desktop" if "computer_use" in tools else "mobile")


def get_screen_extent(trajectory: Trajectory, coordinates: CoordinateSystem) -> tuple[float, float]:
    """Return the screen's width and height in `coordinates`; the grid's if there is no screenshot."""
    return get_coordinate_extent(coordinates, trajectory.screen_size) or (GRID_SIZE, GRID_SIZE)


def build_search_text(trajectory: Trajectory) -> str:
    """Return the lowercase text for free-text filters: each distinct action text, typed text and answer."""
    lines: list[str] = []
    for response in trajectory.responses:
        lines += response.text, *(action.text for action in response.actions)
    return replace_surrogates("\n".join(filter(None, dict.fromkeys(lines)))).lower()


def hash_actions(trajectory: Trajectory) -> str:
    """Hash the tool calls, ignoring action texts and thoughts. A prose response is hashed by its text."""
    steps = [list(map(_get_action_key, response.actions)) or response.text for response in trajectory.responses]
    return xxhash.xxh3_128_hexdigest(ascii(steps).encode())


def hash_system_prompt(trajectory: Trajectory) -> str:
    """Hash the text before the first user turn or, without tokens, the platform that selects that text at export."""
    if not trajectory.has_tokens:
        return "mobile" if get_platform(trajectory) == "mobile" else "desktop"
    prompt = trajectory.steps[0].prompt if trajectory.steps else ""
    return xxhash.xxh3_64_hexdigest(prompt[: max(prompt.find(trajectory.markers.user), 0)].encode())


def _get_action_key(action: Action) -> object:
    if action.is_broken:
        return action.raw_text
    return action.tool, sorted(item for item in action.arguments.items() if item[1] is not None)
