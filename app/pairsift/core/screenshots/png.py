"""Decode and downscale a PNG screenshot without unfiltering its uniform areas.

Unfiltering is sequential and dominates a PNG decoder's time, but about 70% of a screenshot's pixels are in columns that
locally repeat their left neighbor. Removing such a column does not change how the others decode. So each band of
scanlines is rewritten as a narrower PNG without them, decoded by libspng, summed into blocks, and only then widened.

A block is the `factor` x `factor` input pixels that make one output pixel.
"""

import struct
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from zlib_ng import zlib_ng
lazy import imagecodecs

type Samples = NDArray[np.uint8]

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOR_TYPES = {3: 2, 4: 6}  # by channel count: RGB and RGBA
AVERAGE_FILTER = 3
# Chunks after the image data that cannot affect the pixels.
TRAILING_CHUNKS = (b"tEXt", b"tIME", b"IEND")
# Taller bands have fewer uniform columns; shorter bands need more library calls.
BAND_BLOCK_COUNT = 12
# A block's sum must fit 16 bits.
SUPPORTED_FACTORS = range(2, 17)


def decode_reduced_png(data: bytes, factor: int) -> Image.Image | None:
    """Return the RGB image with each block averaged, as `Image.reduce(factor)` does.

    Returns None unless `data` is a valid, opaque, non-interlaced PNG with 8-bit RGB or RGBA pixels. The caller must
    check the image's size first, as `Image.open` does.
    """
    if factor not in SUPPORTED_FACTORS:
        return None
    try:
        stream, width, height, channel_count = parse_png(data)
        scanlines = _inflate_scanlines(stream, width * channel_count, height, factor)
        return _average_blocks(_sum_blocks(scanlines, channel_count, factor), width, height, channel_count, factor)
    except ValueError, struct.error, imagecodecs.DeflateError, imagecodecs.SpngError:
        return None


def build_png(stream: bytes | bytearray | memoryview, width: int, height: int, channel_count: int = 3) -> bytes:
    """Wrap `stream`, a zlib stream of scanlines, in the chunks of a PNG file."""
    header = struct.pack(">IIBB3x", width, height, 8, COLOR_TYPES[channel_count])
    parts: list[bytes | bytearray | memoryview] = [PNG_SIGNATURE]
    for kind, payload in (b"IHDR", header), (b"IDAT", stream), (b"IEND", b""):
        checksum = zlib_ng.crc32(payload, zlib_ng.crc32(kind))
        parts += len(payload).to_bytes(4), kind, payload, checksum.to_bytes(4)
    return b"".join(parts)


def parse_png(data: bytes) -> tuple[bytes, int, int, int]:
    """Return the arguments of `build_png`. Raises `ValueError` or `struct.error` if they cannot describe `data`."""
    kind, width, height, *pixel_format = struct.unpack_from(">4sII5B", data, len(PNG_SIGNATURE) + 4)
    channel_count = 4 if pixel_format[1] == COLOR_TYPES[4] else 3
    if (
        not data.startswith(PNG_SIGNATURE)
        or kind != b"IHDR"
        or pixel_format != [8, COLOR_TYPES[channel_count], 0, 0, 0]
    ):
        raise ValueError("data is not a non-interlaced PNG with 8-bit RGB or RGBA pixels")
    offset, previous_kind = len(PNG_SIGNATURE), kind
    payloads: list[bytes] = []
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, offset)
        if kind == b"IDAT" and (previous_kind == b"IDAT" or not payloads):
            payloads.append(data[offset + 8 : offset + 8 + length])
        elif kind in (b"tRNS", b"acTL") or (payloads and kind not in TRAILING_CHUNKS):
            raise ValueError(f"Unsupported PNG chunk {kind!r} at offset {offset}")
        offset, previous_kind = offset + length + 12, kind
    return b"".join(payloads), width, height, channel_count


def _inflate_scanlines(stream: bytes, row_size: int, height: int, factor: int) -> Samples:
    """Return rows of a filter type and residuals, with one zero row above and zero rows up to a full block below."""
    scanlines = np.empty((1 + height + -height % factor, 1 + row_size), np.uint8)
    scanlines[0] = scanlines[1 + height :] = 0
    output = scanlines[1 : 1 + height].ravel()
    if len(imagecodecs.deflate_decode(stream, out=output)) != len(output):
        raise ValueError("Truncated PNG image data")
    return scanlines


def _sum_blocks(scanlines: Samples, channel_count: int, factor: int) -> NDArray[np.uint16]:
    """Return each block's channel sums, with shape (rows, columns, 4). For RGB, the fourth is unspecified."""
    row_size, block_size = scanlines.shape[1] - 1, factor * channel_count
    block_offsets = np.arange(0, row_size, block_size)
    padding = -row_size % block_size
    sums = np.empty((len(scanlines) // factor, len(block_offsets), 4), np.uint16)
    for top in range(0, len(sums), BAND_BLOCK_COUNT):
        # The first row is the previous band's last, already unfiltered.
        band = scanlines[top * factor : (top + BAND_BLOCK_COUNT) * factor + 1]
        is_required = _find_required_blocks(band, block_offsets, channel_count)
        pixels = _unfilter_scanlines(_select_blocks(band, is_required, block_size), channel_count)
        if padding:
            pixels = np.concatenate((pixels, np.zeros((len(pixels), padding), np.uint8)), axis=1)
        source_indices = is_required.cumsum() - 1
        band[-1, 0] = 0
        band[-1, 1:] = pixels[-1].reshape(-1, block_size).take(source_indices, axis=0).ravel()[:row_size]
        column_sums = pixels[1:].reshape(-1, factor, pixels.shape[1]).sum(axis=1, dtype=np.uint16).ravel()
        # Contiguous sliding sums are faster than strided sums, although only those at block offsets are used.
        sliding_sums = column_sums.copy()
        for shift in range(channel_count, block_size, channel_count):
            sliding_sums[:-shift] += column_sums[shift:]
        # Viewing a block's four 16-bit sums as one integer makes `take` faster.
        block_sums = sliding_sums.reshape(len(pixels) // factor, -1, block_size)[:, :, :4].view(np.uint64)
        block_sums.take(source_indices, axis=1, out=sums[top : top + BAND_BLOCK_COUNT].view(np.uint64), mode="clip")
    return sums


def _find_required_blocks(band: Samples, block_offsets: NDArray[np.intp], channel_count: int) -> NDArray[np.bool_]:
    """Return False for each column of blocks that is certain to decode to the same pixels as the one on its left.

    That holds if both have only zero residuals, below a uniform part of the first row, for any filter but Average.
    """
    if AVERAGE_FILTER in band[:, 0].tobytes():
        return np.ones(len(block_offsets), np.bool_)
    activity = band[1:, 1:].max(axis=0)
    activity[channel_count:] |= band[0, 1 + channel_count :] ^ band[0, 1:-channel_count]
    is_required: NDArray[np.bool_] = np.maximum.reduceat(activity, block_offsets) > 0
    is_required[1:] |= is_required[:-1]
    is_required[0] = is_required[-1] = True
    return is_required


def _select_blocks(band: Samples, is_required: NDArray[np.bool_], block_size: int) -> Samples:
    """Return the filter types and the required columns of `band`. The first and last blocks are always required."""
    boundaries = (is_required[1:] != is_required[:-1]).nonzero()[0] + 1
    offsets = [0, *(1 + boundaries * block_size).tolist(), None]
    return np.concatenate([band[:, start:end] for start, end in zip(offsets[::2], offsets[1::2], strict=True)], axis=1)


def _unfilter_scanlines(scanlines: Samples, channel_count: int) -> Samples:
    height, stride = scanlines.shape
    png = build_png(imagecodecs.deflate_encode(scanlines, level=0), stride // channel_count, height, channel_count)
    return imagecodecs.spng_decode(png).reshape(height, -1)


def _average_blocks(sums: NDArray[np.uint16], width: int, height: int, channel_count: int, factor: int) -> Image.Image:
    """Divide `sums` in place. Blocks in the last row and column may have fewer pixels than the others."""
    row_groups, column_groups = (
        ((slice(size // factor), factor), (slice(size // factor, None), size % factor or factor))
        for size in (height, width)
    )
    for (rows, block_height), (columns, block_width) in product(row_groups, column_groups):
        group, pixel_count = sums[rows, columns], block_height * block_width
        if channel_count == 4 and (group[..., 3] < 255 * pixel_count).any():
            raise ValueError("The PNG has transparent pixels")
        # Pillow rounds full 3 x 3 and 5 x 5 blocks with a truncated reciprocal, which amounts to a smaller offset.
        group += pixel_count // 2 - (factor in (3, 5) and pixel_count == factor**2)
        group //= pixel_count
    return Image.frombytes("RGB", (sums.shape[1], len(sums)), sums.astype(np.uint8).tobytes(), "raw", "RGBX")
