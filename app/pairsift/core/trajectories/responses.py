"""Response parsing: extract the thought, action text and tool calls (JSON, XML or UI-TARS). Never raises."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from itertools import batched, pairwise
from typing import Any

from pydantic_core import from_json

from pairsift.core.trajectories.actions import Action, ActionKind, parse_action, resolve_drag_starts
from pairsift.core.trajectories.ui_tars import parse_ui_tars_calls

_OPEN_TAG, _CLOSE_TAG = "<tool_call>", "</tool_call>"
# The number of opening tags that a call's strings may contain. Bounded so that parsing takes linear time.
_MAX_QUOTED_TAG_COUNT = 2

_LABEL = re.compile(r"^(Thought|Action):", re.MULTILINE)
_CALL_START = re.compile(r"""^\{|\{\s*+["'](?:name|arguments)["']|<function=""", re.MULTILINE)
_XML_FUNCTION = re.compile(r"<function=([^<>]*)>")
_XML_PARAMETER = re.compile(r"<parameter=([^<>]*)>")
_XML_TEXT_PARAMETERS = frozenset({"action", "text", "content", "button", "status", "app_name"})
# A key and a flat value, in either kind of quotes or none; the value may be truncated.
_LOOSE_MEMBER = re.compile(
    r"""\b(\w++)["']?\s*+:\s*+(?:"((?:[^"\\]|\\.)*+)"?|'((?:[^'\\]|\\.)*+)'?|[\[(]([^\[\](){}:]*+)|([\w.+-]++))""",
    re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class ParsedResponse:
    text: str  # the Action: line, or the prose
    thought: str
    actions: tuple[Action, ...]  # empty for a prose response


class Ending(StrEnum):
    success = "success"
    failure = "failure"
    answer = "answer"
    prose = "prose"
    action = "action"


def parse_response(text: str) -> ParsedResponse:
    """Parse `text`, which is trimmed and has no end marker, in linear time."""
    thought, text = _split_thinking(text)
    head, *blocks = text.split(_OPEN_TAG)
    if not blocks and _CLOSE_TAG in text:
        head, *blocks = _split_without_openers(text)
    if head.startswith("Action:") and "\nThought:" not in head:
        action_text = head[len("Action:") :].strip()
    else:
        labelled_thought, action_text = _split_labels(head)
        thought = f"{thought}\n\n{labelled_thought}".strip()
    if blocks and not action_text:
        action_text = blocks[-1].rpartition(_CLOSE_TAG)[2].strip() if _CLOSE_TAG in blocks[-1] else ""
    return ParsedResponse(action_text, thought, _parse_blocks(blocks) if blocks else parse_ui_tars_calls(action_text))


# Runs of one task often start with the same responses.
_parse_cached_response = lru_cache(maxsize=1024)(parse_response)


class LazyResponses(Sequence[ParsedResponse]):
    """Parses each response on first access, for callers that usually need only the first few. It has no slices."""

    def __init__(self, step_count: int, get_text: Callable[[int], str]) -> None:
        self._get_text = get_text
        self._responses: list[ParsedResponse | None] = [None] * step_count

    def __len__(self) -> int:
        return len(self._responses)

    def __getitem__(self, step: int) -> ParsedResponse:  # type: ignore[override]
        response = self._responses[step] = self._responses[step] or _parse_cached_response(self._get_text(step))
        return response


def classify_ending(response: ParsedResponse) -> Ending:
    """Classify a trajectory's last response. Precedence: failure, then answer, then success."""
    if not response.actions:
        return Ending.prose
    if any(action.reports_failure for action in response.actions):
        return Ending.failure
    kinds = [action.kind for action in response.actions]
    if ActionKind.answer in kinds:
        return Ending.answer
    return Ending.success if ActionKind.terminate in kinds else Ending.action


def _split_thinking(text: str) -> tuple[str, str]:
    """Return the thought and the remaining text. The opening `<think>` is often part of the prompt."""
    before, closed, after = text.partition("</think>")
    opened = text.startswith("<think>")
    if closed and (opened or _OPEN_TAG not in before or after.startswith("\n\n")):
        return before.removeprefix("<think>").strip(), after.lstrip()
    if opened:
        before, tag, after = text.partition(_OPEN_TAG)
        return before.removeprefix("<think>").strip(), tag + after
    return "", text


def _split_without_openers(text: str) -> list[str]:
    """Split `text` before each call. Some inference servers strip the opening tag but not the closing tag."""
    starts, position = [], 0
    while (end := text.find(_CLOSE_TAG, position)) >= 0:
        if match := _CALL_START.search(text, position, end):
            starts.append(match.start())
        position = end + len(_CLOSE_TAG)
    return [text[start:stop] for start, stop in pairwise([0, *starts, len(text)])]


def _split_labels(head: str) -> tuple[str, str]:
    """Return the text labelled `Thought:` and all other text."""
    unlabelled, *rest = _LABEL.split(head)
    thoughts: list[str] = []
    action_texts = [unlabelled.strip()]
    for label, body in batched(rest, 2, strict=True):
        (thoughts if label == "Thought" else action_texts).append(body.strip())
    return "\n".join(thoughts), "\n".join(action_texts).strip()


def _parse_blocks(blocks: list[str]) -> tuple[Action, ...]:
    """Each of `blocks` is the text between consecutive opening tags."""
    actions: list[Action] = []
    index = 0
    while index < len(blocks):
        if not blocks[index].strip() and index + 1 < len(blocks):  # a doubled opening tag
            index += 1
            continue
        action, block_count = _parse_next_call(blocks[index : index + 1 + _MAX_QUOTED_TAG_COUNT])
        actions.append(action)
        index += block_count
    return resolve_drag_starts(actions)


def _parse_next_call(blocks: list[str]) -> tuple[Action, int]:
    """Return the first call and the number of blocks that it spans: several if its strings contain an opening tag."""
    for block_count in range(1, len(blocks) + 1):
        body, closed, _ = _OPEN_TAG.join(blocks[:block_count]).rpartition(_CLOSE_TAG)
        if closed and isinstance(call := _decode_json(body), dict):
            return _parse_json_call(call, body.strip(), is_broken=False), block_count
    body, closed, _ = blocks[0].partition(_CLOSE_TAG)
    raw_text = body.strip()
    if function := _XML_FUNCTION.match(raw_text):
        return _parse_xml_call(function[1].strip(), raw_text, is_broken=not closed), 1
    if isinstance(call := _decode_json(raw_text), dict):
        return _parse_json_call(call, raw_text, is_broken=not closed), 1
    return _parse_json_call(_parse_malformed_json(raw_text), raw_text, is_broken=True), 1


def _decode_json(text: str) -> Any:
    """Return the JSON value, or None if invalid. `from_json` limits the nesting depth and the size of numbers."""
    try:
        return from_json(text)
    except ValueError, TypeError:  # TypeError: a lone surrogate
        return None


def _parse_json_call(call: dict[str, Any], raw_text: str, is_broken: bool) -> Action:
    tool, arguments = call.get("name"), call.get("arguments")
    if not isinstance(tool, str):
        tool, is_broken = "", True
    if isinstance(arguments, str):
        arguments_text, arguments = arguments, _decode_json(arguments or "{}")
        if not isinstance(arguments, dict):
            arguments, is_broken = _parse_malformed_json(arguments_text), True
    elif not isinstance(arguments, dict):
        is_broken = is_broken or arguments is not None
        arguments = {key: value for key, value in call.items() if key not in ("name", "arguments")}
    return parse_action(tool, arguments, raw_text, is_broken)


def _parse_xml_call(tool: str, raw_text: str, is_broken: bool) -> Action:
    arguments: dict[str, Any] = {}
    _, *rest = _XML_PARAMETER.split(raw_text)
    for key, body in zip(map(str.strip, rest[::2]), rest[1::2], strict=True):
        value, closed, _ = body.partition("</parameter>")
        if not closed:
            value, is_broken = value.partition("</function>")[0], True
        # The first and last newline are formatting; additional ones belong to the value.
        value = value.removeprefix("\n").removesuffix("\n")
        decoded = None if key in _XML_TEXT_PARAMETERS else _decode_json(value)
        arguments[key] = value if decoded is None else decoded
    return parse_action(tool, arguments, raw_text, is_broken or "</function>" not in raw_text)


def _parse_malformed_json(text: str) -> dict[str, Any]:
    """Extract the flat members at any depth of JSON-like `text`. For duplicate keys the first value is used."""
    members: dict[str, Any] = {}
    for match in _LOOSE_MEMBER.finditer(text):
        key, double_quoted, single_quoted, items, unquoted = match.groups()
        if items is not None:
            value: Any = [_parse_unquoted_value(item.strip().strip("\"'")) for item in items.split(",")]
        elif unquoted is not None:
            value = _parse_unquoted_value(unquoted)
        else:
            quoted = double_quoted or single_quoted or ""
            value = _decode_json('"' + quoted.replace("\n", "\\n") + '"') or quoted
        members.setdefault(key, value)
    return members


def _parse_unquoted_value(text: str) -> Any:
    decoded = _decode_json(text)
    return text if decoded is None and text != "null" else decoded
