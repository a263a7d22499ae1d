"""Storing uploaded files until they are imported or expire."""

import re
import shutil
import time
from contextlib import suppress
from pathlib import Path, PurePosixPath

import xxhash

from pairsift.core.name_validation import sanitize_name
from pairsift.errors import NotFoundError, UserError
from pairsift.formats.harnesses.importer import HarnessImporter
from pairsift.formats.sources.archives import TEMPORARY_PREFIX
from pairsift.formats.sources.completeness import check_shard_series
from pairsift.formats.sources.discovery import find_splits
from pairsift.formats.sources.options import NO_OPTIONS, SourceOptions
from pairsift.services.imports.sources import Source, strip_file_suffixes
from pairsift.store.workspace import Workspace

UPLOAD_ID = re.compile(r"[\w-]{8,64}", re.ASCII)
# A file has this suffix until all its bytes are received. `find_splits` rejects a directory that contains one.
INCOMPLETE_SUFFIX = ".incomplete"
UPLOAD_TTL_SECONDS = 24 * 3600
# A parquet footer has the row counts and offsets, which distinguish two uploads of the same name.
FINGERPRINT_BYTES = 1 << 20


def get_upload_path(workspace: Workspace, upload_id: str, name: str) -> Path:
    parts = PurePosixPath(name).parts
    if not parts or any(part in ("/", "..") or re.search(r"[\\:\x00-\x1f]", part) for part in parts):
        raise UserError(f"{name[:80]!r} is not a valid file name. Rename the file and upload it again.")
    return get_upload_directory(workspace, upload_id).joinpath(*parts)


def get_upload_directory(workspace: Workspace, upload_id: str) -> Path:
    if not UPLOAD_ID.fullmatch(upload_id):
        raise UserError(f"upload_id must be 8 to 64 letters, digits or dashes, not {upload_id[:80]!r}.")
    return workspace.uploads_directory / upload_id


def open_upload(workspace: Workspace, upload_id: str, options: SourceOptions = NO_OPTIONS) -> Source:
    directory = get_upload_directory(workspace, upload_id)
    entries = sorted(path for path in directory.glob("*") if not path.name.startswith(TEMPORARY_PREFIX))
    if not entries:
        raise NotFoundError(f"Nothing was uploaded as {upload_id}. Upload the files first.")
    path = entries[0] if len(entries) == 1 and not entries[0].name.endswith(INCOMPLETE_SUFFIX) else directory
    fingerprint = _fingerprint_files(entries)
    if path.is_file():
        check_shard_series(directory, [path.name])
    splits = find_splits(path, directory, options)
    first_file = path if splits[0].archive else (splits[0].files or [splits[0].shards[0].path])[0]
    name = path.name if path.is_dir() and path != directory else strip_file_suffixes(first_file.name)
    # Each file of a harness is named after one model or run.
    is_harness_output = path == directory and isinstance(splits[0].importer, HarnessImporter)
    name = sanitize_name(splits[0].importer.name if is_harness_output else name)
    return Source(f"upload:{name}:{fingerprint}", name, splits, is_upload=True)


def mark_file_incomplete(incomplete_path: Path) -> None:
    """Leave an empty marker, so that the upload's other files cannot be imported until this one is sent again."""
    with suppress(OSError):
        incomplete_path.write_bytes(b"")


def delete_upload(workspace: Workspace, upload_id: str) -> None:
    shutil.rmtree(get_upload_directory(workspace, upload_id), ignore_errors=True)


def delete_expired_uploads(workspace: Workspace) -> None:
    for directory in workspace.uploads_directory.glob("*"):
        if max(path.stat().st_mtime for path in (directory, *directory.rglob("*"))) < time.time() - UPLOAD_TTL_SECONDS:
            shutil.rmtree(directory, ignore_errors=True)


def _fingerprint_files(entries: list[Path]) -> str:
    digest = xxhash.xxh3_64()
    for path in sorted(path for entry in entries for path in (entry, *entry.rglob("*")) if path.is_file()):
        with path.open("rb") as file:
            digest.update(file.seek(max(0, path.stat().st_size - FINGERPRINT_BYTES)).to_bytes(8) + file.read())
    return digest.hexdigest()
