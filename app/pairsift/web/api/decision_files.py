"""API routes that export and import decision files."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from pairsift.formats.decision_files import DecisionFileFormat, serialize_decision_file
from pairsift.schemas.decisions import DecisionImportResult
from pairsift.services.decisions.import_export import import_decision_file, list_decision_entries
from pairsift.store.datasets import find_dataset
from pairsift.web.dependencies import CurrentBlindReview, CurrentUser, CurrentWorkspace

router = APIRouter(tags=["decisions"])

MEDIA_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv"}
FILE_BODY = {"requestBody": {"content": {kind: {"schema": {"type": "string"}} for kind in MEDIA_TYPES.values()}}}


async def _read_body(request: Request) -> bytes:
    return await request.body()


@router.get("/decisions/file", response_class=Response)
def download_decisions(
    workspace: CurrentWorkspace,
    user: CurrentUser,
    blind_review: CurrentBlindReview,
    format: DecisionFileFormat = "jsonl",
    dataset: str = "",
) -> Response:
    """Each curator's latest decision on each pair and run, optionally of one `dataset`.

    Only the owner's file has the decisions that a blind review hides, so that it is a complete backup.
    """
    ledger = None if user.is_owner else blind_review.load_visible_ledger()
    entries = list_decision_entries(workspace, find_dataset(workspace, dataset) if dataset else None, ledger)
    headers = {"Content-Disposition": f'attachment; filename="decisions.{format}"'}
    return Response(serialize_decision_file(entries, format), headers=headers, media_type=MEDIA_TYPES[format])


@router.post("/decisions/file", openapi_extra=FILE_BODY)
def upload_decisions(
    workspace: CurrentWorkspace,
    user: CurrentUser,
    data: Annotated[bytes, Depends(_read_body)],
    dry_run: bool = False,
    overwrite: bool = False,
    same_curator: bool = False,
) -> DecisionImportResult:
    """The body is the file, in either format. Only the owner can import the entries of other curators."""
    return import_decision_file(
        workspace,
        data,
        user.name,
        importer_only=not user.is_owner,
        overwrite=overwrite,
        same_curator=same_curator,
        dry_run=dry_run,
    )
