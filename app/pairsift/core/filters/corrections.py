"""Corrects a whole filter: its invalid terms, and its words that were probably intended as terms."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from pairsift.core.filters import term_suggestions
from pairsift.core.filters.compiler import FilterContext, compile_filter, get_field
from pairsift.core.filters.fields import Field
from pairsift.core.filters.name_validation import NAME_KINDS, NameValidator
from pairsift.core.filters.parser import Group, Node, Term, format_node, list_tokens, parse_filter
from pairsift.errors import UserError

_NUMBER = r"-?\d*\.?\d+"
# As in `0.5<margin` and `0.5 < margin <= 0.9`.
_NUMBER_FIRST = re.compile(
    rf"(?P<number>{_NUMBER}) *(?P<operator>[<>]=?|[≤≥]) *(?P<field>[A-Za-z][\w.]*)"
    rf"(?: *(?P<second_operator>[<>]=?|[≤≥]) *(?P<second_number>{_NUMBER}))?(?![^\s)|])"
)
_MIRRORED_OPERATORS = str.maketrans("<>≤≥", "><≥≤")
# As in `chosen model:gpt-5.5` and `app wechat`.
_SPACED_TERMS = [re.compile(rf'(?P<field>{head})(?P<value>[^\s()|"]+)') for head in (r"\w+ \w+[ :]", r"[\w.-]+ +")]


class Correction(NamedTuple):
    """Replaces the characters from `start` to `end`."""

    start: int
    end: int
    replacement: str


@dataclass(frozen=True)
class FilterCorrector:
    table: pl.DataFrame
    fields: Mapping[str, Field]
    context: FilterContext
    validator: NameValidator

    def list_notices(self, text: str) -> list[str]:
        """Return a sentence for each sequence of words that resembles a term."""
        return [
            f"{text[start:end]} is searched as text. Did you mean {replacement}?"
            for start, end, replacement in self._find_corrections(text, include_terms=False)
        ]

    def correct_filter(self, text: str) -> str | None:
        """Return `text` with all corrections, or None if it has none or would still be invalid."""
        try:
            parse_filter(text)
            corrected = text
            for start, end, replacement in reversed(list(self._find_corrections(text, include_terms=True))):
                head = corrected[:start]
                # Two negations cancel out.
                head = head[:-1] + replacement[1:] if head[-1:] == replacement[0] == "-" else head + replacement
                corrected = head + corrected[end:]
            compile_filter(corrected, self.context, self.fields)
        except UserError:
            return None
        return corrected if corrected != text else None

    def _find_corrections(self, text: str, include_terms: bool) -> Iterator[Correction]:
        position, is_negated = 0, False
        for token_type, start, end in list_tokens(text):
            correction = None
            # The minus sign of a number is lexed as a negation.
            if start >= position and token_type in ("WORD", "_NOT"):
                correction = self._correct_comparison(text, start, is_negated)
            if start >= position and token_type == "WORD":
                correction = correction or self._correct_words(text, start, end)
            if start >= position and token_type == "TERM" and include_terms:
                node = parse_filter(text[start:end])
                if (corrected := self._correct_node(node)) != node:
                    correction = Correction(start, end, format_node(corrected))
            if correction:
                position = correction.end
                yield correction
            is_negated = token_type == "_NOT"

    def _correct_comparison(self, text: str, start: int, is_negated: bool) -> Correction | None:
        if not (match := _NUMBER_FIRST.match(text, start)):
            return None
        terms = match["field"] + match["operator"].translate(_MIRRORED_OPERATORS) + match["number"]
        if match["second_operator"]:
            terms += f" {match['field']}{match['second_operator']}{match['second_number']}"
        is_valid = self._count_matches(terms) is not None
        return Correction(start, match.end(), f"({terms})" if is_negated else terms) if is_valid else None

    def _correct_words(self, text: str, start: int, end: int) -> Correction | None:
        for match in filter(None, (pattern.match(text, start) for pattern in _SPACED_TERMS)):
            name = re.sub("[ -]", "_", match["field"].strip(" :").lower())
            field = get_field(Term(name, ":", ()), self.fields)
            if field is None or field.kind in ("text", "actions"):
                continue
            term = f"{name}:{match['value']}"
            match_count = self._count_matches(term)
            if match_count or (match_count == 0 and field.kind not in NAME_KINDS):
                return Correction(start, match.end(), term)
        state = term_suggestions.suggest_state(text[start:end], self.fields)
        if state and not self._count_matches(text[start:end]):
            return Correction(start, end, format_node(state))
        return None

    def _correct_node(self, node: Node) -> Node:
        if isinstance(node, Group):
            return replace(node, parts=tuple(map(self._correct_node, node.parts)))
        if (field := get_field(node, self.fields)) is None:
            if state := term_suggestions.suggest_state(",".join(node.values), self.fields):
                return state
            name = term_suggestions.find_nearest_name(node.field or "", self.fields)
            return self._correct_node(replace(node, field=name)) if name else node
        if self._count_matches(format_node(node)) is not None:
            return self.validator.correct_names(node)
        if field.kind == "number":
            return term_suggestions.suggest_comparison(node) or node
        if field.kind != "choice" or not node.values:
            return node
        parts = tuple(
            term
            if self._count_matches(format_node(term)) is not None
            else term_suggestions.suggest_choice(term, term.values[0], field, self.fields) or term
            for term in (replace(node, values=(value,)) for value in node.values)
        )
        return Group("any", parts) if len(parts) > 1 else parts[0]

    def _count_matches(self, text: str) -> int | None:
        """Return None if `text` is invalid."""
        try:
            return int(self.table.select(compile_filter(text, self.context, self.fields).sum()).item())
        except UserError:
            return None
