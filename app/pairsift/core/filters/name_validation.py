"""Validates the names in a filter: a misspelled name is an error, and any other absent name is a notice."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

import polars as pl

from pairsift.core.filters.compiler import build_pattern, get_field
from pairsift.core.filters.fields import Field
from pairsift.core.filters.parser import Group, Node, Term, format_node, parse_filter, quote_value, walk_nodes
from pairsift.core.filters.spelling import DASHES, NAME_SEPARATOR, NameIndex
from pairsift.core.pairing.rules import GATES, TAG_SYNONYMS
from pairsift.core.trajectories.responses import Ending
from pairsift.errors import UserError

NAME_KINDS = ("name", "model", "tags")
# By `Field.subject`: the values that are valid on every dataset.
BUILT_IN_VALUES = {
    "tags": (*GATES, *TAG_SYNONYMS, "clean"),
    "gates": (*GATES, "clean"),
    "platform": ("mobile", "desktop"),
    "ending": tuple(map(str, Ending)),
}
# Subjects that have no values but the built-in ones.
CLOSED_SUBJECTS = ("gates", "ending")
IDENTITY_LENGTH = 32
MAX_NOTICE_COUNT = 10


@dataclass(frozen=True)
class UnmatchedValue:
    """One value of a term that no row of the table has."""

    term: Term
    field: Field
    is_excluded: bool

    @property
    def value(self) -> str:
        return self.term.values[0]

    @property
    def has_wildcard(self) -> bool:
        return "*" in self.value and self.value not in self.term.literal


class NameValidator:
    """Validates filters on `table`, whose rows are each a `noun`: "pair" or "run".

    `load_workspace_values` returns the values of a `Field.subject` in all datasets of the workspace.
    """

    def __init__(
        self,
        table: pl.DataFrame,
        fields: Mapping[str, Field],
        noun: str,
        load_workspace_values: Callable[[str], list[str]],
    ) -> None:
        self._table, self._fields, self._noun = table, fields, noun
        self._load_workspace_values = cache(lambda subject: pl.Series(load_workspace_values(subject), dtype=pl.String))
        self._indexes: dict[tuple[str, ...], NameIndex] = {}

    def validate_names(self, node: Node, strict_exclusions: bool = False) -> None:
        """Raise `UserError` for a value that cannot exist, or that misspells a name and is nowhere in the workspace.

        With `strict_exclusions`, every excluded value must be somewhere in the workspace.
        """
        for unmatched in self._find_unmatched_values(node):
            text = format_node(unmatched.term)
            if constraint := _describe_violated_constraint(unmatched):
                raise UserError(f"{text} cannot exist: {constraint}.{self._format_suggestion(unmatched)}")
            is_required = strict_exclusions and unmatched.is_excluded
            if (is_required or self._find_intended_name(unmatched)) and not self._exists_in_workspace(unmatched):
                hint = self._format_suggestion(unmatched)
                raise UserError(f"No {self._noun} has {text}.{hint} Correct the value or remove it.")

    def list_notices(self, node: Node, compile_filter: Callable[[str], pl.Expr]) -> list[str]:
        """Return a sentence for each name that matches nothing and each exclusion that excludes nothing."""
        unmatched_values = list(self._find_unmatched_values(node))
        notices = []
        for unmatched in unmatched_values[:MAX_NOTICE_COUNT]:
            text = format_node(unmatched.term)
            effect = f"-{text} excludes nothing" if unmatched.is_excluded else f"{text} matches nothing"
            notices.append(f"{effect}: no {self._noun} has it.{self._format_suggestion(unmatched)}")
        if omitted_count := len(unmatched_values[MAX_NOTICE_COUNT:]):
            notices.append(f"{omitted_count:,} more values match nothing.")
        for part, is_excluded in walk_nodes(node):
            for text in map(format_node, self._split_exclusion(part) if is_excluded else []):
                if not self._table.select(compile_filter(text).any()).item():
                    notices.append(f"-{text} excludes nothing: no {self._noun} matches it.")
            if _is_negation_word(part):
                notices.append(f"{format_node(part)} is searched as text. To exclude a word, write -word.")
        return list(dict.fromkeys(notices))

    def correct_names(self, term: Term) -> Node:
        """Return `term` with the suggested name for each value that matches nothing."""
        names = {unmatched.value: self._suggest_name(unmatched) for unmatched in self._find_unmatched_values(term)}
        if not any(names.values()):
            return term
        values = (names.get(value) or format_node(replace(term, field=None, values=(value,))) for value in term.values)
        return parse_filter(f"{term.field}:{','.join(values)}")

    def _split_exclusion(self, node: Node) -> list[Node]:
        """Return the parts of an excluded node that `_find_unmatched_values` does not cover."""
        if isinstance(node, Group):
            return [node] if node.kind == "all" else []
        field = get_field(node, self._fields)
        if field and (field.kind in NAME_KINDS or _is_row_list(node)):
            return []
        if field and field.kind in ("choice", "task_list"):
            return [replace(node, values=(value,)) for value in dict.fromkeys(node.values)]
        return [node]

    def _find_unmatched_values(self, node: Node) -> Iterator[UnmatchedValue]:
        for term, is_excluded in walk_nodes(node):
            if isinstance(term, Group) or not term.values or not (field := get_field(term, self._fields)):
                continue
            values = list(dict.fromkeys(term.values))
            if _is_row_list(term):
                values = [value for value in values if not (value.isdecimal() and float(value) < len(self._table))]
            elif field.kind in NAME_KINDS:
                # Scan the column once for all values, then test each value against the matches.
                names = self._select_names(field)
                names = names.filter(names.str.contains(build_pattern(field, values, term.literal)))
                values = [value for value in values if not _contains_value(names, field, value, term)]
            else:
                continue
            yield from (UnmatchedValue(replace(term, values=(value,)), field, is_excluded) for value in values)

    def _select_names(self, field: Field) -> pl.Series:
        return pl.concat([self._table[column].unique() for column in field.columns]).drop_nulls()

    def _exists_in_workspace(self, unmatched: UnmatchedValue) -> bool:
        field = unmatched.field
        if field.kind not in NAME_KINDS:
            return False
        if not unmatched.value or _is_built_in(unmatched):
            return True
        return _contains_value(self._load_workspace_values(field.subject), field, unmatched.value, unmatched.term)

    def _list_names(self, field: Field) -> pl.Series:
        """Return each spelling that `field` accepts for a value in the table, and the built-in values."""
        names = self._select_names(field)
        if field.kind == "tags":
            names = pl.Series([tag for tags in names for tag in tags.split(",")], dtype=pl.String)
        elif field.kind == "model":
            names = pl.concat([names, names.str.replace(".*/", "")])
        return pl.concat([names, pl.Series(BUILT_IN_VALUES.get(field.subject, ()), dtype=pl.String)])

    def _get_index(self, field: Field) -> NameIndex:
        key = (field.kind, *field.columns)
        if key not in self._indexes:
            self._indexes[key] = NameIndex(self._list_names(field))
        return self._indexes[key]

    def _find_intended_name(self, unmatched: UnmatchedValue) -> str | None:
        """Return the name that the value misspells or abbreviates, formatted for a filter."""
        field, value = unmatched.field, unmatched.value
        if field.kind not in NAME_KINDS or field.subject == "identity" or not value or _is_built_in(unmatched):
            return None
        if unmatched.has_wildcard:
            prefix, _, suffix = value.partition("*")
            lengths = (len(prefix) - 1, len(prefix), len(prefix) + 1)
            names = self._list_names(field)
            prefixes = NameIndex(pl.concat([names.str.head(length).unique() for length in lengths if length > 0]))
            name = prefixes.find_misspelled(prefix) if prefix and not suffix else None
            return name and f"{name}*"
        index = self._get_index(field)
        name = index.find_misspelled(value) or index.find_abbreviated(value)
        pieces = [piece.strip() for piece in NAME_SEPARATOR.split(value)]
        is_list = len(pieces) > 1 and self._list_names(field).str.contains(build_pattern(field, pieces, pieces)).any()
        if not name and is_list:
            # Several names in one value. In `rejected_tags`, that is one valid name.
            return None if (field.kind, field.subject) == ("name", "tags") else ",".join(map(quote_value, pieces))
        if not name and field.kind == "model" and "/" in value:
            # An owner, where the data gives the model without one.
            bare_names = {model.lower(): model for model in self._select_names(field)}
            name = bare_names.get(value.lower().rpartition("/")[2])
        return name and quote_value(name)

    def _format_suggestion(self, unmatched: UnmatchedValue) -> str:
        name = self._suggest_name(unmatched)
        return f" Did you mean {unmatched.term.field}:{name}?" if name else ""

    def _suggest_name(self, unmatched: UnmatchedValue) -> str | None:
        field = unmatched.field
        if field.kind not in NAME_KINDS or _is_built_in(unmatched):
            return None
        if field.subject == "identity":
            identities = self._select_names(field)
            name = next(iter(identities.filter(identities.str.starts_with(unmatched.value.lower()[:8]))), None)
        elif not (name := self._find_intended_name(unmatched)):
            nearest = self._get_index(field).find_nearest(unmatched.value)
            name = nearest and quote_value(nearest)
        return name


def _is_row_list(term: Term) -> bool:
    return term.field == "row" and term.operator == ":" and not any(".." in value for value in term.values)


def _is_negation_word(node: Node) -> bool:
    return isinstance(node, Term) and not node.field and bool(re.fullmatch(f"(?i)not|[!{DASHES}]", node.values[0]))


def _contains_value(names: pl.Series, field: Field, value: str, term: Term) -> bool:
    return not names.is_empty() and bool(names.str.contains(build_pattern(field, [value], term.literal)).any())


def _is_built_in(unmatched: UnmatchedValue) -> bool:
    values = BUILT_IN_VALUES.get(unmatched.field.subject)
    names = pl.Series([*values, ""] if values else [], dtype=pl.String)
    return _contains_value(names, unmatched.field, unmatched.value, unmatched.term)


def _describe_violated_constraint(unmatched: UnmatchedValue) -> str | None:
    subject, value = unmatched.field.subject, unmatched.value
    if subject in CLOSED_SUBJECTS and not _is_built_in(unmatched):
        return f"the values are {', '.join(BUILT_IN_VALUES[subject])}"
    if subject == "row" and not value.isdecimal():
        return "a row is an integer from 0"
    if subject == "identity" and not (
        unmatched.has_wildcard or re.fullmatch(f"(?i)[0-9a-f]{{{IDENTITY_LENGTH}}}", value)
    ):
        return f"an identity has {IDENTITY_LENGTH} hexadecimal digits"
    return None
