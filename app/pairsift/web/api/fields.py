"""API routes for the user's own fields."""

from fastapi import APIRouter

from pairsift.schemas.fields import FieldImportResult, FieldSummary, RemovedField
from pairsift.services.fields.service import import_field_file, remove_field
from pairsift.services.fields.summaries import list_fields
from pairsift.web.dependencies import FILE_BODY_SCHEMA, CurrentDataset, CurrentWorkspace, PairAssignment, RequestBody

router = APIRouter(tags=["fields"])


@router.get("/datasets/{name}/fields")
def list_dataset_fields(assignment: PairAssignment) -> list[FieldSummary]:
    """The fields that have a value in the dataset: extra columns, metadata and imported ones."""
    return list_fields(assignment)


@router.put("/datasets/{name}/fields", openapi_extra=FILE_BODY_SCHEMA)
def import_fields(workspace: CurrentWorkspace, dataset: CurrentDataset, data: RequestBody) -> FieldImportResult:
    """Import a CSV, JSONL or parquet table with a `run_id` or `pair_id` column, sent as the body."""
    return import_field_file(workspace, dataset, data)


@router.delete("/fields/{field}")
def delete_field(workspace: CurrentWorkspace, field: str) -> RemovedField:
    """Remove an imported field from every dataset. A filter that names it then returns 400."""
    return RemovedField(deleted=remove_field(workspace, field))
