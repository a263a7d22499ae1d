"""Autocompletion of field names and values in a filter."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from pairsift.core.audit.signals import SIGNALS
from pairsift.core.audit.trajectory_signals import TRAJECTORY_SIGNALS
from pairsift.core.exports.selection import EXCLUSION_CAUSES
from pairsift.core.fields.columns import FIELD_PREFIXES
from pairsift.core.fields.distributions import is_free_text
from pairsift.core.filters.facets import COUNTABLE_KINDS, count_field_values
from pairsift.core.filters.fields import FIELD_ALIASES, FIELDS, Field
from pairsift.core.filters.parser import quote_value

MAX_OPTION_COUNT = 40
_CLOSED_QUOTES = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)
_LAST_TOKEN = re.compile(r'(?:^|[\s(|])[-!]?(?:(?P<field>[\w.]+)[:：](?:[^\s(),|"]*,)*)?(?P<part>"[^"]*|[^\s(),|"]*)\Z')


@dataclass(frozen=True)
class CompletionOption:
    text: str
    help: str = ""
    pairs: int | None = None


@dataclass(frozen=True)
class Completion:
    # The suffix of the input that an option replaces.
    replaces: str
    options: list[CompletionOption]


def complete_filter(
    text: str, pairs: pl.DataFrame, task_lists: Iterable[str], fields: Mapping[str, Field] = FIELDS
) -> Completion:
    """`text` is the filter up to the caret, and `task_lists` are the names of the saved lists."""
    match = _LAST_TOKEN.search(_CLOSED_QUOTES.sub(lambda quoted: "_" * len(quoted[0]), text))
    if match is None or not text.endswith(match["part"]):
        return Completion("", [])
    fragment, name = match["part"].lower(), (match["field"] or "").lower()
    if name:
        options = _list_values(name, fragment.removeprefix('"'), pairs, task_lists, fields)
    else:
        options = _list_fields(fragment, fields)
    options.sort(key=lambda option: not option.text.lower().startswith(fragment))
    return Completion(match["part"], options[:MAX_OPTION_COUNT] if fragment or name else options)


def _list_fields(fragment: str, fields: Mapping[str, Field]) -> list[CompletionOption]:
    """Return the fields that contain `fragment` and, from 3 characters, the states and signals too."""
    options = [CompletionOption(f"{name}:", field.help) for name, field in fields.items() if fragment in name]
    for name in ("is", "signal") if len(fragment) > 2 else ():
        values = [value for value in fields[name].choices if fragment in value] if name in fields else []
        options += [CompletionOption(f"{name}:{value}", _get_help_text(name, value)) for value in values]
    return options


def _list_values(
    name: str, fragment: str, pairs: pl.DataFrame, task_lists: Iterable[str], fields: Mapping[str, Field]
) -> list[CompletionOption]:
    name = FIELD_ALIASES.get(name, name)
    kind = fields[name].kind if name in fields else None
    if kind == "task_list":
        return [CompletionOption(quote_value(list_name)) for list_name in task_lists if fragment in list_name.lower()]
    if kind and name.startswith(FIELD_PREFIXES) and is_free_text(pairs[fields[name].columns[0]]):
        return []
    counts = count_field_values(pairs.lazy(), name, fragment, fields) if kind in COUNTABLE_KINDS else []
    return [CompletionOption(quote_value(item.value), _get_help_text(name, item.value), item.pairs) for item in counts]


def _get_help_text(name: str, value: str) -> str:
    if name == "signal":
        return (SIGNALS.get(value) or TRAJECTORY_SIGNALS[value]).description
    return EXCLUSION_CAUSES[value] if name == "left_out" else ""
