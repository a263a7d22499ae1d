"""API routes for uploads, imports and background jobs."""

from functools import partial
from pathlib import Path

from anyio import open_file
from fastapi import APIRouter, Request
from starlette.requests import ClientDisconnect

from pairsift.errors import ConflictError, UserError
from pairsift.formats.sources.options import SourceOptions
from pairsift.schemas.imports import ImportRequest, ImportValidationResponse, UploadDeletionResponse, UploadResponse
from pairsift.schemas.jobs import Job
from pairsift.services.imports import uploads
from pairsift.services.imports.rollout_config import RolloutOptions
from pairsift.services.imports.service import (
    ImportOptions,
    find_replaceable_datasets,
    find_replaced_datasets,
    validate_import_options,
)
from pairsift.services.imports.sources import open_hub_source, require_hub_dataset
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.processes import run_in_killable_subprocess, run_in_subprocess
from pairsift.utils.text import format_count
from pairsift.web.dependencies import CurrentJobManager, CurrentUser, CurrentWorkspace
from pairsift.web.import_errors import translate_import_errors
from pairsift.web.security.path_redaction import redact_paths

router = APIRouter(tags=["imports"])


@router.put("/uploads/{upload_id}/{file_name:path}")
async def upload_file(workspace: CurrentWorkspace, request: Request, upload_id: str, file_name: str) -> UploadResponse:
    """Upload one file as the request body. Use one `upload_id` of your choice for all files of a source."""
    path = uploads.get_upload_path(workspace, upload_id, file_name)
    incomplete_path = path.with_name(path.name + uploads.INCOMPLETE_SUFFIX)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        async with await open_file(incomplete_path, "wb") as file:
            async for chunk in request.stream():
                await file.write(chunk)
        incomplete_path.replace(path)
    except BaseException as error:
        uploads.mark_file_incomplete(incomplete_path)
        if isinstance(error, ClientDisconnect):
            raise UserError("The connection closed during the upload. Upload the file again.") from None
        raise
    return UploadResponse(bytes=path.stat().st_size)


@router.delete("/uploads/{upload_id}")
def delete_upload(workspace: CurrentWorkspace, upload_id: str) -> UploadDeletionResponse:
    """Delete the files of an upload that will not be imported."""
    uploads.delete_upload(workspace, upload_id)
    return UploadDeletionResponse(deleted=upload_id)


@router.post("/imports", status_code=202)
def start_import(workspace: CurrentWorkspace, job_manager: CurrentJobManager, request: ImportRequest) -> Job:
    """Start an import job. Poll it with `GET /api/jobs/{job_id}`."""
    if bool(request.upload) == bool(request.hub):
        raise UserError("Give either `upload` or `hub`.")
    tasks_directory = Path(request.tasks_directory).expanduser() if request.tasks_directory else None
    source_options = SourceOptions(request.layout or None, tasks_directory, request.model_id or None)
    translate_errors = translate_import_errors(workspace)
    start_job = partial(job_manager.start_import, runner=translate_errors(run_in_subprocess))
    if request.upload:
        delete_files = partial(uploads.delete_upload, workspace, request.upload)
        try:
            options = _parse_import_options(workspace, request)
            source = translate_errors(uploads.open_upload)(workspace, request.upload, source_options)
        except UserError:
            delete_files()
            raise
        if request.name and not request.replace:
            _reject_replacement(find_replaced_datasets(workspace, source, request.name), "replaces")
        return start_job(request.name or source.name, lambda _: source, options, delete_files)
    dataset = require_hub_dataset(request.hub or "", request.revision)
    options = _parse_import_options(workspace, request)
    if request.name and not request.replace:
        _reject_replacement(find_replaceable_datasets(workspace, dataset.address, request.name), "can replace")
    open_source = partial(
        open_hub_source, dataset, request.token, options=source_options, runner=run_in_killable_subprocess
    )
    return start_job(dataset.repo_id, translate_errors(open_source), options)


@router.post("/imports/validate")
def validate_import(workspace: CurrentWorkspace, request: ImportRequest) -> ImportValidationResponse:
    """Check an import's name, tokenizer and system prompt before uploading its files."""
    _parse_import_options(workspace, request)
    return ImportValidationResponse(valid=True)


def _parse_import_options(workspace: Workspace, request: ImportRequest) -> ImportOptions:
    rollouts = RolloutOptions(request.system_prompt, request.like or None, request.window)
    options = ImportOptions(request.name or None, request.coordinates, request.tokenizer or None, rollouts=rollouts)
    with translate_import_errors(workspace):
        validate_import_options(workspace, options)
    return options


def _reject_replacement(datasets: list[Dataset], verb: str) -> None:
    if datasets:
        descriptions = (
            f"{dataset.name} ({format_count(dataset.rows + dataset.runs, 'pair' if dataset.has_pairs else 'run')} "
            f"from {dataset.source_name})"
            for dataset in datasets
        )
        raise ConflictError(
            f"This import {verb} {', '.join(descriptions)}. "
            "The replaced rows are deleted from the workspace; decisions and finished exports stay."
        )


@router.get("/jobs/{job_id}", name="show_job")
def get_job(job_manager: CurrentJobManager, user: CurrentUser, job_id: int) -> Job:
    """A job's `state` is `running`, `done`, `failed` or `cancelled`."""
    return redact_paths(user, job_manager.get_job(job_id))


@router.delete("/jobs/{job_id}", name="end_job")
def delete_job(job_manager: CurrentJobManager, job_id: int) -> Job:
    """Cancel a running job, or delete one that has ended."""
    job = job_manager.get_job(job_id)
    if job.state == "running":
        job.cancel_requested = True
    else:
        job_manager.jobs.pop(job_id, None)
    return job
