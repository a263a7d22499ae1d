"""Loading the screenshots that a run refers to by path."""

from pathlib import Path

from pairsift.core.rollouts.tool_calls import RolloutParseError
from pairsift.core.trajectories.models import Screenshot
from pairsift.formats.images import ImageReader
from pairsift.formats.sources.file_listing import is_inside_source


def load_screenshot(path: Path, root: Path, images: ImageReader) -> Screenshot:
    """Raises `RolloutParseError` unless `path` is a complete image inside the directory `root`."""
    subject = f"its screenshot {str(path).removeprefix(f'{root}/')[-120:]!r}"
    try:
        if not is_inside_source(path, root):
            raise RolloutParseError(f"{subject} leads outside the source directory")
        if not path.is_file():
            raise RolloutParseError(f"{subject} is missing")
        data = path.read_bytes()
    except (OSError, ValueError) as error:  # ValueError: a NUL or a lone surrogate in the path
        raise RolloutParseError(f"{subject} cannot be read ({getattr(error, 'strerror', error)})") from None
    # An `OSError` here, such as a full workspace disk, must fail the import and not skip the run.
    screenshot = images.identify_image(memoryview(data))
    if not screenshot.is_image:
        raise RolloutParseError(f"{subject} is truncated, too large or not an image")
    return screenshot
