"""The fields of one dataset, with their charts."""

from collections.abc import Sequence

import polars as pl

from pairsift.core.fields.columns import FIELD_PREFIXES
from pairsift.core.fields.distributions import compute_bin_edges, count_distribution, is_free_text
from pairsift.core.fields.values import FieldSubject, get_field_type
from pairsift.core.filters.facets import FacetValue
from pairsift.schemas.fields import FieldSummary
from pairsift.services.review.assignment import QueueAssignment
from pairsift.store.fields import list_field_origins
from pairsift.store.models.datasets import Dataset


def list_fields(assignment: QueueAssignment) -> list[FieldSummary]:
    """Return the fields that have a value in the dataset, by name. A blind review hides a judge's rubric answers."""
    dataset, table, summaries = assignment.dataset, assignment.load_visible_table().frame, []
    for (name, subject), origins in list_field_origins(assignment.workspace, dataset).items():
        if columns := [column for prefix in _get_prefixes(dataset, subject) if (column := prefix + name) in table]:
            summaries.append(
                FieldSummary(
                    name=name,
                    subject=subject,
                    type=get_field_type(table.schema[columns[0]]),
                    origins=origins,
                    filters=columns,
                    row_count=table.select(pl.any_horizontal(pl.col(columns).is_not_null()).sum()).item(),
                )
            )
    return summaries


def build_field_charts(assignment: QueueAssignment, fields: Sequence[FieldSummary]) -> dict[str, list[FacetValue]]:
    """Return the bars of each column of `fields`, except free text. Both sides of a pair have the same bins."""
    table = assignment.load_visible_table().frame
    charts: dict[str, list[FacetValue]] = {}
    for field in fields:
        if not any(is_free_text(table[column]) for column in field.filters):
            bin_edges = compute_bin_edges(pl.concat(table[column] for column in field.filters))
            charts |= {column: count_distribution(table[column], bin_edges) for column in field.filters}
    return charts


def _get_prefixes(dataset: Dataset, subject: FieldSubject) -> Sequence[str]:
    if dataset.has_pairs:
        return FIELD_PREFIXES[:1] if subject == "pair" else FIELD_PREFIXES[1:]
    return FIELD_PREFIXES[:1] if subject == "run" else ()
