"""Splits user-supplied lists of names, and finds the existing name that a value misspells."""

import difflib
import re
from collections.abc import Container, Iterable

import polars as pl
from polars import col

# The hyphen-minus, and its substitutes from word processors and full-width keyboards, for a character class.
DASHES = "‐‑‒–—−－-"
NAME_SEPARATOR = re.compile(r"[,;，；、|\t\r\n]")
_RELEASE_DATE = re.compile(r"-20\d\d-?\d\d-?\d\d$")
# Shorter names are often one edit from an unrelated name.
MIN_MISSPELLING_LENGTH = 4
# In shorter names, another first letter makes another word, as in gmail, email and mail.
MIN_INITIAL_MISSPELLING_LENGTH = 7
# difflib is too slow for 100,000 task ids, so it sees only this many on each side in sort order.
MAX_NEIGHBOR_COUNT = 300


def split_names(entries: Iterable[str], existing_names: Container[str]) -> list[str]:
    """Trim each entry and split it at separators, unless it is in `existing_names` (lower case) as it is."""
    names: list[str] = []
    for entry in entries:
        existing = [name for name in (entry, entry.strip()) if name.lower() in existing_names]
        names += existing[:1] or map(str.strip, NAME_SEPARATOR.split(entry))
    return list(dict.fromkeys(filter(None, names)))


class NameIndex:
    """Existing names, searchable by a name that is not among them."""

    def __init__(self, names: Iterable[str] | pl.Series) -> None:
        table = pl.Series("name", names, dtype=pl.String).to_frame().filter(col("name") != "")
        self._table = table.with_columns(key=col("name").str.to_lowercase()).sort("key", "name")
        self._digits = self._table["key"].str.replace_all(r"\D+", "")

    def find_misspelled(self, value: str) -> str | None:
        """Return the name that differs from `value` in punctuation and at most one letter.

        Different digits mean a different name: `webarena.17` and `gpt-5.4` misspell neither `webarena.171` nor
        `gpt-5.5`.
        """
        key = _remove_punctuation(value.lower())
        names = self._table["name"].filter(self._digits == _extract_digits(key))
        candidates: list[tuple[str, str]] = [(_remove_punctuation(name.lower()), name) for name in names]
        if key and (equal := [name for other, name in candidates if other == key]):
            return equal[0]
        deletions = _list_deletions(key)
        for other, name in candidates:
            has_same_initial = other[:1] == key[:1] or other[:2] == key[1::-1]
            min_length = MIN_MISSPELLING_LENGTH if has_same_initial else MIN_INITIAL_MISSPELLING_LENGTH
            comparable = abs(len(other) - len(key)) <= 1 and max(len(other), len(key)) >= min_length
            if comparable and not deletions.isdisjoint(_list_deletions(other)):
                return name
        return None

    def find_abbreviated(self, value: str) -> str | None:
        """Return a name that has `value` as a segment: `footgun:loop` for `loop`, but not `gpt-5.5` for `gpt-5`."""
        key = value.lower()
        digits, names = _extract_digits(key), self._filter_containing(key)
        version_digit = "" if key[-1:].isdecimal() else r"|\d"
        matches = names.filter(
            names.str.contains(rf"(?i)(?:^|[._:/ -]){pl.escape_regex(key)}(?:$|[._:/ -]{version_digit})")
        )
        return next((name for name in matches if digits in ("", _extract_digits(_RELEASE_DATE.sub("", name)))), None)

    def find_nearest(self, value: str) -> str | None:
        key = value.lower()
        start = max(0, self._table["key"].search_sorted(key) - MAX_NEIGHBOR_COUNT)
        neighbors: dict[str, str] = dict(self._table.slice(start, 2 * MAX_NEIGHBOR_COUNT).select("key", "name").rows())
        if nearest := difflib.get_close_matches(key, neighbors, n=1):
            return neighbors[nearest[0]]
        return next(iter(self._filter_containing(key)), None) if key else None

    def _filter_containing(self, key: str) -> pl.Series:
        return self._table["name"].filter(self._table["key"].str.contains(key, literal=True))


def _extract_digits(text: str) -> str:
    return re.sub(r"\D+", "", text)


def _remove_punctuation(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)


def _list_deletions(text: str) -> set[str]:
    """Two strings share a member if they differ by one insertion, deletion, substitution or transposition."""
    return {text[:index] + text[index + 1 :] for index in range(len(text) + 1)}
