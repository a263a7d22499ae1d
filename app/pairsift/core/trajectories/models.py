"""The data model of trajectories and pairs, and the definition of a trajectory's identity."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pairsift.core.trajectories.metadata import (
    TrajectoryMetadata,
    parse_metadata,
    replace_surrogates,
    update_metadata_others,
)
from pairsift.core.trajectories.prompts import parse_instruction
from pairsift.core.trajectories.responses import ParsedResponse, parse_response
from pairsift.core.trajectories.template_markers import TemplateMarkers

Side = Literal["chosen", "rejected"]
SIDES: tuple[Side, Side] = ("chosen", "rejected")

# A trajectory that exceeds these limits is imported as malformed and is not parsed.
MAX_STEP_COUNT = 2_000
MAX_TEXT_LENGTH = 2_000_000
_OVERSIZED_PREVIEW_LENGTH = 200
# The extra Arrow field of a step that is stored without tokens. See `core/runs/unrendered.py`.
UNRENDERED_FIELD = "unrendered"


class Screenshot(NamedTuple):
    """`key` is the content hash and the format's suffix. `width` and `height` are 0 for an invalid image."""

    key: str
    width: int = 0
    height: int = 0

    @property
    def is_image(self) -> bool:
        return self.width > 0

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


class Step(NamedTuple):
    prompt: str
    response: str
    # Indices into `Trajectory.screenshots`. In a malformed row they may be null or out of range.
    image_indices: tuple[int | None, ...]
    # An estimate if the step has a `source`.
    token_count: int
    status: str
    # Required fields that are null or contain nulls.
    missing_fields: tuple[str, ...] = ()
    # The JSON in `UNRENDERED_FIELD`; empty for a step with tokens.
    source: str = ""


@dataclass(frozen=True)
class Trajectory:
    task_id: str
    steps: tuple[Step, ...]
    screenshots: tuple[Screenshot | None, ...]
    metadata_text: str | None
    markers: TemplateMarkers

    @cached_property
    def metadata(self) -> TrajectoryMetadata:
        return parse_metadata(self.metadata_text if len(self.metadata_text or "") <= MAX_TEXT_LENGTH else None)

    @property
    def has_tokens(self) -> bool:
        """If false, the steps have no rendered prompts, and their token counts are estimates."""
        return not (self.steps and self.steps[0].source)

    @cached_property
    def step_sources(self) -> list[dict[str, Any]]:
        return [json.loads(step.source) if step.source else {} for step in self.steps]

    @cached_property
    def observations(self) -> list[str]:
        """The text that each step's actions returned. With tokens it is empty, since the next prompt holds it."""
        parts = ([part for parts, _ in source.get("results", ()) for part in parts] for source in self.step_sources)
        return [replace_surrogates("\n".join(part for part in step if isinstance(part, str))) for step in parts]

    @cached_property
    def is_oversized(self) -> bool:
        texts = (self.task_id, self.metadata_text or "", *(text for step in self.steps for text in step[:2]))
        return len(self.steps) > MAX_STEP_COUNT or max(map(len, texts)) > MAX_TEXT_LENGTH

    @cached_property
    def instruction(self) -> str:
        return parse_instruction(self.steps[0].prompt, self.markers) if self.steps else ""

    @cached_property
    def stripped_responses(self) -> list[str]:
        return [self.markers.strip_end_marker(step.response) for step in self.steps]

    @cached_property
    def responses(self) -> list[ParsedResponse]:
        if self.is_oversized:
            return [ParsedResponse(text[:_OVERSIZED_PREVIEW_LENGTH], "", ()) for text in self.stripped_responses]
        return [parse_response(text) for text in self.stripped_responses]

    @property
    def source_task_id(self) -> str:
        """The run's own task id. It differs from `task_id` if a pairing matched it to another spelling."""
        is_matched = self.task_id and self.metadata.task_id and self.metadata.paired_task_id == self.task_id
        return self.metadata.task_id if is_matched else self.task_id

    def replace_task_id(self, task_id: str) -> Trajectory:
        """Return the trajectory under another spelling of its task id, with the same identity."""
        if task_id == self.task_id:
            return self
        metadata_text = update_metadata_others(self.metadata_text, task_id=self.source_task_id, paired_task_id=task_id)
        return replace(self, task_id=task_id, metadata_text=metadata_text)

    @cached_property
    def content_identity(self) -> str:
        """The run identity, or run_id: a hash of the task id, instruction and responses, independent of tokens."""
        return compute_identity([self.source_task_id, self.instruction, *self.stripped_responses])

    @cached_property
    def identity(self) -> str:
        """The key of decisions: `content_identity`, or the parent's identity if unmodified since steps were removed."""
        parent_identity = self.metadata.parent_identity
        if self.metadata.truncated_identity == self.content_identity and re.fullmatch("[0-9a-f]{32}", parent_identity):
            return parent_identity
        return self.content_identity

    @cached_property
    def original_steps(self) -> Sequence[int]:
        """Each step's index in the trajectory that `identity` names. Decisions refer to steps by these indices."""
        kept_steps = self.metadata.kept_steps
        is_inherited = len(kept_steps) == len(self.steps) and self.identity != self.content_identity
        return kept_steps if is_inherited else range(len(self.steps))

    @cached_property
    def step_screenshots(self) -> list[Screenshot | None]:
        """The screenshot that each step acted on: the last image of its prompt."""
        return [self.get_screenshot(step.image_indices[-1]) if step.image_indices else None for step in self.steps]

    @property
    def is_readable(self) -> bool:
        return bool(self.steps) and all({"prompt", "response"}.isdisjoint(step.missing_fields) for step in self.steps)

    @property
    def final_screenshot(self) -> Screenshot | None:
        """The screenshot after the last action, which newer sources store as a trailing image that no step uses."""
        last_index = len(self.screenshots) - 1
        used_indices = {index for step in self.steps for index in step.image_indices}
        is_final = last_index not in used_indices and (used_indices or not self.has_tokens)
        return self.get_screenshot(last_index) if is_final else None

    @property
    def screen_size(self) -> tuple[int, int] | None:
        return next((screenshot.size for screenshot in self.step_screenshots if screenshot), None)

    def get_screenshot(self, index: int | None) -> Screenshot | None:
        screenshot = self.screenshots[index] if index is not None and 0 <= index < len(self.screenshots) else None
        return screenshot if screenshot and screenshot.is_image else None


@dataclass(frozen=True)
class Pair:
    """A source row, before validation: any value may be null."""

    task_id: str | None
    margin: float | None
    pos_return: float | None
    neg_return: float | None
    n_chosen_steps: int | None
    chosen: Trajectory
    rejected: Trajectory
    has_valid_text: bool = True

    def get_side(self, side: Side) -> Trajectory:
        return self.chosen if side == "chosen" else self.rejected

    @property
    def is_readable(self) -> bool:
        """Whether the row has every value that its identity is computed from."""
        return self.chosen.is_readable and self.rejected.is_readable and self.has_valid_text


def compute_identity(parts: Iterable[str]) -> str:
    """Hash `parts`. Decisions are stored under this hash, so its definition must never change."""
    return hashlib.sha256(json.dumps(list(parts)).encode()).hexdigest()[:32]
