"""Export API: preview, start, poll, cancel, download and delete."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from pairsift.errors import ConflictError
from pairsift.formats.exports.zip_archive import VirtualZipArchive
from pairsift.schemas.exports import DeletedExport, ExportPreview, ExportResponse
from pairsift.services.exports import service
from pairsift.services.exports.request import ExportRequest
from pairsift.services.review.blind_review import is_export_revealing
from pairsift.store.exports import get_export, list_exports
from pairsift.web.dependencies import (
    CancelOnDisconnect,
    CurrentDataset,
    CurrentJobManager,
    CurrentUser,
    CurrentWorkspace,
    PairAssignment,
)
from pairsift.web.range_responses import create_zip_response
from pairsift.web.security.path_redaction import redact_paths

router = APIRouter(tags=["exports"])


@router.post("/datasets/{name}/exports/preview")
def preview_export(
    assignment: PairAssignment,
    on_progress: CancelOnDisconnect,
    request: ExportRequest | None = None,
    reveal: bool = False,
) -> ExportPreview:
    """The exact `records` of each split, the `rows` that produce them, and the causes for the other rows.

    `problem` is the error with which the export would be rejected, or null.
    Returns 409 if the counts would reveal what a blind review hides from you, unless `reveal` is true.
    """
    request = request or ExportRequest()
    if not reveal and is_export_revealing(assignment, request.where, request.recipe.where):
        raise ConflictError(
            "The preview would reveal decisions or the judge's opinions on rows that await your blind review. "
            "Review those first, or pass reveal=true."
        )
    return service.preview_export(assignment.workspace, assignment.dataset, request, on_progress)


@router.post("/datasets/{name}/exports", status_code=202)
def start_export(
    workspace: CurrentWorkspace,
    job_manager: CurrentJobManager,
    dataset: CurrentDataset,
    request: ExportRequest | None = None,
) -> ExportResponse:
    """Start an export under the currently active decisions."""
    job = service.ExportJob(workspace, dataset, request or ExportRequest())
    response = ExportResponse.from_export(job.export)
    job_manager.start_export(job)
    return response


@router.get("/exports", name="all_exports")
def list_all_exports(workspace: CurrentWorkspace, user: CurrentUser) -> list[ExportResponse]:
    """All exports, newest first."""
    return [redact_paths(user, ExportResponse.from_export(export)) for export in list_exports(workspace)]


@router.get("/exports/{export_id}")
def show_export(workspace: CurrentWorkspace, user: CurrentUser, export_id: int) -> ExportResponse:
    """`state` is `running`, `done`, `failed` or `cancelled`."""
    return redact_paths(user, ExportResponse.from_export(get_export(workspace, export_id)))


@router.post("/exports/{export_id}/cancel")
def cancel_export(workspace: CurrentWorkspace, user: CurrentUser, export_id: int) -> ExportResponse:
    """Request the cancellation of a running export, which then deletes its partial files."""
    return redact_paths(user, ExportResponse.from_export(service.cancel_export(workspace, export_id)))


@router.delete("/exports/{export_id}")
def delete_export(workspace: CurrentWorkspace, export_id: int) -> DeletedExport:
    """Delete an export. An output directory outside the workspace is kept."""
    service.delete_export(workspace, export_id)
    return DeletedExport(deleted=export_id)


@router.head("/exports/{export_id}/download", include_in_schema=False)
@router.get("/exports/{export_id}/download", response_class=StreamingResponse)
def download_export(request: Request, workspace: CurrentWorkspace, export_id: int) -> Response:
    """The output directory as a zip. An interrupted download resumes with `Range` and `If-Range`."""
    export = get_export(workspace, export_id)
    archive = VirtualZipArchive(service.get_finished_directory(workspace, export))
    return create_zip_response(request, archive, f"{export.dataset}-export-{export.id}.zip")
