"""Online backup and restore, with verification. A backup is itself a workspace, so both are the same copy."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from pairsift.errors import UserError
from pairsift.schemas.maintenance import BackupResult
from pairsift.store import maintenance
from pairsift.store.migrations import copy_database, is_schema_current, open_read_only
from pairsift.store.permissions import remove_permissions
from pairsift.store.screenshot_files import KEY_PATTERN, ScreenshotFiles
from pairsift.store.workspace import BACKUP_MANIFEST, DATABASE_FILE, PUBLIC_URL_FILE, Workspace
from pairsift.utils.error_messages import format_expected_error
from pairsift.utils.files import compute_sha256, create_directory, flush_path, flush_tree
from pairsift.utils.progress import ProgressCallback, ignore_progress
from pairsift.utils.text import format_count
lazy from pairsift.services.decisions.import_export import list_decision_entries, write_decision_file

# The copy is renamed to DATABASE_FILE last, so a directory that has that file is complete.
PARTIAL_DATABASE_FILE = "unfinished-copy.sqlite"
RECOVERED_DECISIONS_FILE = "recovered-decisions.jsonl"


def create_backup(
    workspace: Workspace, target: Path, has_screenshots: bool = True, on_progress: ProgressCallback = ignore_progress
) -> BackupResult:
    target = target.expanduser().resolve()
    if target.is_relative_to(workspace.root):
        raise UserError(f"{target} is inside the workspace, and would be lost with it. Choose another directory.")
    # The lock prevents the deletion of screenshots during the copy.
    with workspace.get_lock("sweep"), closing(sqlite3.connect(workspace.database_path)) as database:
        return _copy_workspace(database, workspace.root, target, has_screenshots, on_progress)


def restore_backup(backup_directory: Path, output_directory: Path, on_progress: ProgressCallback) -> BackupResult:
    """`output_directory` must be new or empty, so that a restore never overwrites a decision."""
    source, target = backup_directory.expanduser().resolve(), output_directory.expanduser().resolve()
    database_path = source / DATABASE_FILE
    if not database_path.is_file():
        raise UserError(f"{source} is not a complete backup: it has no {DATABASE_FILE}. Choose another backup.")
    is_schema_current(database_path)  # raises for a schema of a newer version
    expected_sha256, has_screenshots = _read_manifest(source)
    with closing(open_read_only(database_path)) as database:
        result = _copy_workspace(database, source, target, has_screenshots, on_progress)
    result.is_database_changed = expected_sha256 is not None and expected_sha256 != compute_sha256(database_path)
    return result


def _copy_workspace(
    database: sqlite3.Connection, source: Path, target: Path, has_screenshots: bool, on_progress: ProgressCallback
) -> BackupResult:
    _prepare_output_directory(target)
    partial_database = target / PARTIAL_DATABASE_FILE
    try:
        # The database goes first: a screenshot is stored before any row refers to it.
        dataset_count, decision_count, used_keys = _copy_valid_database(database, source, partial_database)
        result = BackupResult(str(target), dataset_count, decision_count, has_screenshots=has_screenshots)
        if has_screenshots:
            _copy_screenshots(source / "screenshots", target / "screenshots", used_keys, result, on_progress)
        # Without it, a restored workspace would start with no login behind the proxy.
        if (source / PUBLIC_URL_FILE).exists():
            shutil.copyfile(source / PUBLIC_URL_FILE, target / PUBLIC_URL_FILE)
        # SQLite's integrity check does not detect changed values; a hash does.
        manifest = {"database_sha256": compute_sha256(partial_database), "has_screenshots": has_screenshots}
        (target / BACKUP_MANIFEST).write_text(json.dumps(manifest), "ascii")
        on_progress("Flushing to disk", 0, 1)
        flush_tree(target)
        partial_database.rename(target / DATABASE_FILE)
    except BaseException:
        _delete_partial_copy(target)
        raise
    flush_path(target)
    return result


def _copy_valid_database(database: sqlite3.Connection, source: Path, target: Path) -> tuple[int, int, set[str]]:
    """Return the copy's dataset count, decision count and screenshot keys. Raises `UserError` if it is damaged."""
    try:
        copy_database(database, target)
        remove_permissions(target)
        with closing(sqlite3.connect(target)) as copy:
            error_message = maintenance.find_database_error(copy)
            if error_message is None:
                maintenance.delete_local_exports(copy)
                return maintenance.summarize_database(copy)
    except sqlite3.DatabaseError as error:
        error_message = maintenance.format_corruption_error(error)
    except ValueError as error:
        error_message = f"invalid list of screenshots: {error}"
    raise UserError(
        f"The database is damaged ({error_message}), so {source} was not copied. "
        f"Restore an earlier backup. {_recover_decisions(target)}"
    )


def _recover_decisions(database: Path) -> str:
    """Write the decisions of a damaged copy to a file beside it, and return a sentence that reports the result."""
    path = database.with_name(RECOVERED_DECISIONS_FILE)
    try:
        with TemporaryDirectory(prefix=PARTIAL_DATABASE_FILE, dir=database.parent) as directory:
            database.rename(Path(directory) / DATABASE_FILE)
            with closing(Workspace(Path(directory))) as workspace:
                if not (entries := list_decision_entries(workspace)):
                    return "No decisions could be read."
                write_decision_file(workspace, entries, path, "jsonl", True)
    except Exception as error:  # damaged records can raise any exception
        cause = format_expected_error(error) or type(error).__name__
        return f"Its decisions could not be read ({cause}); keep the damaged file."
    return f"{format_count(len(entries), 'decision')} could be read: add them with `pairsift decisions import {path}`."


def _copy_screenshots(
    source: Path, target: Path, used_keys: set[str], result: BackupResult, on_progress: ProgressCallback
) -> None:
    """Copy each screenshot that matches its hash, and record the count and the errors in `result`."""
    target.mkdir(mode=0o700)
    source_files, target_files = ScreenshotFiles(source), ScreenshotFiles(target)
    keys = sorted(used_keys | {path.name for path in source_files.list_files() if KEY_PATTERN.fullmatch(path.name)})
    for index, key in enumerate(keys):
        on_progress("Copying screenshots", index, len(keys))
        content = maintenance.read_verified_screenshot(source_files, key)
        if isinstance(content, bytes):
            target_files.get_path(key).parent.mkdir(exist_ok=True)
            target_files.get_path(key).write_bytes(content)
            result.screenshots += 1
        elif key in used_keys:
            (result.missing if content == "missing" else result.damaged).append(key)


def _read_manifest(directory: Path) -> tuple[str | None, bool]:
    """Return `database_sha256` and `has_screenshots`. The hash is None without a manifest, and "" if it is invalid."""
    try:
        manifest = json.loads((directory / BACKUP_MANIFEST).read_bytes())
        return str(manifest["database_sha256"]), manifest["has_screenshots"]
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        return None if isinstance(error, FileNotFoundError) else "", (directory / "screenshots").exists()


def _prepare_output_directory(directory: Path) -> None:
    names = {path.name for path in directory.iterdir()} - {"lost+found"} if directory.is_dir() else set()
    if any(name.lstrip(".").startswith(PARTIAL_DATABASE_FILE) for name in names) and DATABASE_FILE not in names:
        _delete_partial_copy(directory)  # left by a killed backup or restore
    elif names or directory.is_file():
        raise UserError(f"{directory} is not an empty directory, and is never overwritten. Choose a new or empty one.")
    create_directory(directory)
    remove_permissions(directory)


def _delete_partial_copy(directory: Path) -> None:
    for pattern in ("screenshots", PUBLIC_URL_FILE, BACKUP_MANIFEST, f"*{PARTIAL_DATABASE_FILE}*"):
        for path in directory.glob(pattern):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
