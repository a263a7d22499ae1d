"""Rendering a rollout's steps as text: each step's prompt, with its context window, and its response."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from pairsift.core.rollouts.context_window import DEFAULT_WINDOW, Message, PromptFormat, build_step_context
from pairsift.core.rollouts.transcripts import Rollout
from pairsift.core.trajectories.metadata import parse_metadata
from pairsift.core.trajectories.template_markers import CHATML

_END = CHATML.end + CHATML.between
_HEADERS = {"system": CHATML.system, "user": CHATML.user, "assistant": CHATML.assistant}


@dataclass(frozen=True)
class PromptConfig:
    # By platform: desktop or mobile.
    system_prompts: Mapping[str, str]
    window: int = DEFAULT_WINDOW


def render_chatml_prompt(messages: Sequence[Message]) -> str:
    """Return what Qwen3-VL's chat template renders. It needs no tokenizer, so a preview can call it."""
    turns = []
    for role, group in groupby(messages, key=lambda message: message["role"]):
        texts = [
            "".join(part["text"] if part["type"] == "text" else CHATML.image_placeholder for part in message["content"])
            for message in group
        ]
        if role == "tool":  # consecutive tool responses share one user turn
            opening = CHATML.tool.removeprefix(CHATML.user)
            turns.append(CHATML.user + "\n".join(opening + text + CHATML.tool_close for text in texts) + _END)
        else:
            turns += (_HEADERS[role] + text + _END for text in texts)
    return "".join(turns) + CHATML.assistant


def render_steps(
    rollout: Rollout, config: PromptConfig, render_prompt: Callable[[Sequence[Message]], str] = render_chatml_prompt
) -> list[dict[str, Any]]:
    """Return each step's Arrow values except the tokens. `config` must have a system prompt for the platform."""
    transcript, metadata, steps = rollout.transcript, parse_metadata(rollout.metadata_text), []
    for index, turn in enumerate(transcript.turns):
        context = build_step_context(
            config.system_prompts[transcript.platform],
            transcript.instruction,
            transcript.turns[:index],
            prompt_format=PromptFormat.LATER if metadata.uses_later_format else PromptFormat.EARLIER,
            window=config.window,
            observations=transcript.observations,
        )
        steps.append(
            {
                "prompt": render_prompt(context.messages),
                "image_indices": context.image_indices,
                "response": turn.response + _END,
                "reward": 0.0,
                "status": "truncated" if metadata.truncated and index == len(transcript.turns) - 1 else "completed",
            }
        )
    return steps
