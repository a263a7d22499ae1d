"""Splitting token sequences into segments, so that a prefix that several of them share is computed once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

# A segment costs one more call of every layer, which takes a GPU about as long as this many tokens.
MIN_SAVED_TOKEN_COUNT = 512


@dataclass(frozen=True)
class Segment:
    """Positions `start` to `end` of the sequences `keys`, which agree up to `end`. Some may end before it."""

    start: int
    tokens: np.ndarray
    keys: list[str]
    children: list[Segment]

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


def build_segments(sequences: dict[str, np.ndarray], start: int = 0) -> list[Segment]:
    """Return the trees of segments that cover `sequences` from `start`, up to which they agree."""
    if not sequences:
        return []
    longest = max(sequences.values(), key=len)
    differences = (np.flatnonzero(tokens != longest[: len(tokens)]) for tokens in sequences.values())
    end = min((int(indices[0]) for indices in differences if len(indices)), default=len(longest))
    continuing_count = sum(len(tokens) > end for tokens in sequences.values())
    is_shared = not continuing_count or (end - start) * (continuing_count - 1) >= MIN_SAVED_TOKEN_COUNT
    branches: dict[int, dict[str, np.ndarray]] = {}
    for key, tokens in sequences.items():
        if len(tokens) > end or not is_shared:
            branches.setdefault((tokens if len(tokens) > end else longest)[end], {})[key] = tokens
    children = [child for branch in branches.values() for child in build_segments(branch, end if is_shared else start)]
    return [Segment(start, longest[start:end], list(sequences), children)] if is_shared else children


def iterate_segments(segments: list[Segment]) -> Iterator[Segment]:
    """Yield each segment before its children."""
    for segment in segments:
        yield segment
        yield from iterate_segments(segment.children)
