"""The filter language on steps: a step's own fields, combined with those of its pair or unpaired run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

import polars as pl
from polars import col

from pairsift.core.filters.compiler import FilterContext, compile_filter, format_suggestion
from pairsift.core.filters.fields import Field
from pairsift.core.filters.parser import Group, Node, Term, format_node, parse_filter, walk_nodes
from pairsift.core.pair_table.decision_columns import STEP_DECISION_COLUMNS
from pairsift.core.trajectories.actions import ActionKind
from pairsift.core.trajectories.models import SIDES
from pairsift.errors import UserError

STEP_FLAGS = "no_effect", "repeated", "bad_call", *STEP_DECISION_COLUMNS
STEP_STATES = {
    **{name: col(name) for name in STEP_FLAGS},
    "first": col("step") == 0,
    "last": col("step") == col("steps") - 1,
}
ACTION_ALIASES = {"click": "tap"}
_ACTION_KINDS = {kind: kind for kind in (*map(str, ActionKind), "prose")} | ACTION_ALIASES

STEP_FIELDS: dict[str, Field] = {
    "is": Field("choice", "the step's state", choices=STEP_STATES),
    "action": Field(
        "choice",
        "the kind of one of the step's actions",
        choices={name: col("actions").list.contains(kind) for name, kind in _ACTION_KINDS.items()},
    ),
    "text": Field("text", "part of the step's action text, or of what it typed or answered", ("search_text",)),
    "side": Field("choice", "the side of its run", choices={side: col("side") == side for side in SIDES}),
    "step": Field("number", "the 0-based step", ("step",)),
    "steps": Field("number", "the number of steps of its run", ("steps",)),
    "tokens": Field("number", "the step's response tokens", ("tokens",)),
}
# The pair's field of that name matches either side, so a step uses the one of its own side.
_SIDE_FIELDS = {"model": "model", "run_id": "id", "return": "return", "tag": "tag", "checker_reason": "checker_reason"}


class RowSource(FilterContext, Protocol):
    """The table of a dataset's pairs or unpaired runs."""

    @property
    def fields(self) -> Mapping[str, Field]: ...

    def compile_filter(self, text: str, /, strict_exclusions: bool = False) -> pl.Expr: ...


def compile_step_filter(text: str, source: RowSource, rows: pl.DataFrame, strict_exclusions: bool = False) -> pl.Expr:
    """A term that is not in `STEP_FIELDS` selects the steps of the `rows` of `source` that it matches."""
    row_states = source.fields["is"].choices

    def match_rows(term: Term, is_excluded: bool) -> pl.Expr:
        matches = source.compile_filter("-" * is_excluded + format_node(term), strict_exclusions)
        return col("row").is_in(rows.select(col("row").filter(matches != is_excluded)).to_series().implode())

    def compile_node(node: Node, is_excluded: bool) -> pl.Expr:
        if isinstance(node, Group):
            parts = [compile_node(part, is_excluded != (node.kind == "not")) for part in node.parts]
            if node.kind == "not":
                return ~parts[0]
            return pl.any_horizontal(parts) if node.kind == "any" else pl.all_horizontal(col("row") >= 0, *parts)
        if node.field is None:
            node = replace(node, field="text", operator=":", literal=frozenset(node.values))
        if node.field == "is" and len(node.values) > 1:
            return pl.any_horizontal(compile_node(replace(node, values=(value,)), is_excluded) for value in node.values)
        if node.field == "is" and node.values and (state := _normalize_state(node.values[0])) not in STEP_STATES:
            if state not in row_states:
                raise UserError(f"is:{state} is unknown. {format_suggestion(state, [*STEP_STATES, *row_states])}")
            return match_rows(node, is_excluded)
        if node.field in STEP_FIELDS:
            return compile_filter(format_node(node), source, STEP_FIELDS)
        if (name := _SIDE_FIELDS.get(node.field or "")) and f"chosen_{name}" in source.fields:
            return pl.any_horizontal(
                (col("side") == side) & match_rows(replace(node, field=f"{side}_{name}"), is_excluded) for side in SIDES
            )
        return match_rows(node, is_excluded)

    return compile_node(parse_filter(text), is_excluded=False)


def filter_needs_effects(text: str) -> bool:
    """Return whether the step filter has `is:no_effect`, which needs every screenshot's fingerprint."""
    terms = (node for node, _ in walk_nodes(parse_filter(text)) if isinstance(node, Term) and node.field == "is")
    return any(_normalize_state(value) == "no_effect" for term in terms for value in term.values)


def _normalize_state(value: str) -> str:
    return value.lower().replace("-", "_")
