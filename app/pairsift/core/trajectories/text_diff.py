"""Word diffs of the instructions, answers and typed values of two trajectories."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import LCSseq

from pairsift.core.trajectories.outputs import TypedValue

MAX_TOKEN_COUNT = 10_000
# Below this similarity, in percent, two typed values are unrelated and are not compared word by word.
MIN_TYPED_SIMILARITY = 50
# Distinct values per side. Finding each value's counterpart takes quadratic time.
MAX_TYPED_VALUE_COUNT = 200
# A number, a word or one other character, with the whitespace after it. Chinese and Japanese have no spaces.
_TOKEN = re.compile(r"(?:\d+(?:[.,:]\d+)+|[^\W\u3040-\u30ff\u3400-\u9fff]+|.)\s*", re.DOTALL)


class Segment(NamedTuple):
    text: str
    is_different: bool


class TypedValueDiff(NamedTuple):
    step: int
    segments: list[Segment]


def diff_words(text: str, other_text: str) -> list[Segment]:
    """Split `text` into segments, which are different where `other_text` lacks their words. Ignores whitespace."""
    tokens = _TOKEN.findall(text)
    words, other_words = (
        [token.strip() for token in side[:MAX_TOKEN_COUNT]] for side in (tokens, _TOKEN.findall(other_text))
    )
    blocks = LCSseq.opcodes(words, other_words).as_matching_blocks()
    matched_indices = {index for block in blocks for index in range(block.a, block.a + block.size)}
    groups = groupby(enumerate(tokens), lambda item: item[0] not in matched_indices and item[0] < MAX_TOKEN_COUNT)
    return [Segment("".join(token for _, token in group), is_different) for is_different, group in groups]


def diff_typed_values(values: Sequence[TypedValue], other_values: Sequence[TypedValue]) -> list[TypedValueDiff]:
    """Return each distinct value that `other_values` lacks, compared with the most similar one that `values` lacks."""
    first_steps = {value.text: value.step for value in reversed(values)}
    other_texts = dict.fromkeys(value.text for value in other_values)
    candidates = [text for text in other_texts if text not in first_steps][:MAX_TYPED_VALUE_COUNT]
    texts = [text for text in dict.fromkeys(value.text for value in values) if text not in other_texts]
    diffs = []
    for text in texts[:MAX_TYPED_VALUE_COUNT]:
        match = process.extractOne(text, candidates, scorer=fuzz.ratio, score_cutoff=MIN_TYPED_SIMILARITY)
        diffs.append(TypedValueDiff(first_steps[text], diff_words(text, match[0] if match else "")))
    return diffs
