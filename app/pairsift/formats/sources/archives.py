"""Extracting a zip source into a temporary directory."""

import shutil
import tempfile
import weakref
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

from filelock import BaseFileLock, FileLock

from pairsift.errors import UserError

ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
TEMPORARY_PREFIX = "pairsift-zip-"
# An archive may expand to the larger of these two limits. Parquet and screenshots are already compressed.
MAX_COMPRESSION_RATIO = 100
ALWAYS_ALLOWED_BYTES = 1 << 30


def is_zip(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) in ZIP_SIGNATURES


class ExtractedArchive:
    """The files are deleted by `close`, on garbage collection or at exit; after SIGKILL, by the next extraction."""

    def __init__(self, path: Path, parent_directory: Path | None = None) -> None:
        delete_orphaned_extractions()
        self.path = path
        self._temporary_directory = Path(tempfile.mkdtemp(prefix=TEMPORARY_PREFIX, dir=parent_directory))
        lock = FileLock(self._temporary_directory / "lock", thread_local=False)
        lock.acquire()
        weakref.finalize(self, _delete_extraction, self._temporary_directory, lock)
        # Named like the archive, so that an error message about a member identifies it.
        self.directory = self._temporary_directory / "files" / path.name
        try:
            _extract_members(path, self.directory)
        except BaseException:
            self.close()
            raise

    @property
    def root(self) -> Path:
        """The archive's only top-level directory if it has one, unless that is a partition."""
        children = list(self.directory.iterdir())
        if len(children) == 1 and children[0].is_dir() and "=" not in children[0].name:
            return children[0]
        return self.directory

    def close(self) -> None:
        shutil.rmtree(self._temporary_directory, ignore_errors=True)


def delete_orphaned_extractions() -> None:
    """Delete the extractions of killed processes. `files` is created after the lock is acquired."""
    for files_directory in Path(tempfile.gettempdir()).glob(f"{TEMPORARY_PREFIX}*/files"):
        directory = files_directory.parent
        # The lock's `Timeout` is an OSError, as is the error for another user's directory.
        with suppress(OSError), FileLock(directory / "lock", timeout=0):
            shutil.rmtree(directory, ignore_errors=True)


def _delete_extraction(directory: Path, lock: BaseFileLock) -> None:
    lock.release()
    shutil.rmtree(directory, ignore_errors=True)


def _extract_members(path: Path, directory: Path) -> None:
    directory.mkdir(parents=True)
    try:
        with zipfile.ZipFile(path) as archive:
            members = [(member, _parse_member_path(path, member)) for member in archive.infolist()]
            members = [(member, parts) for member, parts in members if not (member.is_dir() or _is_ignored(parts))]
            # `zipfile` never reads more than a member's declared size.
            _check_size(path, sum(member.file_size for member, _ in members), directory)
            for member, parts in members:
                target_path = directory.joinpath(*parts)
                try:
                    target_path.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(member) as source, target_path.open("xb") as target:
                        shutil.copyfileobj(source, target, 1 << 20)
                except FileExistsError, NotADirectoryError:
                    raise UserError(f"{path} contains {member.filename!r} twice. Create the archive again.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeError) as error:
        raise UserError(f"{path} is a truncated or damaged zip ({error}). Download it again.") from error
    except RuntimeError as error:
        message = f"{path} is encrypted or uses an unsupported compression method."
        raise UserError(f"{message} Extract it and import the directory.") from error


def _parse_member_path(path: Path, member: zipfile.ZipInfo) -> tuple[str, ...]:
    parts = PurePosixPath(member.filename.replace("\\", "/")).parts
    if ".." in parts or any(PureWindowsPath(part).anchor for part in parts):
        raise UserError(f"{path} contains the path {member.filename!r}, which is outside the archive. Create it again.")
    return parts


def _is_ignored(parts: tuple[str, ...]) -> bool:
    return not parts or any(part.startswith(".") or part in ("__MACOSX", "Thumbs.db") for part in parts)


def _check_size(path: Path, byte_count: int, directory: Path) -> None:
    if byte_count > max(ALWAYS_ALLOWED_BYTES, MAX_COMPRESSION_RATIO * path.stat().st_size):
        raise UserError(
            f"{path} expands to {byte_count >> 20:,} MB, more than {MAX_COMPRESSION_RATIO} times its size. "
            "If you trust it, extract it and import the directory."
        )
    if byte_count > (free_bytes := shutil.disk_usage(directory).free):
        raise UserError(
            f"{path} expands to {byte_count >> 20:,} MB, but only {free_bytes >> 20:,} MB are free. "
            "Set TMPDIR to a larger disk, or extract it and import the directory."
        )
