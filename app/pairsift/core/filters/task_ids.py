"""Extracts task ids from user-supplied text."""

import re
from collections.abc import Container

import polars as pl

from pairsift.core.filters.spelling import DASHES, NAME_SEPARATOR

_BULLET = re.compile(rf"^(?:[*•+{DASHES}]|\d+[.)])\s+(?:\[[ xX]?\]\s+)?")
_ANNOTATION = re.compile(rf"\s+(?:[(\[#]|//|[{DASHES}]+\s).*|（.*|:\s.*", re.DOTALL)
_REMARK = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\s(?:#|//).*", re.DOTALL)
_QUOTES = "\"'`“”‘’\u200b\ufeff"
# As in wechat.Send and osworld_chrome_0a1b2c3d.
_QUALIFIED_ID = re.compile(r"[^\W\d_]{2}\w*[._]\w")
# As in MarkorCreateNote, task17 and 171.
_UNQUALIFIED_ID = re.compile(r"[a-z][A-Z]|\d")


def list_task_ids(pairs: pl.DataFrame) -> set[str]:
    """Return the tasks of `pairs`, and the evaluation tasks that they derive from."""
    return {*pairs["task_id"].unique(), *pairs["evaluation_task"].unique()} - {""}


def extract_task_ids(text: str, existing_ids: Container[str]) -> list[str]:
    """Return the ids in `text` without bullets, quotes and annotations, or [] for prose.

    `existing_ids` are a dataset's ids in lower case. Other ids are recognized by their form.
    """
    if not text or text.lower() in existing_ids:
        return [text] if text else []
    pieces = NAME_SEPARATOR.split(re.sub(r"\s\([^()]*\)(?=\s*[,;|])", "", text))
    if len(pieces) > 1:
        return [task_id for piece in pieces for task_id in extract_task_ids(piece.strip(), existing_ids)]
    text = _BULLET.sub("", text)
    # An id can also follow a label or another id's annotation, and dropping it would export its task.
    words = [word.strip(_QUOTES + ".:") for word in _REMARK.sub(" ", text).split()[1:]]
    later_ids = [word for word in words if is_qualified_id(word) or _is_existing_id(word, existing_ids)]
    return list(dict.fromkeys([*_extract_leading_ids(text, existing_ids), *later_ids]))


def _extract_leading_ids(text: str, existing_ids: Container[str]) -> list[str]:
    head = _ANNOTATION.sub("", text).strip(_QUOTES)
    if head.lower() in existing_ids:
        return [head]
    words = [word.strip(_QUOTES) for word in head.split()]
    if head == text.strip(_QUOTES) and len(words) == 1:
        return [head.rstrip(".:") or head]
    if words and all(map(has_id_form, words)):
        return words
    all_words = [word.strip(_QUOTES + "()[].:") for word in text.split()]
    has_existing_id = any(_is_existing_id(word, existing_ids) for word in all_words)
    follows_label = is_qualified_id(text.partition(": ")[2])
    if has_existing_id or follows_label or (words and _QUALIFIED_ID.search(words[0])):
        return [word for word in all_words if word.lower() in existing_ids or _QUALIFIED_ID.search(word)]
    return []


def _is_existing_id(word: str, existing_ids: Container[str]) -> bool:
    """In prose, a number that equals an id is more likely a count."""
    return word.lower() in existing_ids and not word.isdecimal()


def is_qualified_id(text: str) -> bool:
    return " " not in text and bool(_QUALIFIED_ID.search(text))


def has_id_form(word: str) -> bool:
    return bool(_QUALIFIED_ID.search(word) or _UNQUALIFIED_ID.search(word))
