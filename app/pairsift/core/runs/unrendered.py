"""Storing a `Rollout` as steps without tokens, and reading any trajectory back as a `Rollout` or a `Run`.

An unrendered step has its final `response`, so its trajectory has the identity that it has after rendering. Its
`prompt` holds only the instruction, in the first step. The field `UNRENDERED_FIELD` holds the rest as JSON. Since all
of it is in the steps and the metadata, it is carried by pairing, repairs and loop truncation.
"""

import json
from typing import Any

from pairsift.core.rollouts.context_window import Observation, PastStep, build_request_text
from pairsift.core.rollouts.transcripts import Rollout, Transcript
from pairsift.core.runs.conversion import build_run_metadata, convert_step, infer_run_platform
from pairsift.core.runs.models import Run, RunAction, RunStep, dump_run_header, dump_run_step
from pairsift.core.trajectories.actions import Action
from pairsift.core.trajectories.coordinates import CoordinateSystem, get_coordinate_extent
from pairsift.core.trajectories.features import get_platform
from pairsift.core.trajectories.metadata import parse_json_object, parse_metadata, replace_surrogates
from pairsift.core.trajectories.models import UNRENDERED_FIELD, Trajectory
from pairsift.core.trajectories.template_markers import CHATML


def build_unrendered_steps(rollout: Rollout) -> list[dict[str, Any]]:
    """Return the values of each step's Arrow fields."""
    transcript, run = rollout.transcript, rollout.run
    is_truncated = parse_metadata(rollout.metadata_text).truncated
    steps = []
    for index, turn in enumerate(transcript.turns):
        results = [(message.parts, message.is_tool_result) for message in transcript.observations[index + 1]]
        source: dict[str, Any] = {"action_text": turn.action_text, "results": results}
        if run:
            source["step"] = dump_run_step(run.steps[index])
        prompt = ""
        if not index:
            source |= {"platform": transcript.platform, "instruction": transcript.instruction}
            source |= {"run": dump_run_header(run)} if run else {}
            prompt = CHATML.user + build_request_text(transcript.instruction, ()) + CHATML.end
        steps.append(
            {
                "prompt": replace_surrogates(prompt),
                "image_indices": [
                    image for message in transcript.observations[index] for image in message.image_indices
                ],
                "response": replace_surrogates(turn.response) + CHATML.end + CHATML.between,
                "reward": 0.0,
                "status": "truncated" if is_truncated and index == len(transcript.turns) - 1 else "completed",
                UNRENDERED_FIELD: json.dumps(source),
            }
        )
    return steps


def extract_rollout(trajectory: Trajectory, origin: str = "") -> Rollout:
    """Return what `RolloutRenderer` needs, with the current metadata. `trajectory` must have no tokens."""
    sources = trajectory.step_sources
    turns = [
        PastStep(step.response.removesuffix(CHATML.end + CHATML.between), source["action_text"])
        for step, source in zip(trajectory.steps, sources, strict=True)
    ]
    first_images = tuple(index for index in trajectory.steps[0].image_indices if index is not None)
    observations = [[Observation(first_images, is_tool_result=False)]]
    observations += [[Observation(tuple(parts), is_tool) for parts, is_tool in source["results"]] for source in sources]
    transcript = Transcript(sources[0]["platform"], sources[0]["instruction"], turns, observations)
    screenshots = tuple(filter(None, trajectory.screenshots))
    return Rollout(origin, trajectory.task_id, trajectory.metadata_text, transcript, screenshots)


def extract_run(trajectory: Trajectory, coordinates: CoordinateSystem = CoordinateSystem.grid) -> Run:
    """Return the imported `Run` with the current metadata, or derive one from a readable trajectory of any layout.

    Importing the result gives the same identity, unless `coordinates`, which is the dataset's, is pixels.
    """
    if "run" in trajectory.step_sources[0]:
        header, steps = dict(trajectory.step_sources[0]["run"]), [source["step"] for source in trajectory.step_sources]
    else:
        header = _derive_header(trajectory, coordinates)
        steps = [_derive_step(trajectory, index, header) for index in range(len(trajectory.steps))]
    if (episode_return := trajectory.metadata.episode_return) != header.get("return"):
        header["return"] = episode_return
    if trajectory.final_screenshot:
        header["final_screenshot"] = trajectory.final_screenshot
    header["steps"] = [
        step | {"screenshot": screenshot} if screenshot else step
        for step, screenshot in zip(steps, trajectory.step_screenshots, strict=True)
    ]
    run, metadata = Run.model_validate(header), parse_json_object(trajectory.metadata_text)
    if metadata is None or metadata == build_run_metadata(run, run.platform or infer_run_platform(run)):
        return run
    return run.model_copy(update={"upstream_metadata": metadata})


def get_metadata_fields(metadata_text: str | None) -> dict[str, Any]:
    match parse_json_object(metadata_text):
        case {"others": {"fields": dict(fields)}}:
            return fields
    return {}


def _derive_header(trajectory: Trajectory, coordinates: CoordinateSystem) -> dict[str, Any]:
    metadata, platform = trajectory.metadata, get_platform(trajectory)
    header: dict[str, Any] = {
        "task_id": trajectory.source_task_id,
        "instruction": trajectory.instruction,
        "model": metadata.model,
        "checker_reason": metadata.checker_reason,
        "platform": platform if platform in ("mobile", "web") else "desktop",
        "truncated": metadata.truncated,
        "environment": metadata.environment,
        "fields": get_metadata_fields(trajectory.metadata_text),
    }
    if coordinates == CoordinateSystem.pixels:
        header |= {"coordinates": "pixels", "screen_size": get_coordinate_extent(coordinates, trajectory.screen_size)}
    return {key: value for key, value in header.items() if value or key in ("task_id", "instruction")}


def _derive_step(trajectory: Trajectory, index: int, header: dict[str, Any]) -> dict[str, Any]:
    response = trajectory.responses[index]
    step = {"text": response.text, "actions": list(map(_derive_action, response.actions))}
    if observation := trajectory.observations[index]:
        step["observation"] = observation
    text = trajectory.stripped_responses[index]
    if convert_step(RunStep.model_validate(step), header["platform"]).response.strip() != text:
        step["raw_reply" if "coordinates" in header else "training_text"] = text
    return step


def _derive_action(action: Action) -> RunAction:
    if action.tool in ("mobile_use", "computer_use") and action.arguments.get("action") == action.name:
        return dict(action.arguments)
    return {"name": action.tool or "unknown", "arguments": dict(action.arguments)}
