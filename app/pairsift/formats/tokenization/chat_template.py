"""Rendering steps with a chat template, and detecting its markers by rendering probe messages."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

from pairsift.core.rollouts.context_window import ImagePart, Message, Role, TextPart
from pairsift.core.trajectories.prompts import TemplateRenderError
from pairsift.core.trajectories.template_markers import CHATML, TemplateMarkers
from pairsift.formats.tokenization.tokenizers import Tokenizer

# Strings that occur in no template.
SYSTEM_TEXT, USER_TEXT, ASSISTANT_TEXT, FOLLOW_UP_TEXT = "Zsystemz", "Zaskz", "Action: Zreplyz", "Zagainz"
FUNCTION_NAME = "zcallz"
CALL_SYNTAXES = {"JSON": re.compile(r"<tool_call>\s*\{"), "XML": re.compile(r"<tool_call>\s*<function=")}
IMAGE_TOKEN = re.compile("image|img", re.IGNORECASE)


def _create_message(role: Role, text: str, has_image: bool = False) -> Message:
    text_part = TextPart(type="text", text=text)
    return Message(role=role, content=[ImagePart(type="image"), text_part] if has_image else [text_part])


_USER_MESSAGE, _ASSISTANT_MESSAGE = _create_message("user", USER_TEXT), _create_message("assistant", ASSISTANT_TEXT)


def detect_call_syntax(text: str) -> str | None:
    return next((name for name, pattern in CALL_SYNTAXES.items() if pattern.search(text)), None)


class ChatTemplate:
    """The constructor raises `TemplateRenderError` if the template cannot represent an agent's steps."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._render = tokenizer, tokenizer.render_chat
        self._supports_strings = True
        self._supports_tools = False
        # Text that the template appends only to the last turn. A model never generates it.
        self._trailer = ""
        if USER_TEXT not in self._try_render([_USER_MESSAGE]):
            self._supports_strings = False
        self.markers = self._find_turn_markers()
        self.supports_images = self._find_image_markers()
        self._find_tool_markers()
        opens_think_block = self._try_render([_USER_MESSAGE]).endswith("<think>\n")
        reply = f"<think>\n{FOLLOW_UP_TEXT}\n</think>\n\n{ASSISTANT_TEXT}" if opens_think_block else ASSISTANT_TEXT
        prompt, response = self.render_step([_USER_MESSAGE, _create_message("assistant", reply)])
        prompt_ids, response_ids, joined_ids = tokenizer.encode([prompt, response, prompt + response])
        if prompt_ids + response_ids != joined_ids:
            raise TemplateRenderError("a response encoded alone has other tokens than it has after its prompt")

    @property
    def call_syntax(self) -> str | None:
        """The syntax in which the template renders `tool_calls`, or None if it omits them."""
        call = {"id": "a" * 9, "type": "function", "function": {"name": FUNCTION_NAME, "arguments": {"a": 1}}}
        chat = [*self._convert_messages([_USER_MESSAGE]), {"role": "assistant", "content": "", "tool_calls": [call]}]
        with suppress(TemplateRenderError):
            if FUNCTION_NAME in (rendered := self._render(chat, False).partition(USER_TEXT)[2]):
                return detect_call_syntax(rendered) or "another syntax"
        return None

    def render_prompt(self, messages: Sequence[Message]) -> str:
        return self._render(self._convert_messages(messages), True)

    def render_chat(self, messages: Sequence[Message]) -> str:
        return self._render(self._convert_messages(messages), False)

    def render_step(self, messages: Sequence[Message], rendered_chat: str | None = None) -> tuple[str, str]:
        """Return the prompt and the response, which is the last message. `rendered_chat` avoids a second rendering."""
        prompt, rendered_chat = self.render_prompt(messages[:-1]), rendered_chat or self.render_chat(messages)
        if not rendered_chat.startswith(prompt):
            raise TemplateRenderError("its response is not a continuation of its prompt, which the template rewrites")
        position = 0
        parts = (part for message in messages for part in message["content"])
        for text in (part["text"].strip() for part in parts if part["type"] == "text"):
            if (position := rendered_chat.find(text, position)) < 0:
                raise TemplateRenderError(f"the template drops or rewrites the text {text[:40]!r}")
            position += len(text)
        return prompt, rendered_chat[len(prompt) :].removesuffix(self._trailer)

    def _find_turn_markers(self) -> TemplateMarkers:
        system_message, follow_up = _create_message("system", SYSTEM_TEXT), _create_message("user", FOLLOW_UP_TEXT)
        chat = [system_message, _USER_MESSAGE, _ASSISTANT_MESSAGE, follow_up]
        pieces = re.split(f"{SYSTEM_TEXT}|{USER_TEXT}|{ASSISTANT_TEXT}|{FOLLOW_UP_TEXT}", self.render_prompt(chat))
        if len(pieces) != len(chat) + 1:
            raise TemplateRenderError("its chat template drops or repeats a system, user or assistant turn")
        system_prefix, _, _, after_reply, generation_prompt = pieces
        closing = self.render_chat(chat[:-1]).rpartition(ASSISTANT_TEXT)[2]
        if not after_reply.startswith(closing):
            self._trailer = self._tokenizer.backend.eos_token or ""
            closing = closing.removesuffix(self._trailer)
        end, user = closing.strip(), after_reply.removeprefix(closing)
        assistant = generation_prompt.removeprefix(closing).partition("<think>")[0]
        if not (end and user.strip() and assistant.strip()):
            raise TemplateRenderError("its chat template does not mark where turns begin and end")
        bos = self._tokenizer.backend.bos_token or ""
        start = bos if system_prefix.startswith(bos) and not user.startswith(bos) else ""
        return TemplateMarkers(
            system=system_prefix.removeprefix(start).removesuffix(" "),
            user=user.removesuffix(" "),
            assistant=assistant,
            end=end,
            image=CHATML.image,
            start=start,
            between=closing.rpartition(end)[2],
            padding=" " if user.endswith(" ") else "",
        )

    def _find_image_markers(self) -> bool:
        text_prompt = self._try_render([_USER_MESSAGE])
        image_prompt = self._try_render([_create_message("user", USER_TEXT, has_image=True)])
        image_prefix, text, _ = image_prompt.partition(USER_TEXT)
        if not text:
            return False
        prefix_length = sum(takewhile(bool, map(str.__eq__, text_prompt, image_prefix, strict=False)))
        placeholder = image_prefix[prefix_length:]
        tokens = [token for token in self._tokenizer.added_tokens if placeholder.count(token) == 1]
        declared = getattr(self._tokenizer.backend, "image_token", None)
        image = max(tokens, key=lambda token: (token == declared, bool(IMAGE_TOKEN.search(token))), default=None)
        if image:
            opening, _, closing = placeholder.partition(image)
            self.markers = replace(self.markers, image=image, image_open=opening, image_close=closing)
        return image is not None

    def _find_tool_markers(self) -> None:
        """If the template has no tool turn, or drops images from it, tool results are rendered as user turns."""
        self._supports_tools, markers = True, self.markers
        text_prompt, image_prompt = (
            self._try_render([_USER_MESSAGE, _ASSISTANT_MESSAGE, _create_message("tool", FOLLOW_UP_TEXT, has_image)])
            for has_image in (False, True)
        )
        tool_turn = text_prompt.partition(ASSISTANT_TEXT + markers.end + markers.between)[2]
        opener, tool_text, suffix = tool_turn.partition(FOLLOW_UP_TEXT)
        self._supports_tools = bool(tool_text) and (not self.supports_images or markers.image in image_prompt)
        if self._supports_tools:
            self.markers = replace(markers, tool=opener.removesuffix(" "), tool_close=suffix.partition(markers.end)[0])

    def _convert_messages(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        chat = []
        for message in messages:
            role, parts = message["role"], message["content"] or [TextPart(type="text", text="")]
            first = parts[0]
            content = first["text"] if self._supports_strings and len(parts) == 1 and first["type"] == "text" else parts
            chat.append({"role": "user" if role == "tool" and not self._supports_tools else role, "content": content})
        return chat

    def _try_render(self, messages: Sequence[Message]) -> str:
        with suppress(TemplateRenderError):
            return self.render_prompt(messages)
        return ""
