"""The filter language's grammar and parser, and functions that build filter text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

lazy from lark import Lark, Token, UnexpectedInput, UnexpectedToken

from pairsift.core.filters.spelling import DASHES
from pairsift.errors import UserError

MAX_FILTER_LENGTH = 4000
MAX_NESTING_DEPTH = 40

# Full-width colons and commas come from Chinese keyboards, and curly quotes from chat apps and documents.
_QUOTED = r'"(?:[^"\\]|\\[\s\S])*"|[“”„＂][^“”"＂]*[“”"＂]|「[^」]*」|[‘’][^’]*’|\'[^\']*\'(?![^\s(),|])'
_VALUE = rf'(?:{_QUOTED}|[^\s(),，|"“]+)'
_COMPARISON = ">=|<=|≥|≤|>|<"
_NEGATION = f"[!！{DASHES}]"
_USER_FIELD = r"(?i:(?:chosen[_-]|rejected[_-])?field)\.\w+(?:[.-]\w+)*"
_FIELD = rf"(?:{_USER_FIELD}|[A-Za-z_]\w*(?:-[A-Za-z]\w*)*)"
_NEXT_TERM = rf"{_NEGATION}?{_FIELD}[ ]*[:：<>=!≥≤≠]"
# A value may follow a space, unless it is the next term or an operator before that.
_GAP = rf"(?:[ ]+(?!(?:(?:{_NEGATION}|(?i:not|and|or))[ ]+)*{_NEXT_TERM}|[ ]))?"
_HEAD = rf"({_FIELD})(?:[:：][ ]?({_COMPARISON})|[ ]*({_COMPARISON}|!=|≠|==|=)|[ ]*[:：]){_GAP}"
# Before a plain word, `not` and a spaced dash are text, as in: do not disturb.
_OPERAND = rf"""\s*{_NEGATION}?\(|\s+(?:["“]|{_NEXT_TERM})"""
_GRAMMAR = rf"""
    ?any: all (_OR all)*
    ?all: unary (_AND? unary)*
    ?unary: _NOT unary -> negation | _OPEN any _CLOSE | TERM | PHRASE | WORD
    _OR.4: /(?i:or)(?![^\s(])|[|｜]+/
    _AND.4: /(?:(?i:and)|&&?)(?![^\s(])/
    _NOT.4: /{_NEGATION}(?=[^\s)])|NOT(?![^\s(])|(?:(?i:not)|{_NEGATION})(?={_OPERAND})/
    _OPEN.4: "("
    _CLOSE.4: ")"
    TERM.3: /{_HEAD}(?:{_VALUE}(?:[,，]{_GAP}{_VALUE})*[,，]?)?/
    PHRASE.2: /{_QUOTED}/
    WORD: /[^\s()|"“]+/
    %ignore /\s+/
"""
_TRAILING_OPERATOR = re.compile(r"(\b(?i:and|or|not)|&&?|[|｜]+)\s*\Z")
_OPERATOR_ALIASES = {"=": ":", "==": ":", "!=": ":", "≠": ":", "≥": ">=", "≤": "<="}


@dataclass(frozen=True)
class Term:
    """`field` is None for free text. A term matches if any of `values` does."""

    field: str | None
    operator: str
    values: tuple[str, ...]
    # The quoted values, in which * is not a wildcard.
    literal: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Group:
    kind: Literal["any", "all", "not"]
    parts: tuple[Node, ...]


Node = Term | Group


def parse_filter(text: str) -> Node:
    if len(text) > MAX_FILTER_LENGTH:
        raise UserError(f"The filter is longer than {MAX_FILTER_LENGTH} characters ({len(text)}). Shorten it.")
    if not text.strip():
        return Group("all", ())
    if re.search("[\ud800-\udfff]", text):
        raise UserError("The filter contains a lone surrogate and is not valid Unicode. Retype it.")
    try:
        tree = _get_parser().parse(text)
    except UnexpectedInput as error:
        is_at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        raise UserError(_describe_syntax_error(text, len(text) if is_at_end else error.pos_in_stream or 0)) from error
    node = _build_node(tree)
    _check_depth(node, 0)
    _reject_ambiguous_pipe(text)
    return node


def _describe_syntax_error(text: str, position: int) -> str:
    parsed, remainder = text[:position], text[position:]
    if remainder[:1] in ("", ")") and (match := _TRAILING_OPERATOR.search(parsed)):
        return f"A term is missing after {match[1]}. Add one, remove {match[1]}, or quote it to search for the text."
    if not remainder:
        return "The filter ends too early. Close each bracket."
    return f"The filter has a syntax error at {remainder[:30]!r}. Check its quotes and brackets."


def list_tokens(text: str) -> list[tuple[str, int, int]]:
    """Return the type, start and end of each token of a filter that parses."""
    tokens = _get_parser().lex(text) if text else ()
    return [(token.type, token.start_pos or 0, token.end_pos or 0) for token in tokens]


def _reject_ambiguous_pipe(text: str) -> None:
    """`-app:a|b` parses as "not a, or the text b", which excludes less than the user intends."""
    tokens = list(_get_parser().lex(text))
    for term, pipe, text_token in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if (term.type, pipe.type, text_token.type) == ("TERM", "_OR", "WORD") and term.end_pos == pipe.start_pos:
            raise UserError(
                f"{term}{pipe}{text_token} is ambiguous. Write {term},{text_token} for either value, "
                f"or {term} OR {text_token} to search for the text."
            )


def walk_nodes(node: Node, is_excluded: bool = False) -> Iterator[tuple[Node, bool]]:
    """Yield each node, and whether it is under an odd number of negations."""
    yield node, is_excluded
    if isinstance(node, Group):
        for part in node.parts:
            yield from walk_nodes(part, is_excluded != (node.kind == "not"))


def quote_value(value: str) -> str:
    """Quote and escape `value` if a filter would not match it literally."""
    if re.fullmatch(r"\w[\w.:/+@-]*", value):
        return value
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def format_node(node: Node) -> str:
    """Return a filter that parses to `node`."""
    if isinstance(node, Group):
        parts = (" OR " if node.kind == "any" else " ").join(map(format_node, node.parts))
        return f"-{parts}" if node.kind == "not" else f"({parts})"
    values = ",".join(
        value if value not in node.literal and re.fullmatch(r"[\w*.:/+@-]+", value) else quote_value(value)
        for value in node.values
    )
    return values if node.field is None else f"{node.field}{node.operator}{values}"


def split_conjuncts(text: str) -> list[str]:
    """Return the top-level AND operands of a filter, verbatim."""
    parse_filter(text)
    parts: list[str] = []
    depth, start = 0, None
    for token in _get_parser().lex(text) if text.strip() else ():
        depth += (token.type == "_OPEN") - (token.type == "_CLOSE")
        if depth == 0 and token.type == "_OR":
            return [f"({text.strip()})"]
        if start is None and token.type != "_AND":
            start = token.start_pos
        if depth == 0 and token.type not in ("_NOT", "_AND"):
            parts.append(text[start : token.end_pos].strip())
            start = None
    return parts


def join_filters(*filters: str) -> str:
    """Return the conjunction of `filters`, without duplicate operands."""
    texts = [text.strip() for text in filters if text.strip()]
    if len(texts) == 1:
        return texts[0]
    return " ".join(dict.fromkeys(part for text in texts for part in split_conjuncts(text)))


@cache
def _get_parser() -> Lark:
    return Lark(_GRAMMAR, start="any", parser="lalr", transformer=_NodeBuilder())


class _NodeBuilder:
    """Lark calls the method that has the name of each rule."""

    def any(self, parts: list[object]) -> Node:
        return Group("any", tuple(map(_build_node, parts)))

    def all(self, parts: list[object]) -> Node:
        return Group("all", tuple(map(_build_node, parts)))

    def negation(self, parts: list[object]) -> Node:
        return Group("not", (_build_node(parts[0]),))


def _build_node(part: object) -> Node:
    if isinstance(part, Term | Group):
        return part
    assert isinstance(part, Token)
    head = re.match(_HEAD, part) if part.type == "TERM" else None
    if head is None:
        text = _unquote_value(part) if part.type == "PHRASE" else str(part)
        if not re.fullmatch(_USER_FIELD, text):
            return Term(None, ":", (text,))
        if part.type == "PHRASE":
            return Term(None, ":", (text,), frozenset([text]))
        raise UserError(f"{text} needs a value, as in {text}:true or {text}>0, or write has:{text}.")
    raw_values = re.findall(_VALUE, part[head.end() :])
    literal = frozenset(_unquote_value(value) for value in raw_values if re.fullmatch(_QUOTED, value))
    values = tuple(_unquote_value(value) if re.fullmatch(_QUOTED, value) else value for value in raw_values)
    operator = head[2] or head[3] or ":"
    term = Term(head[1].lower().replace("-", "_"), _OPERATOR_ALIASES.get(operator, operator), values, literal)
    return Group("not", (term,)) if operator in ("!=", "≠") else term


def _unquote_value(value: str) -> str:
    return re.sub(r'\\([\\"])', r"\1", value[1:-1]) if value[0] == '"' else value[1:-1]


def _check_depth(node: Node, depth: int) -> None:
    if depth > MAX_NESTING_DEPTH:
        raise UserError(f"The filter nests more than {MAX_NESTING_DEPTH} levels deep. Simplify it.")
    for part in node.parts if isinstance(node, Group) else ():
        _check_depth(part, depth + 1)
