"""Parsing a raw rollout's messages into an instruction, assistant turns and observations."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError, field_validator, model_validator

from pairsift.core.rollouts.context_window import Observation, PastStep
from pairsift.core.rollouts.tool_calls import RolloutParseError, convert_tool_call, format_response, infer_platform
from pairsift.core.runs.models import Run
from pairsift.core.trajectories.models import MAX_STEP_COUNT, Screenshot
from pairsift.core.trajectories.responses import parse_response

TARGET_ADAPTER_PREFIX = "qwen3_vl@"


class _ContentPart(BaseModel):
    type: str
    text: str | None = None
    index: int | None = None


class _RawToolCall(BaseModel):
    name: str
    arguments: dict[str, Any]

    @model_validator(mode="before")
    @classmethod
    def _normalize_layout(cls, call: Any) -> Any:
        call = call.get("function") or call if isinstance(call, dict) else call
        if not isinstance(call, dict):
            return call
        arguments = call.get("arguments") or {}
        return call | {"arguments": json.loads(arguments) if isinstance(arguments, str) else arguments}


class _RawResponse(BaseModel):
    adapter_key: str | None = None
    text: str | None = None


class _RawMessage(BaseModel):
    role: str
    content: list[_ContentPart] = []
    tool_calls: list[_RawToolCall] | None = None
    raw_response: _RawResponse | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _normalize_content(cls, content: Any) -> Any:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content or []

    def join_text(self, part_type: str) -> str:
        return "\n".join(part.text for part in self.content if part.type == part_type and part.text)


_MESSAGES = TypeAdapter(list[_RawMessage])


@dataclass(frozen=True)
class Transcript:
    platform: str
    instruction: str
    turns: list[PastStep]
    # The messages before each turn, and after the last. Excludes the instruction.
    observations: list[list[Observation]]


@dataclass(frozen=True)
class Rollout:
    """A trajectory that is not rendered yet. The image indices of `transcript` refer to `screenshots`."""

    origin: str
    task_id: str
    metadata_text: str | None
    transcript: Transcript
    screenshots: tuple[Screenshot, ...]
    # The run that it was converted from, if any.
    run: Run | None = None


def parse_transcript(messages: object, platform: str) -> Transcript:
    """If `platform` is empty, it is inferred from the tool calls."""
    parsed = _parse_messages(messages)
    if platform != "mobile":
        inferred_platform = infer_platform({call.name for message in parsed for call in message.tool_calls or ()})
        platform = "desktop" if platform else inferred_platform
    turns: list[PastStep] = []
    message_groups: list[list[_RawMessage]] = [[]]
    for message in parsed:
        if message.role == "assistant":
            try:
                turns.append(_parse_turn(message, platform))
            except RolloutParseError as error:
                raise RolloutParseError(f"step {len(turns) + 1}: {error}") from None
            message_groups.append([])
        elif message.role in ("user", "tool"):
            message_groups[-1].append(message)
    instruction = "\n".join(filter(None, (message.join_text("text") for message in message_groups[0])))
    if not turns or len(turns) > MAX_STEP_COUNT:
        raise RolloutParseError(f"it has {len(turns)} steps, but the allowed range is 1 to {MAX_STEP_COUNT:,}")
    if not instruction:
        raise RolloutParseError("it has no instruction before its first step")
    first, *later = ([_parse_observation(message) for message in group] for group in message_groups)
    first_images = tuple(index for observation in first for index in observation.image_indices)
    return Transcript(platform, instruction, turns, [[Observation(first_images, is_tool_result=False)], *later])


def _parse_messages(messages: object) -> list[_RawMessage]:
    try:
        if isinstance(messages, str | bytes):
            return _MESSAGES.validate_json(messages)
        return _MESSAGES.validate_python(messages)
    except ValidationError as error:
        error_details = error.errors()[0]
        location = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error_details["loc"])
        raise RolloutParseError(f"messages{location} cannot be read ({error_details['msg'][:120]})") from None
    except RecursionError:
        raise RolloutParseError("its messages are nested too deeply") from None


def _parse_turn(message: _RawMessage, platform: str) -> PastStep:
    response, description = message.raw_response, message.join_text("action_description")
    if response and response.text is not None and (response.adapter_key or "").startswith(TARGET_ADAPTER_PREFIX):
        return PastStep(response.text, description or parse_response(response.text.strip()).text)
    if not message.tool_calls:
        return PastStep(message.join_text("text") or description, description)
    calls = [call for raw in message.tool_calls for call in convert_tool_call(raw.name, raw.arguments, platform)]
    action_text = description or message.join_text("text")
    return PastStep(format_response(action_text, calls), action_text)


def _parse_observation(message: _RawMessage) -> Observation:
    """An action batch may store one frame per action; the model sees only the last."""
    images = [part for part in message.content if part.type == "image"]
    if images and images[-1].index is None:
        raise RolloutParseError("an image in its messages has no index")
    parts: list[str | int] = []
    for part in message.content:
        if part.type == "text" and part.text is not None:
            parts.append(part.text)
        elif images and part is images[-1] and part.index is not None:
            parts.append(part.index)
    return Observation(tuple(parts), is_tool_result=message.role == "tool")
