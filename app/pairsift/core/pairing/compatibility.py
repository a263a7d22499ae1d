"""Detecting different tokenizers from stored text and token ids alone, without loading a tokenizer."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from pairsift.core.trajectories.template_markers import TemplateMarkers

# Tokens do not span these positions: before a space, at the start of a line, and around a number.
_PIECE_BOUNDARY = re.compile(r"(?<=\S)(?= )|(?<=\n)(?=[^\s/])|(?<=\d)(?=\D)|(?<=[^\d\s])(?=\d)")
# A few responses with stale token ids do not indicate another tokenizer.
MAX_CONFLICT_FRACTION = 0.01

# Token ids by response text.
type TokenSample = Mapping[str, Sequence[int]]


def find_marker_token_ids(responses: Iterable[tuple[str, Sequence[int]]], markers: TemplateMarkers) -> dict[str, int]:
    """Return the token ids of the strings that have a fixed position in most responses."""
    ids_by_marker: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for text, tokens in responses:
        if len(tokens) < 4 or not markers.has_end_marker(text):
            continue
        end_index = -1 if text.endswith(markers.end) else -2
        ids_by_marker[markers.end][text] = tokens[end_index]
        if text.startswith("Action: "):
            ids_by_marker["Action"][text] = tokens[0]
        if text.rstrip().endswith("\n</tool_call>" + markers.end):
            ids_by_marker["</tool_call>"][text] = tokens[end_index - 1]
    # An id is reliable only if it is constant over at least 2 distinct responses.
    return {
        marker: min(ids.values())
        for marker, ids in ids_by_marker.items()
        if len(ids) > 1 and len(set(ids.values())) == 1
    }


def find_token_conflict(first: TokenSample, second: TokenSample) -> str | None:
    """Return a response whose token ids contradict the other sample, or None if one tokenizer fits both."""
    vocabularies = _PieceVocabulary(first), _PieceVocabulary(second)
    for source, target in (vocabularies, vocabularies[::-1]):
        # A response that contradicts its own sample is corrupt, and no evidence of a tokenizer.
        conflicts = [
            text
            for text, ids in source.sample.items()
            if source.is_consistent(text, ids) and not target.is_consistent(text, ids)
        ]
        if len(conflicts) > MAX_CONFLICT_FRACTION * len(source.sample):
            return conflicts[0]
    return None


class _PieceVocabulary:
    """For each piece of text, a superset of its token ids: those in at least half of the responses that contain it."""

    def __init__(self, sample: TokenSample) -> None:
        self.sample = sample
        id_sets_by_piece: defaultdict[str, list[set[int]]] = defaultdict(list)
        for text, ids in sample.items():
            id_set = set(ids)
            for piece in set(_PIECE_BOUNDARY.split(text)):
                id_sets_by_piece[piece].append(id_set)
        self._ids_by_piece = {
            piece: {id for id, count in Counter(chain.from_iterable(id_sets)).items() if 2 * count >= len(id_sets)}
            for piece, id_sets in id_sets_by_piece.items()
        }

    def is_consistent(self, text: str, ids: Sequence[int]) -> bool:
        """Each piece in the vocabulary requires one of its ids; each remaining id, one byte of another piece."""
        pieces = _PIECE_BOUNDARY.split(text)
        common_pieces = [piece for piece in pieces if piece in self._ids_by_piece]
        other_byte_count = sum(len(piece.encode()) for piece in pieces if piece not in self._ids_by_piece)
        expected_ids = set[int]().union(*map(self._ids_by_piece.__getitem__, common_pieces))
        matched_count = sum(id in expected_ids for id in ids)
        return matched_count >= max(len(common_pieces), len(ids) - other_byte_count)
