"""The importer for the `pairs` layout."""

from collections.abc import Iterable, Sequence

lazy import pyarrow as pa

from pairsift.formats.importers.base import TableImporter, register_importer
lazy from pairsift.core.trajectories.models import Screenshot
lazy from pairsift.core.trajectories.template_markers import TemplateMarkers
lazy from pairsift.core.trajectories.validation import ValidationProblem, validate_pair
lazy from pairsift.formats.arrow.pairs import SourcePair, split_pair_rows
lazy from pairsift.formats.arrow.schema import PAIR_SCHEMA


@register_importer
class PairsImporter(TableImporter["SourcePair"]):
    name = "pairs"
    description = "parquet with a chosen and a rejected trajectory per row"
    has_pairs = True
    checks = (*TableImporter.checks, "image_overlap", "split_point", "margin")

    @property
    def schema(self) -> pa.Schema:
        return PAIR_SCHEMA

    def matches_columns(self, names: set[str]) -> bool:
        return not names.isdisjoint({"n_chosen_steps", "chosen_metadata", "rejected_metadata"})

    def parse_rows(
        self, batch: pa.RecordBatch, screenshots: Sequence[Screenshot | None], markers: TemplateMarkers
    ) -> Iterable[SourcePair]:
        return split_pair_rows(batch, screenshots, markers)

    def validate_row(self, row: SourcePair) -> list[ValidationProblem]:
        return validate_pair(row.pair)
