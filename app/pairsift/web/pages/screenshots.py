"""Routes that serve screenshots, thumbnails and the changed regions between two screenshots."""

import asyncio
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from pairsift.errors import NotFoundError
from pairsift.formats.images import MEDIA_TYPES
from pairsift.store import screenshot_analysis
from pairsift.store.screenshot_files import KEY_PATTERN
from pairsift.store.workspace import Workspace
from pairsift.web.dependencies import CurrentJobManager, CurrentWorkspace

router = APIRouter()

# The URLs are content-addressed.
IMMUTABLE_HEADERS = {"Cache-Control": "private, max-age=31536000, immutable"}


@router.get("/screenshots/{key}")
def get_screenshot(workspace: CurrentWorkspace, job_manager: CurrentJobManager, key: str) -> Response:
    job_manager.idle_worker.pause_while_user_active()
    path = _require_screenshot_path(workspace, key)
    return Response(path.read_bytes(), headers=IMMUTABLE_HEADERS, media_type=MEDIA_TYPES[path.suffix[1:]])


@router.get("/thumbnails/{key}")
async def get_thumbnail(workspace: CurrentWorkspace, job_manager: CurrentJobManager, key: str) -> Response:
    """Generate and store the thumbnail if the screenshot scan has not reached it yet."""
    path = _require_screenshot_path(workspace, key)
    thumbnail = await run_in_threadpool(screenshot_analysis.load_thumbnail, workspace, key)
    if thumbnail is None:
        decoded = await asyncio.wrap_future(job_manager.decoder.decode_files([path]))
        await run_in_threadpool(screenshot_analysis.save_derived_screenshots, workspace, decoded)
        thumbnail = decoded[0][1]
    if thumbnail is None:
        raise NotFoundError(f"Screenshot {key} cannot be decoded.")
    return Response(thumbnail, headers=IMMUTABLE_HEADERS, media_type="image/jpeg")


@router.get("/changes/{before}/{after}")
async def get_changed_regions(
    workspace: CurrentWorkspace, job_manager: CurrentJobManager, before: str, after: str
) -> Response:
    paths = _require_screenshot_path(workspace, before), _require_screenshot_path(workspace, after)
    regions = await asyncio.wrap_future(job_manager.decoder.compare_files(*paths))
    return JSONResponse(regions, headers=IMMUTABLE_HEADERS)


def _require_screenshot_path(workspace: Workspace, key: str) -> Path:
    """Invalid images are stored with a suffix that is not in `MEDIA_TYPES`, so they are never served."""
    is_image_key = KEY_PATTERN.fullmatch(key) and key.partition(".")[2] in MEDIA_TYPES
    if is_image_key and (path := workspace.screenshots.get_path(key)).is_file():
        return path
    raise NotFoundError("There is no such screenshot.")
