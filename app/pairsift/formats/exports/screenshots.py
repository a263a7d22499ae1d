"""Screenshot reads for an export, which raise `UserError` for a missing or corrupt file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pairsift.errors import UserError
from pairsift.formats.images import compute_content_hash


def read_verified_screenshot(path: Path) -> bytes:
    with require_screenshot_file():
        data = path.read_bytes()
    if compute_content_hash(data) != path.stem:
        raise create_screenshot_error(path.name, "damaged in")
    return data


def get_image_path(key: str) -> str:
    """Return a screenshot's path relative to the export. The Hub allows 10,000 files per directory."""
    return f"images/{key[:2]}/{key}"


def copy_screenshot(source: Path, target: Path) -> None:
    """Copy and verify `source`, unless `target` exists."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(read_verified_screenshot(source))
        if compute_content_hash(target.read_bytes()) != source.stem:
            raise create_read_back_error(target)


@contextmanager
def require_screenshot_file() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise create_screenshot_error(Path(error.filename).name, "missing from") from error


def create_screenshot_error(key: str, state: str) -> UserError:
    return UserError(f"Screenshot {key} is {state} the workspace. Run `pairsift doctor` to restore it.")


def create_read_back_error(path: Path) -> UserError:
    return UserError(f"{path.name} failed read-back verification after it was written. Check the disk.")
