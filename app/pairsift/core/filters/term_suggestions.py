"""Finds the term that an invalid term of a filter was probably intended to be."""

import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from pairsift.core.filters.fields import Field
from pairsift.core.filters.parser import Group, Node, Term
from pairsift.utils.text import normalize_decimal

# The fields whose values users write under another field's name, as in `status:vetoed` and `is:length_skew`.
STATE_FIELD_NAMES = ("is", "signal")
_NEGATIVE_PREFIX = re.compile("un|no[nt]|no_")
_OPERATOR_CORRECTIONS = {":>": ">=", ":<": "<=", "<>": ":"}


def find_nearest_name(name: str, candidates: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), candidates, n=1, cutoff=0.5)), None)


def normalize_choice(value: str) -> str:
    return value.lower().replace("-", "_")


def suggest_state(value: str, fields: Mapping[str, Field]) -> Node | None:
    """Return the term of `STATE_FIELD_NAMES` that has exactly `value`, or its opposite, as a choice."""
    value = normalize_choice(value)
    prefix = _NEGATIVE_PREFIX.match(value)
    opposite = value[prefix.end() :].removeprefix("_") if prefix else None
    for name in filter(fields.__contains__, STATE_FIELD_NAMES):
        if value in fields[name].choices:
            return Term(name, ":", (value,))
        if opposite and opposite in fields[name].choices:
            return Group("not", (Term(name, ":", (opposite,)),))
    return None


def suggest_choice(term: Term, value: str, field: Field, fields: Mapping[str, Field]) -> Node | None:
    """Return the replacement for one unknown `value` of `term`."""
    if state := suggest_state(value, fields):
        return state
    value = normalize_choice(value)
    if not (nearest := find_nearest_name(value, field.choices)):
        return None
    corrected = replace(term, values=(nearest,))
    is_opposite = bool(_NEGATIVE_PREFIX.match(value)) != bool(_NEGATIVE_PREFIX.match(nearest))
    return Group("not", (corrected,)) if is_opposite else corrected


def suggest_comparison(term: Term) -> Node | None:
    """Correct `=>`, `=<` and `<>`, a decimal comma and a percentage."""
    text = ",".join(term.values)
    operator = _OPERATOR_CORRECTIONS.get(term.operator + text[:1])
    number = normalize_decimal(text[1:] if operator else text)
    if not re.fullmatch(r"-?\d*\.?\d+", number):
        return None
    corrected = replace(term, operator=operator or term.operator, values=(number,))
    return Group("not", (corrected,)) if operator == ":" else corrected
