"""Prompt parsing: recover the instruction, turns and chat messages from a rendered prompt."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched

from pairsift.core.rollouts.context_window import ImagePart, Message, Part, Role, TextPart
from pairsift.core.trajectories.template_markers import TemplateMarkers

INSTRUCTION_LABEL = "Instruction: "
SUMMARY_LABEL = "\n\nPrevious actions:"


class TemplateRenderError(ValueError):
    """A step cannot be converted to another chat template or format without changing its content."""


@dataclass(frozen=True, slots=True)
class PromptTurn:
    role: str
    parts: tuple[str | int, ...]  # text, or an image's index among the prompt's images


def parse_instruction(prompt: str, markers: TemplateMarkers) -> str:
    """Return the text after `INSTRUCTION_LABEL` in the first user turn, or the entire turn without that label."""
    _, _, rest = prompt.partition(markers.user)
    turn = rest.partition(markers.end)[0]
    if INSTRUCTION_LABEL not in turn:
        return _compile_image_pattern(markers).sub("", turn).strip()
    after_label = turn.partition(INSTRUCTION_LABEL)[2]
    if SUMMARY_LABEL in after_label:
        # The instruction may contain `SUMMARY_LABEL`, so split at the last occurrence.
        return after_label.rpartition(SUMMARY_LABEL)[0]
    # The instruction may also contain the end marker.
    instruction, summary_label, _ = rest.partition(INSTRUCTION_LABEL)[2].partition(SUMMARY_LABEL)
    return instruction if summary_label else _compile_image_pattern(markers).sub("", after_label).strip()


def parse_turns(prompt: str, markers: TemplateMarkers) -> list[PromptTurn]:
    """Return the non-empty turns for display. Lenient: never raises."""
    roles = _get_roles_by_header(markers)
    turns: list[PromptTurn] = []
    image_count = 0
    for chunk in prompt.split(markers.end):
        header_offsets = [(offset, header) for header in roles if (offset := chunk.find(header)) >= 0]
        offset, header = min(header_offsets, default=(0, ""))
        parts: list[str | int] = []
        for position, text in enumerate(_compile_image_pattern(markers).split(chunk[offset + len(header) :])):
            if position:
                parts.append(image_count)
                image_count += 1
            if text.strip():
                parts.append(text)
        if parts:
            turns.append(PromptTurn(roles.get(header, "text"), tuple(parts)))
    return turns


def parse_messages(prompt: str, response: str, markers: TemplateMarkers) -> list[Message]:
    """Invert the chat template exactly, with the response as the last message. Raises `TemplateRenderError`."""
    if not markers.has_end_marker(response):
        raise TemplateRenderError(f"its response does not end with {markers.end}")
    context, header, response_prefix = prompt.removeprefix(markers.start).rpartition(markers.assistant)
    roles, separator = _get_roles_by_header(markers), markers.end + markers.between
    header_pattern = "|".join(map(re.escape, sorted(roles, key=len, reverse=True)))
    leading_text, *turns = re.split(f"{re.escape(separator)}({header_pattern})", separator + context + header)
    if leading_text or not header or turns[-2:] != [header, ""]:
        raise TemplateRenderError("its prompt is not a series of turns that ends at the assistant's header")
    messages: list[Message] = []
    for turn_header, text in batched(turns[:-2], 2, strict=True):
        messages += _parse_turn_messages(roles[turn_header], text, markers)
    # A thinking model's prompt ends with a prefix of its response.
    response_text = (response_prefix + response).rpartition(markers.end)[0].removeprefix(markers.padding)
    return [*messages, Message(role="assistant", content=[TextPart(type="text", text=response_text)])]


def _parse_turn_messages(role: Role, text: str, markers: TemplateMarkers) -> Iterator[Message]:
    texts = [text]
    wrapper = markers.tool.removeprefix(markers.user) if markers.tool.startswith(markers.user) else ""
    if role == "user" and wrapper and text.startswith(wrapper) and text[len(wrapper) :].endswith(markers.tool_close):
        # This template merges consecutive tool responses into a single user turn.
        inner = text.removeprefix(wrapper).removesuffix(markers.tool_close)
        role, texts = "tool", inner.split(f"{markers.tool_close}\n{wrapper}")
    elif role == "tool":
        texts = [text.removesuffix(markers.tool_close)]
    for message_text in texts:
        yield Message(role=role, content=_parse_content_parts(message_text.removeprefix(markers.padding), markers))


def _parse_content_parts(text: str, markers: TemplateMarkers) -> list[Part]:
    parts: list[Part] = []
    for position, segment in enumerate(text.split(markers.image_placeholder)):
        if position:
            parts.append(ImagePart(type="image"))
        if segment:
            parts.append(TextPart(type="text", text=segment))
    return parts or [TextPart(type="text", text="")]


def _get_roles_by_header(markers: TemplateMarkers) -> dict[str, Role]:
    """A template may use the user header for system or tool turns; those map to the user role."""
    roles: dict[str, Role] = {markers.system: "system", markers.user: "user", markers.assistant: "assistant"}
    if not markers.tool.startswith(markers.user):
        roles[markers.tool] = "tool"
    return {header: role for header, role in roles.items() if header}


def _compile_image_pattern(markers: TemplateMarkers) -> re.Pattern[str]:
    opening, image, closing = map(re.escape, (markers.image_open, markers.image, markers.image_close))
    return re.compile(f"(?:{opening})?{image}(?:{closing})?")
