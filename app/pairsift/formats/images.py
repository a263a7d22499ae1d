"""Hashing and validating images, and reading their format and size, without decoding pixels."""

import io
import struct
import warnings
from collections import OrderedDict
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pyarrow as pa
import xxhash
from PIL import Image
from zlib_ng import zlib_ng

from pairsift.core.screenshots.png import PNG_SIGNATURE
from pairsift.core.trajectories.models import Screenshot

MAX_PIXEL_COUNT = 64_000_000
SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "WEBP": "webp", "GIF": "gif", "BMP": "bmp"}
MEDIA_TYPES = {"png": "image/png", "jpg": "image/jpeg", "webp": "image/webp", "gif": "image/gif", "bmp": "image/bmp"}
INVALID_IMAGE_SUFFIX = "bin"
# Duplicate images are close together in a source, so a bounded FIFO cache is enough.
MAX_CACHED_IMAGE_COUNT = 50_000

# An oversized image is reported as a malformed row instead.
warnings.simplefilter("ignore", Image.DecompressionBombWarning)


def compute_content_hash(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def inspect_image(data: memoryview, digest: str) -> Screenshot:
    try:
        suffix, width, height = _inspect_png(data) if data[:8] == PNG_SIGNATURE else _inspect_with_pillow(bytes(data))
    except Exception:  # Pillow's readers raise many exception types on damaged bytes
        suffix, width, height = INVALID_IMAGE_SUFFIX, 0, 0
    if not 0 < width * height <= MAX_PIXEL_COUNT:
        return Screenshot(f"{digest}.{INVALID_IMAGE_SUFFIX}")
    return Screenshot(f"{digest}.{suffix}", width, height)


def _inspect_png(data: memoryview) -> tuple[str, int, int]:
    """Check each chunk's CRC up to IEND. Pillow's `verify` does the same, but doubles the import time."""
    chunk_types: list[bytes] = []
    start = len(PNG_SIGNATURE)
    while b"IEND" not in chunk_types[-1:]:
        length, chunk_type = struct.unpack_from(">I4s", data, start)
        end = start + 8 + length
        if zlib_ng.crc32(data[start + 4 : end]) != struct.unpack_from(">I", data, end)[0]:
            raise ValueError("CRC mismatch")
        chunk_types.append(chunk_type)
        start = end + 4
    if chunk_types[0] != b"IHDR" or b"IDAT" not in chunk_types:
        raise ValueError("missing IHDR or IDAT chunk")
    width, height = struct.unpack_from(">II", data, 16)
    return "png", width, height


def _inspect_with_pillow(data: bytes) -> tuple[str, int, int]:
    with Image.open(io.BytesIO(data), formats=("JPEG", "WEBP", "GIF", "BMP")) as image:
        suffix = SUFFIXES[image.format or ""]
        # A complete JPEG has an EOI marker after its last SOS marker.
        if suffix == "jpg" and data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda"):
            raise ValueError("truncated JPEG")
        return suffix, *image.size


class ImageReader:
    """Maps image bytes to `Screenshot`s. Each distinct image is inspected and passed to `save_image` once."""

    def __init__(self, save_image: Callable[[Screenshot, memoryview], None] | None = None) -> None:
        self._save_image = save_image
        self._cache: OrderedDict[str, Screenshot] = OrderedDict()

    def identify_images(self, images: pa.Array) -> list[Screenshot | None]:
        _, offsets, values = images.buffers()
        ends = np.frombuffer(offsets, np.int64, len(images) + 1, images.offset * 8).tolist() if len(images) else [0]
        data = memoryview(values or b"").cast("B")
        spans = zip(images.is_valid().to_pylist(), pairwise(ends), strict=True)
        return [self.identify_image(data[start:end]) if is_valid else None for is_valid, (start, end) in spans]

    def identify_image(self, data: memoryview) -> Screenshot:
        digest = compute_content_hash(data)
        if (screenshot := self._cache.get(digest)) is None:
            screenshot = inspect_image(data, digest)
            if self._save_image:
                self._save_image(screenshot, data)
            # Cached last, so that no other thread gets a screenshot whose file is not saved yet.
            self._cache[digest] = screenshot
            if len(self._cache) > MAX_CACHED_IMAGE_COUNT:
                self._cache.popitem(last=False)
        return screenshot
