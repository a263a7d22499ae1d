"""The importer for the `pool` layout."""

from collections.abc import Iterable, Sequence

lazy import pyarrow as pa

from pairsift.formats.importers.base import TableImporter, register_importer
lazy from pairsift.core.trajectories.models import Screenshot
lazy from pairsift.core.trajectories.template_markers import TemplateMarkers
lazy from pairsift.core.trajectories.validation import ValidationProblem, validate_trajectory
lazy from pairsift.formats.arrow.pool import PoolRow, split_pool_rows
lazy from pairsift.formats.arrow.schema import POOL_SCHEMA


@register_importer
class PoolImporter(TableImporter["PoolRow"]):
    name = "pool"
    description = "parquet with one tokenized trajectory per row"
    checks = (*TableImporter.checks, "pairable")

    @property
    def schema(self) -> pa.Schema:
        return POOL_SCHEMA

    def matches_columns(self, names: set[str]) -> bool:
        return "metadata" in names and not names.isdisjoint({"steps", "processed_images"})

    def parse_rows(
        self, batch: pa.RecordBatch, screenshots: Sequence[Screenshot | None], markers: TemplateMarkers
    ) -> Iterable[PoolRow]:
        return split_pool_rows(batch, screenshots, markers)

    def validate_row(self, row: PoolRow) -> list[ValidationProblem]:
        return validate_trajectory(row.trajectory, row.has_valid_text)
