"""Compiles a filter to a Polars expression over the pair table, and parses sort keys."""

import math
import operator
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

import polars as pl
from polars import col

from pairsift.core.audit.signals import SIGNALS
from pairsift.core.fields.columns import FIELD_PREFIXES, list_field_columns
from pairsift.core.filters.fields import FIELD_ALIASES, FIELDS, Field
from pairsift.core.filters.parser import Group, Node, Term, format_node, parse_filter, walk_nodes
from pairsift.core.filters.spelling import DASHES
from pairsift.core.filters.term_suggestions import (
    find_nearest_name,
    normalize_choice,
    suggest_choice,
    suggest_comparison,
    suggest_state,
)
from pairsift.core.pairing.rules import normalize_tag
from pairsift.errors import UserError

COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
# Pages show three decimals, so `margin:0.667` must match the values that round to it.
DISPLAY_DECIMALS = 3
# Each term scans the pair table. A comma-separated list of names or numbers counts as one term.
MAX_TERM_COUNT = 100
MAX_WILDCARD_COUNT = 20
SORT_ALIASES = {"suspect": "-suspicion", "random": "{noun}_id"}


class FilterContext(Protocol):
    """The data that a filter needs besides the pair table."""

    def search_trajectories(self, text: str, actions_only: bool) -> pl.Series: ...

    def load_task_lists(self) -> dict[str, list[str]]: ...


def compile_filter(text: str, context: FilterContext, fields: Mapping[str, Field] = FIELDS) -> pl.Expr:
    """The expression is never null, so a negation matches exactly the other rows."""
    node = parse_filter(text)
    count = sum(len(term.values) if term.field in ("action", "touches") else 1 for term in _list_terms(node))
    if count > MAX_TERM_COUNT:
        raise UserError(f"The filter has more than {MAX_TERM_COUNT} terms ({count}). Join values, as in task:a,b,c.")
    return _compile_node(node, context, fields)


def filter_needs_screenshots(text: str) -> bool:
    """Return whether the filter's result can change until the screenshot scan ends."""
    names = [name for name, signal in SIGNALS.items() if signal.needs_screenshots]
    screenshot_terms = {("is", "suspect"), *(("signal", name) for name in names)}
    return any(
        term.field in ("suspicion", "signal_weight") or (term.field, normalize_choice(value)) in screenshot_terms
        for term in _list_terms(parse_filter(text))
        for value in term.values
    )


def filter_refers_to_export(text: str) -> bool:
    """Return whether the filter tests if a pair is in the default export."""
    terms = [term for term in _list_terms(parse_filter(text)) if term.field == "is"]
    return any(normalize_choice(value) in ("exported", "left_out") for term in terms for value in term.values)


def parse_sort_key(sort: str, fields: Mapping[str, Field] = FIELDS, noun: str = "pair") -> tuple[str, bool]:
    """Return the column and whether the order is descending. `random` sorts by identity, a stable hash."""
    sort = sort.strip().lower() or "row"
    sort = SORT_ALIASES[sort].format(noun=noun) if sort in SORT_ALIASES else sort
    name = FIELD_ALIASES.get(sort.removeprefix("-"), sort.removeprefix("-"))
    sortable = [name for name, field in fields.items() if field.columns]
    if name not in sortable:
        hint = format_suggestion(name, [*SORT_ALIASES, *sortable])
        raise UserError(f"{noun.capitalize()}s cannot be sorted by {name}. {hint}")
    return fields[name].columns[0], sort.startswith("-")


def match_task_ids(task_ids: Iterable[str]) -> pl.Expr:
    """Match pairs whose `task_id` or `evaluation_task` is in `task_ids`, ignoring case."""
    lowercase_ids = pl.Series([task_id.lower() for task_id in task_ids if task_id], dtype=pl.String).implode()
    return pl.any_horizontal(col("task_id", "evaluation_task").str.to_lowercase().is_in(lowercase_ids))


def match_field_values(field_name: str, values: Iterable[str]) -> pl.Expr:
    """Compile `field_name:a,b` for a field of kind name, model or tags."""
    return _match_pattern(FIELDS[field_name], [value.strip() for value in values])


def format_suggestion(name: str, candidates: Collection[str], fallback: str = "") -> str:
    if nearest := find_nearest_name(name, candidates):
        return f"Did you mean {nearest}?"
    return fallback or f"Choose from {', '.join(candidates) or 'none yet'}."


def get_field(term: Term, fields: Mapping[str, Field]) -> Field | None:
    return fields.get(term.field or "") or fields.get(FIELD_ALIASES.get(term.field or "", ""))


def _list_terms(node: Node) -> list[Term]:
    return [part for part, _ in walk_nodes(node) if isinstance(part, Term)]


def _compile_node(node: Node, context: FilterContext, fields: Mapping[str, Field]) -> pl.Expr:
    if isinstance(node, Group):
        parts = [_compile_node(part, context, fields) for part in node.parts]
        if node.kind == "not":
            return ~parts[0]
        if not parts:
            return col("row").is_not_null()
        return pl.any_horizontal(parts) if node.kind == "any" else pl.all_horizontal(parts)
    if node.field is None:
        return _compile_text_search(node.values[0], context, actions_only=False)
    field = get_field(node, fields)
    if field is None:
        if node.field.startswith(FIELD_PREFIXES):
            hint = format_suggestion(node.field, list_field_columns(fields))
            raise UserError(f"This dataset has no {node.field}. {hint} Add fields with `pairsift fields import`.")
        # There are too many fields to list them all.
        hint = format_suggestion(node.field, fields, fallback="Check its spelling.")
        hint = _format_term_suggestion(suggest_state(",".join(node.values), fields)) or hint
        raise UserError(f"There is no field {node.field}. {hint} To search for text, put it in quotes.")
    if not node.values:
        raise UserError(f"{node.field} needs a value: {field.help}. {_describe_values(node, field)}")
    if node.operator != ":" and field.kind != "number":
        raise UserError(f"{node.field} is not a number, so {node.operator} does not apply. Write {node.field}:VALUE.")
    if field.kind == "number":
        numbers = map(col, field.columns) if field.computed is None else [field.computed]
        conditions = [_compile_comparison(number, node) for number in numbers]
    elif field.kind in ("choice", "actions", "task_list"):
        conditions = [_compile_value(field, node, value, context, fields) for value in dict.fromkeys(node.values)]
    else:
        conditions = [_match_pattern(field, node.values, node.literal)]
    return pl.any_horizontal(conditions).fill_null(False)


def _compile_value(
    field: Field, term: Term, value: str, context: FilterContext, fields: Mapping[str, Field]
) -> pl.Expr:
    if field.kind == "choice":
        if (name := normalize_choice(value)) not in field.choices:
            hint = _format_term_suggestion(suggest_choice(term, value, field, fields))
            raise UserError(f"{term.field}:{value} is unknown. {hint or _describe_values(term, field)}")
        return field.choices[name]
    if field.kind == "actions":
        return _compile_text_search(value, context, actions_only=True)
    task_lists = {name.lower(): task_ids for name, task_ids in context.load_task_lists().items()}
    if value.lower() not in task_lists:
        raise UserError(f"There is no saved list of tasks named {value}. {format_suggestion(value, task_lists)}")
    return match_task_ids(task_lists[value.lower()])


def _format_term_suggestion(node: Node | None) -> str:
    return f"Did you mean {format_node(node)}?" if node else ""


def _describe_values(term: Term, field: Field) -> str:
    if field.kind == "choice":
        return f"Choose from {', '.join(field.choices)}."
    if field.kind == "number":
        return f"For example, {term.field}>0.5 or {term.field}:1..3."
    return f'Write {term.field}:VALUE, or {term.field}:"two words".'


def _compile_text_search(text: str, context: FilterContext, actions_only: bool) -> pl.Expr:
    trajectory_ids = context.search_trajectories(text.lower(), actions_only).implode()
    return col("chosen_id").is_in(trajectory_ids) | col("rejected_id").is_in(trajectory_ids)


def build_pattern(field: Field, values: Iterable[str], literal: Collection[str] = ()) -> str:
    """Return the regular expression for `field:a,b`. In the values that are in `literal`, * is not a wildcard."""
    return "(?is)" + "|".join(_build_value_pattern(field, value, value not in literal) for value in values)


def _match_pattern(field: Field, values: Iterable[str], literal: Collection[str] = ()) -> pl.Expr:
    pattern = build_pattern(field, values, literal)
    return pl.any_horizontal(col(column).str.contains(pattern) for column in field.columns)


def _build_value_pattern(field: Field, value: str, has_wildcards: bool) -> str:
    pieces = value.split("*") if has_wildcards else [value]
    if len(pieces) > MAX_WILDCARD_COUNT + 1:
        raise UserError(f"A value has more than {MAX_WILDCARD_COUNT} wildcards. Quote it to match a literal *.")
    separators = f"[_{DASHES}]" if field.kind == "tags" else f"[{DASHES}]"
    if field.subject == "gates":
        pieces = [normalize_tag(piece.lower()) for piece in pieces]
    escaped = (separators.join(map(pl.escape_regex, re.split(separators, piece))) for piece in pieces)
    body = ("[^,]*" if field.kind == "tags" else ".*").join(escaped)
    if field.kind == "tags":
        return "^$" if value.lower() == "clean" else f"(?:^|,){body}(?:,|$)"
    return {"text": body, "model": f"(?:^|/){body}$"}.get(field.kind, f"^{body}$")


def _compile_comparison(column: pl.Expr, term: Term) -> pl.Expr:
    column = column.cast(pl.Float64)
    if term.operator != ":":
        result: pl.Expr = COMPARISONS[term.operator](column, _parse_number(term, term.values[0]))
        return result
    ranges = {_parse_range(term, value) for value in term.values if ".." in value}
    conditions = [column.is_between(start, stop) for start, stop in ranges]
    if numbers := [_parse_number(term, value) for value in term.values if ".." not in value]:
        conditions.append(column.is_in(numbers))
        # The user's own numbers can have any scale, so they are not rounded.
        if not (term.field or "").startswith(FIELD_PREFIXES):
            conditions.append(column.round(DISPLAY_DECIMALS).is_in(numbers))
    return pl.any_horizontal(conditions)


def _parse_range(term: Term, value: str) -> tuple[float, float]:
    low, _, high = value.partition("..")
    start = -math.inf if low in ("", "*") else _parse_number(term, low)
    stop = math.inf if high in ("", "*") else _parse_number(term, high)
    if start > stop:
        raise UserError(f"The range {term.field}:{value} is reversed. Write {term.field}:{high}..{low}.")
    return start, stop


def _parse_number(term: Term, text: str) -> float:
    try:
        number = float(re.sub(f"[{DASHES}]", "-", text))
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (term.operator != ":" and len(term.values) > 1):
        examples = f"{term.field}>0.5 or {term.field}:1..3"
        message = f"{term.field} takes a number, such as {examples}, not {','.join(term.values)!r}."
        raise UserError(f"{message} {_format_term_suggestion(suggest_comparison(term))}".rstrip())
    return number
