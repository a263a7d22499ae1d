"""The content of a step that determines its score, and the key under which the score is stored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pairsift.formats.arrow.pairs import SideContent
from pairsift.formats.arrow.steps import decode_strings, get_step_fields
from pairsift.formats.images import compute_content_hash


@dataclass(frozen=True, eq=False)
class ScoringStep:
    prompt: str
    # The keys of the prompt's screenshots, in order. Each contains the hash of the image's bytes.
    images: tuple[str, ...]
    response: str
    response_tokens: np.ndarray
    prompt_tokens: np.ndarray | None

    @cached_property
    def key(self) -> str:
        """Score files are matched by this hash, so its definition never changes."""
        hashes = ",".join(image.partition(".")[0] for image in self.images)
        parts = self.prompt.encode(), hashes.encode(), self.response_tokens.astype("<i8").tobytes()
        return compute_content_hash(b"".join(len(part).to_bytes(8) + part for part in parts))


def extract_scoring_steps(side: SideContent) -> list[ScoringStep]:
    """`side` must not be malformed."""
    fields = get_step_fields(side.steps)
    images = [screenshot.key if screenshot else "" for screenshot in side.screenshots]
    columns = (fields[name] for name in ("image_indices", "response_tokens", "prompt_tokens"))
    return [
        ScoringStep(
            prompt or "",
            tuple(images[index] for index in indices.as_py() or ()),
            response or "",
            np.from_dlpack(tokens.values) if tokens.is_valid else np.empty(0, np.int64),
            np.from_dlpack(prompt_tokens.values) if prompt_tokens.is_valid and len(prompt_tokens) else None,
        )
        for prompt, response, indices, tokens, prompt_tokens in zip(
            decode_strings(fields["prompt"]), decode_strings(fields["response"]), *columns, strict=True
        )
    ]
