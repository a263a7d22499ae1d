"""Facet counts and autocompletion for a filter of steps."""

from dataclasses import replace

import polars as pl

from pairsift.core.filters.completion import Completion, complete_filter
from pairsift.core.filters.facets import FacetValue, count_field_values
from pairsift.core.filters.step_fields import ACTION_ALIASES, STEP_FIELDS, STEP_STATES, RowSource


def count_step_facets(steps: pl.DataFrame) -> dict[str, list[FacetValue]]:
    """Return the values by heading. Every state is listed; `no_effect` has no count if its column is null."""
    states, actions, sides = (
        count_field_values(steps.lazy(), name, fields=STEP_FIELDS) for name in ("is", "action", "side")
    )
    states_by_name = {state.value: state for state in states}
    if steps["no_effect"].has_nulls():
        states_by_name["no_effect"] = replace(states_by_name["no_effect"], pairs=None)
    return {
        "Side": [side for side in sides if side.pairs],
        "State": [states_by_name[name] for name in STEP_STATES],
        "Action": [action for action in actions if action.pairs and action.value not in ACTION_ALIASES],
    }


def complete_step_filter(text: str, steps: pl.DataFrame, source: RowSource, rows: pl.DataFrame) -> Completion:
    """List the options of `STEP_FIELDS`, then those of the `rows` of `source`. Counts of rows are omitted."""
    completion = complete_filter(text, steps, [], STEP_FIELDS)
    options = {option.text: option for option in completion.options}
    for option in complete_filter(text, rows, source.load_task_lists(), source.fields).options:
        options.setdefault(option.text, replace(option, pairs=None))
    if "no_effect" in options and steps["no_effect"].has_nulls():
        options["no_effect"] = replace(options["no_effect"], pairs=None)
    return replace(completion, options=list(options.values()))
