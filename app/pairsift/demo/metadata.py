"""A demo trajectory's metadata, in the format of the upstream collector and its quality gates."""

import json
from itertools import groupby

from pairsift.core.rollouts.context_window import PromptFormat
from pairsift.demo.scenarios.dsl import ScriptedTrajectory
from pairsift.demo.simulator import simulate_trajectory

_LOOP_LENGTH = 3


def build_metadata_json(trajectory: ScriptedTrajectory) -> str:
    device = trajectory.task.device
    others: dict[str, object] = {
        "env_id": f"demo.{device.platform}",
        "task_id": trajectory.task.task_id,
        "model_id": trajectory.model,
        "episode_return": trajectory.episode_return,
        "terminated": not trajectory.truncated,
        "truncated": trajectory.truncated,
    }
    if tags := _list_exclusion_tags(trajectory):
        others["exclude_reason"] = ",".join(tags)
    if trajectory.checker_reason:
        others["checker_reason"] = trajectory.checker_reason
    header: dict[str, object] = {"platform": device.platform, "task_type": "use"}
    if device.prompt_format is PromptFormat.LATER:
        header = {"metadata_kind": "cua", "dims": [device.platform, "use"]}
    return json.dumps({**header, "extra_tool_schemas": [], "valid_actions": None, "others": others})


def _list_exclusion_tags(trajectory: ScriptedTrajectory) -> list[str]:
    calls = [call for step in simulate_trajectory(trajectory).steps for call in step.calls]
    conditions = {
        "incomplete": trajectory.truncated,
        "self_reported_failure": any(move.gesture == "give_up" for move in trajectory.moves),
        "footgun:loop": any(len(list(repeats)) >= _LOOP_LENGTH for _, repeats in groupby(calls)),
    }
    return [tag for tag, is_met in conditions.items() if is_met]
