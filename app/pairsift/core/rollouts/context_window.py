"""Building a step's context window: the recent turns in full, and one summary line for each older turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain
from typing import Literal, TypedDict

# Qwen's agents are trained on this exact line.
OPENING_LINE = "Please generate the next move according to the UI screenshot, instruction and previous actions."
DEFAULT_WINDOW = 4
MAX_SUMMARY_LINE_COUNT = 100
# Upstream's environments start the error section of a tool result with this line.
ERROR_HEADER = "## Error from previous action:\n"


class PromptFormat(StrEnum):
    """Screenshots after the first are user messages in `EARLIER`, and tool responses in `LATER`."""

    EARLIER = "earlier"
    LATER = "later"


class TextPart(TypedDict):
    type: Literal["text"]
    text: str


class ImagePart(TypedDict):
    type: Literal["image"]


Part = TextPart | ImagePart
Role = Literal["system", "user", "assistant", "tool"]


class Message(TypedDict):
    role: Role
    content: list[Part]


@dataclass(frozen=True)
class PastStep:
    """An earlier step. `response` has no end marker, because the chat template adds it."""

    response: str
    action_text: str = ""


@dataclass(frozen=True)
class Observation:
    """A user or tool message that precedes a step. Each of its `parts` is a text or an image index."""

    parts: tuple[str | int, ...]
    is_tool_result: bool = True

    @property
    def texts(self) -> list[str]:
        return [part for part in self.parts if isinstance(part, str)]

    @property
    def image_indices(self) -> list[int]:
        return [part for part in self.parts if isinstance(part, int)]

    @property
    def is_summarized(self) -> bool:
        """Whether its text is copied into the summary: no later screenshot shows an error or a text-only result."""
        has_error = any(f"\n\n{ERROR_HEADER}" in f"\n\n{text}" for text in self.texts)
        return self.is_tool_result and (has_error or not self.image_indices)


@dataclass(frozen=True)
class StepContext:
    """Messages for a chat template, and the image index of each of their image parts, in order."""

    messages: list[Message]
    image_indices: list[int]


def build_step_context(
    system_prompt: str,
    instruction: str,
    earlier_turns: Sequence[PastStep],
    *,
    prompt_format: PromptFormat,
    window: int = DEFAULT_WINDOW,
    image_indices: Sequence[int | None] | None = None,
    observations: Sequence[Sequence[Observation]] | None = None,
) -> StepContext:
    """Build the context of the step that follows `earlier_turns`.

    `observations[n]` has the messages before step n, without the instruction. `image_indices` is a shorthand for
    observations without text: the image of each step, or None; by default image n for step n. `window` is the number
    of steps with an image that are included in full, counting this step.
    """
    step = len(earlier_turns)
    if observations is None:
        indices = range(step + 1) if image_indices is None else image_indices
        observations = [[Observation(() if index is None else (index,))] for index in indices]
    if window < 1:
        raise ValueError(f"window must be at least 1, not {window}.")
    if len(observations) <= step:
        raise ValueError(f"Step {step + 1} needs {step + 1} screenshots or observations, not {len(observations)}.")

    image_steps = [index for index in range(step + 1) if any(message.image_indices for message in observations[index])]
    window_start = image_steps[-window] if len(image_steps) > window else 0
    is_later_format = prompt_format is PromptFormat.LATER
    request = build_request_text(instruction, earlier_turns[:window_start], observations)
    first, *remaining = observations[window_start] or [Observation(())]
    # The request replaces a user message's text, but not a tool's.
    if is_later_format and window_start and first.is_tool_result:
        first_parts = [request, *first.parts]
    elif is_later_format and window_start:
        first_parts = [request, *first.image_indices]
    else:
        first_parts = [*first.image_indices, request, *(first.texts if first.is_tool_result else ())]
    messages = [_build_message("system", [system_prompt]), _build_message("user", first_parts)]
    # These results answer a call that has left the window, so they cannot be tool messages.
    messages += [_build_message("user", message.parts) for message in remaining]
    for step_index in range(window_start, step):
        messages.append(_build_message("assistant", [earlier_turns[step_index].response]))
        for message in observations[step_index + 1] or [Observation(())]:
            is_tool_message = is_later_format and (message.is_tool_result or bool(message.image_indices))
            messages.append(_build_message("tool" if is_tool_message else "user", message.parts))
    visible_messages = chain.from_iterable(observations[window_start : step + 1])
    return StepContext(messages, [index for message in visible_messages for index in message.image_indices])


def build_request_text(
    instruction: str, summarized_turns: Sequence[PastStep], observations: Sequence[Sequence[Observation]] = ()
) -> str:
    """Return the text of the first user message: `instruction` and a summary of `summarized_turns`."""
    lines = []
    for index in range(len(summarized_turns))[-MAX_SUMMARY_LINE_COUNT:]:
        lines.append(f"Step {index + 1}: {summarized_turns[index].action_text or '(action)'}")
        results = observations[index + 1] if observations else ()
        if text := "\n".join(text for result in results if result.is_summarized for text in result.texts):
            lines.append(text)
    summary = "\n".join(lines) or "None"
    return f"{OPENING_LINE}\n\nInstruction: {instruction}\n\nPrevious actions:\n{summary}"


def _build_message(role: Role, parts: Sequence[str | int]) -> Message:
    content: list[Part] = [
        TextPart(type="text", text=part) if isinstance(part, str) else ImagePart(type="image") for part in parts
    ]
    return Message(role=role, content=content)
