"""An uncompressed zip of a directory that supports reading any byte range, and is never written to disk.

Streaming zip libraries are sequential only. Here `zipfile` serializes the headers, whose sizes do not depend on the
CRCs, so every offset is known before a file is opened.
"""

import io
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from zlib_ng import zlib_ng

from pairsift.core.trajectories.models import compute_identity
from pairsift.errors import ConflictError
from pairsift.formats.exports.inventory import find_export_files

CHUNK_BYTES = 1 << 20
EARLIEST_DATE = (1980, 1, 1, 0, 0, 0)
REGULAR_FILE_ATTRIBUTES = 0o100644 << 16

# Reads the bytes [start, stop) of one segment: a header, a file's content or the central directory.
RangeReader = Callable[[int, int], Iterable[bytes]]


class _FileVersion(NamedTuple):
    path: Path
    size: int
    modified_ns: int


class VirtualZipArchive:
    def __init__(self, directory: Path) -> None:
        self._members: list[tuple[zipfile.ZipInfo, _FileVersion]] = []
        self._segments: list[tuple[int, int, RangeReader]] = []
        self.size = 0
        for name, path in find_export_files(directory).items():
            file = _stat_file(path)
            info = zipfile.ZipInfo(name, max(EARLIEST_DATE, time.gmtime(file.modified_ns // 10**9)[:6]))
            info.file_size = info.compress_size = file.size
            info.header_offset, info.external_attr, info.CRC = self.size, REGULAR_FILE_ATTRIBUTES, 0
            self._members.append((info, file))
            self._append_segment(len(info.FileHeader()), partial(_read_header, info, file))
            self._append_segment(file.size, partial(_read_content, file))
        self._central_directory_offset = self.size
        self._append_segment(len(self._serialize_central_directory()), self._read_central_directory)
        # Changes whenever the content does.
        self.etag = compute_identity(f"{info.filename} {file.size} {file.modified_ns}" for info, file in self._members)

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        for segment_start, segment_stop, read in self._segments:
            if max(start, segment_start) < min(stop, segment_stop):
                yield from read(max(start, segment_start) - segment_start, min(stop, segment_stop) - segment_start)

    def _append_segment(self, size: int, read: RangeReader) -> None:
        self._segments.append((self.size, self.size + size, read))
        self.size += size

    def _read_central_directory(self, start: int, stop: int) -> list[bytes]:
        for info, file in self._members:
            info.CRC = _compute_crc32(file)
        return [self._serialize_central_directory()[start:stop]]

    def _serialize_central_directory(self) -> bytes:
        buffer = _OffsetBuffer(self._central_directory_offset)
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.filelist.extend(info for info, _ in self._members)
        return buffer.getvalue()


class _OffsetBuffer(io.BytesIO):
    """A buffer whose positions start at `offset`, so that `zipfile` records absolute offsets."""

    def __init__(self, offset: int) -> None:
        super().__init__()
        self._offset = offset

    def tell(self) -> int:
        return self._offset + super().tell()

    def seek(self, position: int, whence: int = 0, /) -> int:
        return self._offset + super().seek(position - self._offset)


def _stat_file(path: Path) -> _FileVersion:
    status = path.stat()
    return _FileVersion(path, status.st_size, status.st_mtime_ns)


def _read_header(info: zipfile.ZipInfo, file: _FileVersion, start: int, stop: int) -> list[bytes]:
    info.CRC = _compute_crc32(file)
    return [info.FileHeader()[start:stop]]


def _read_content(file: _FileVersion, start: int, stop: int) -> Iterator[bytes]:
    with file.path.open("rb", buffering=0) as stream:
        is_unchanged = _stat_file(file.path) == file
        stream.seek(start)
        while is_unchanged and start < stop and (chunk := stream.read(min(CHUNK_BYTES, stop - start))):
            start += len(chunk)
            yield chunk
    if not is_unchanged or start < stop:
        raise ConflictError(f"{file.path.name} changed during the download. Download the export again.")


@lru_cache(maxsize=1 << 16)
def _compute_crc32(file: _FileVersion) -> int:
    checksum = 0
    for chunk in _read_content(file, 0, file.size):
        checksum = zlib_ng.crc32(chunk, checksum)
    return checksum
