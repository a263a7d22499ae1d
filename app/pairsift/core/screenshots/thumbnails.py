"""Decode a screenshot of any mode to RGB, and encode its thumbnail."""

from io import BytesIO

import numpy as np
from PIL import Image

# Large enough for the scan's downscaled copy of a typical phone screenshot, which then needs no resampling.
MAX_PORTRAIT_THUMBNAIL_SIZE = (192, 416)
MAX_LANDSCAPE_THUMBNAIL_SIZE = (320, 320)
JPEG_QUALITY = 60


def decode_screenshot(data: bytes) -> Image.Image:
    """Return the image in RGB, with transparent pixels composited on white."""
    image: Image.Image = Image.open(BytesIO(data))
    image.load()
    if image.mode.startswith("I"):
        # Pillow's `convert` clips 16-bit grayscale instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if _has_transparent_pixels(image):
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def encode_thumbnail(image: Image.Image) -> bytes:
    """Return a JPEG that is never larger than `image`."""
    width, height = MAX_PORTRAIT_THUMBNAIL_SIZE if image.height > image.width else MAX_LANDSCAPE_THUMBNAIL_SIZE
    scale = min(1, width / image.width, height / image.height)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    encoded = BytesIO()
    image.resize(size, Image.Resampling.HAMMING).save(encoded, "JPEG", quality=JPEG_QUALITY)
    return encoded.getvalue()


def _has_transparent_pixels(image: Image.Image) -> bool:
    if not image.has_transparency_data:
        return False
    # Most screenshots with an alpha channel are opaque, and sampling avoids reading every pixel.
    sample = image.resize((64, 64), Image.Resampling.NEAREST).convert("RGBA")
    return bool(np.asarray(sample)[..., 3].min() < 255)
