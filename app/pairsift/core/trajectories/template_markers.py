"""Chat template markers: the strings that delimit turns and images in a dataset's rendered prompts."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass

# The key in a Parquet shard's schema metadata.
MARKERS_METADATA_KEY = b"pairsift.markers"


@dataclass(frozen=True, slots=True)
class TemplateMarkers:
    """The field names are stored as JSON keys in workspaces and exports."""

    system: str
    user: str
    assistant: str
    end: str
    image: str
    image_open: str = ""
    image_close: str = ""
    # The prefix and suffix of a tool response; the end marker follows `tool_close`.
    tool: str = ""
    tool_close: str = ""
    # Before the first turn, after each end marker, and between a header and the text that follows it.
    start: str = ""
    between: str = "\n"
    padding: str = ""

    @property
    def image_placeholder(self) -> str:
        return self.image_open + self.image + self.image_close

    def ends_with_assistant_header(self, prompt: str) -> bool:
        _, header, tail = prompt.rpartition(self.assistant)
        return bool(header) and (not tail or (tail.startswith("<think>") and self.end not in tail))

    def has_end_marker(self, response: str) -> bool:
        return response.endswith((self.end, self.end + self.between))

    def strip_end_marker(self, response: str) -> str:
        """Return the form of `response` that is hashed and parsed: no end marker or surrounding whitespace."""
        return response.rstrip().removesuffix(self.end).strip()


CHATML = TemplateMarkers(
    system="<|im_start|>system\n",
    user="<|im_start|>user\n",
    assistant="<|im_start|>assistant\n",
    end="<|im_end|>",
    image="<|image_pad|>",
    image_open="<|vision_start|>",
    image_close="<|vision_end|>",
    tool="<|im_start|>user\n<tool_response>\n",
    tool_close="\n</tool_response>",
)

IDEFICS = TemplateMarkers(
    system="System:",
    user="User:",
    assistant="Assistant:",
    end="<end_of_utterance>",
    image="<image>",
    tool="Tool:",
    start="<|im_start|>",
    padding=" ",
)


def detect_markers(responses: Iterable[str]) -> TemplateMarkers:
    """Return the markers whose end marker terminates the most `responses`; `CHATML` on a tie."""
    sample = list(responses)
    return max((CHATML, IDEFICS), key=lambda markers: sum(map(markers.has_end_marker, sample)))


def encode_markers(markers: TemplateMarkers) -> dict[bytes, bytes]:
    """Return the schema metadata that declares `markers`; empty for the default, `CHATML`."""
    return {} if markers == CHATML else {MARKERS_METADATA_KEY: json.dumps(asdict(markers)).encode()}


def decode_markers(metadata: Mapping[bytes, bytes] | None) -> TemplateMarkers | None:
    try:
        markers = TemplateMarkers(**json.loads((metadata or {})[MARKERS_METADATA_KEY]))
    except KeyError, ValueError, TypeError, RecursionError:
        return None
    has_only_strings = all(isinstance(value, str) for value in asdict(markers).values())
    has_required_markers = markers.user and markers.assistant and markers.end and markers.image
    return markers if has_only_strings and has_required_markers else None
