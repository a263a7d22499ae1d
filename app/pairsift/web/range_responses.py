"""HTTP range requests for resumable zip downloads. Starlette supports them only for a file on disk."""

import re
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from pairsift.formats.exports.zip_archive import VirtualZipArchive

# RFC 9110 lets a server ignore a Range header. Multiple ranges get the full content.
SINGLE_RANGE_PATTERN = re.compile(r"bytes=([0-9]{0,20})-([0-9]{0,20})", re.IGNORECASE)


def create_zip_response(request: Request, archive: VirtualZipArchive, file_name: str) -> Response:
    etag, size = f'"{archive.etag}"', archive.size
    headers = {"ETag": etag, "Accept-Ranges": "bytes"}
    is_unchanged = request.headers.get("If-Range", etag) == etag
    byte_range = _parse_range(request.headers.get("Range", ""), size) if is_unchanged else None
    start, stop = byte_range or (0, size)
    if start >= stop:
        return Response(status_code=416, headers=headers | {"Content-Range": f"bytes */{size}"})
    if byte_range:
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    headers["Content-Length"] = str(stop - start)
    headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(file_name, safe='')}"
    body = () if request.method == "HEAD" else archive.read(start, stop)
    return StreamingResponse(body, 206 if byte_range else 200, headers, "application/zip")


def _parse_range(header: str, size: int) -> tuple[int, int] | None:
    match = SINGLE_RANGE_PATTERN.fullmatch(header.strip())
    first, last = match.groups() if match else ("", "")
    if not first:
        return (max(size - int(last), 0), size) if last else None
    if last and int(last) < int(first):
        return None
    return int(first), min(int(last) + 1, size) if last else size
