"""Perceptual fingerprints for comparing screenshots: a clock tick is no change, a toggled switch is one.

A fingerprint contains the screenshot's size, a 16 x 16 RGB *sketch* that decides most comparisons, and a compressed
*grid* of cells about one character wide, each with its brightness and chroma.
"""

import math
import struct
from dataclasses import dataclass
from io import BytesIO
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops
from zlib_ng import zlib_ng

from pairsift.core.screenshots.png import decode_reduced_png
from pairsift.core.screenshots.thumbnails import decode_screenshot, encode_thumbnail

Levels = NDArray[np.int16]
Mask = NDArray[np.bool_]
BoundingBox = tuple[slice, slice]  # rows, columns
Region = tuple[float, float, float, float]  # left, top, width, height, as fractions of the screenshot

HEADER = struct.Struct("<III")  # width, height and a cell's side, in pixels
SKETCH_SIDE = 16
GRID_OFFSET = HEADER.size + SKETCH_SIDE * SKETCH_SIDE * 3

# Phones have larger text than desktops, so fewer cells resolve it.
PORTRAIT_GRID_CELLS = 18_000
LANDSCAPE_GRID_CELLS = 32_000
# A cell is one byte: 32 levels of brightness, then 8 of chroma. Noise can change either by one level, but not two.
BRIGHTNESS_BITS = 5
CHROMA_BITS = 8 - BRIGHTNESS_BITS
VISIBLE_LEVELS = 2

# Sketch differences, out of 255.
FAINT_SKETCH_CHANGE = 8
STRONG_SKETCH_CHANGE = 32
MAX_POINTER_SKETCH_CELLS = 8
MAX_SIMILAR_CHANGE_FRACTION = 0.25

POINTER_PIXELS = (18, 24)  # the arrow, the hand and the I-beam all fit, at standard pixel density
STANDARD_DESKTOP_WIDTH = 1920
MIN_DETAILED_SIDE = 480  # below this, a caret or a pointer is too small to detect
MAX_CARET_HEIGHT_CELLS = 12
MAX_INCIDENTAL_CELLS = 100

HIGHLIGHT_SAMPLES = 160_000
HIGHLIGHT_BRIGHTNESS_CHANGE = 12
HIGHLIGHT_COLOR_CHANGE = 64  # higher, because JPEG subsamples chroma
MAX_REGION_COUNT = 8


class ScreenshotSummary(NamedTuple):
    thumbnail: bytes
    fingerprint: bytes


@dataclass(frozen=True, slots=True)
class _Geometry:
    """Positions of the system bars and the content on a screenshot's grid of square cells."""

    width: int
    height: int
    cell_size: int

    @property
    def is_portrait(self) -> bool:
        return self.height > self.width

    @property
    def shape(self) -> tuple[int, int]:
        return self.count_cells(self.height), self.count_cells(self.width)

    @property
    def top_bar_row_count(self) -> int:
        if self.is_portrait:
            return self._round_to_cells(0.05 * self.height)
        return self._round_to_cells(min(max(0.02 * self.width, 28), 0.06 * self.height))

    @property
    def taskbar_row_count(self) -> int:
        return self._round_to_cells(min(max(0.025 * self.width, 48), 0.07 * self.height))

    @property
    def content_box(self) -> BoundingBox:
        """The area inside the largest system bars and a dock; a bar's background extends beyond its clock."""
        row_count, column_count = self.shape
        bar = self._round_to_cells(0.08 * self.height)
        dock = 0 if self.is_portrait else self._round_to_cells(0.04 * self.width)
        top = bar if self.is_portrait else self.top_bar_row_count
        return slice(top, row_count - bar), slice(dock, column_count - dock)

    def count_cells(self, pixels: float) -> int:
        return math.ceil(pixels / self.cell_size)

    def clear_system_bars(self, changed: Mask) -> None:
        row_count, column_count = self.shape
        changed[: self.top_bar_row_count] = False
        if not self.is_portrait:
            # Only the system tray: without a taskbar, the remainder of this strip can contain a terminal's last line.
            changed[row_count - self.taskbar_row_count :, column_count * 3 // 4 :] = False

    def is_pointer_sized(self, box: BoundingBox) -> bool:
        if self.is_portrait or self.width < MIN_DETAILED_SIDE:
            return False
        row_count, column_count = _get_box_shape(box)
        density = max(1, self.width / STANDARD_DESKTOP_WIDTH)
        max_column_count, max_row_count = (self.count_cells(pixels * density) + 1 for pixels in POINTER_PIXELS)
        return column_count <= max_column_count and column_count <= row_count <= max_row_count

    def _round_to_cells(self, pixels: float) -> int:
        return round(pixels / self.cell_size)


class _Grid(NamedTuple):
    brightness: Levels
    chroma: Levels


def summarize_screenshot(data: bytes) -> ScreenshotSummary:
    """Decode `data` once for both its thumbnail and its fingerprint. Pillow's exceptions propagate."""
    image = Image.open(BytesIO(data))  # reads only the header
    grid_cells = PORTRAIT_GRID_CELLS if image.height > image.width else LANDSCAPE_GRID_CELLS
    half_cell = round(math.sqrt(image.width * image.height / grid_cells) / 2)
    # One downscaled image serves both the thumbnail and the grid.
    small = decode_reduced_png(data, half_cell) or decode_screenshot(data).reduce(half_cell or 1)
    cells = small.reduce(2) if half_cell else small
    geometry = _Geometry(image.width, image.height, max(1, 2 * half_cell))
    return ScreenshotSummary(encode_thumbnail(small), _encode_fingerprint(cells, geometry))


def is_same_screen(a: bytes, b: bytes) -> bool:
    """Whether two fingerprints differ only in clocks, status icons, a caret, the pointer's position and noise."""
    if a == b:
        return True
    geometry = _read_geometry(a)
    if geometry != _read_geometry(b) or _has_large_sketch_difference(a, b):
        return False
    first, second = _read_grid(a), _read_grid(b)
    change = first.brightness - second.brightness
    changed = (np.abs(change) >= VISIBLE_LEVELS) | (np.abs(first.chroma - second.chroma) >= VISIBLE_LEVELS)
    geometry.clear_system_bars(changed)
    if np.count_nonzero(changed) > MAX_INCIDENTAL_CELLS:
        return False
    boxes = _find_bounding_boxes(changed, gap=2)
    if not geometry.is_portrait and any(_has_color_change(first, second, box) for box in boxes):
        return False
    if len(boxes) % 2:
        carets = [box for box in boxes if _is_caret(change[box], geometry)]
        if not carets:
            return False
        boxes.remove(min(carets, key=geometry.is_pointer_sized))
    # A moved pointer changes two boxes. A single box is more likely a checkbox.
    return len(boxes) <= 2 and all(map(geometry.is_pointer_sized, boxes))


def is_similar_screen(a: bytes, b: bytes) -> bool:
    """Whether two fingerprints, of any resolutions, have approximately the same sketch."""
    if a == b:
        return True
    if _read_geometry(a).is_portrait != _read_geometry(b).is_portrait:
        return False
    return bool((_compute_sketch_difference(a, b) > FAINT_SKETCH_CHANGE).mean() <= MAX_SIMILAR_CHANGE_FRACTION)


def is_blank(fingerprint: bytes) -> bool:
    """Whether the screenshot has a single color, ignoring system bars and a pointer."""
    geometry = _read_geometry(fingerprint)
    brightness, chroma = (levels[geometry.content_box] for levels in _read_grid(fingerprint))
    marked = _compute_foreground_mask(brightness)
    if np.count_nonzero(marked) <= MAX_INCIDENTAL_CELLS:  # brightness alone excludes most screenshots
        marked |= _compute_foreground_mask(chroma)
    if np.count_nonzero(marked) > MAX_INCIDENTAL_CELLS:
        return False
    boxes = _find_bounding_boxes(marked, gap=2)
    return len(boxes) <= 1 and all(map(geometry.is_pointer_sized, boxes))


def find_changed_regions(before: bytes, after: bytes) -> list[Region]:
    """Return up to `MAX_REGION_COUNT` boxes around two encoded screenshots' differences, ignoring system bars."""
    old, new = decode_screenshot(before), decode_screenshot(after)
    if (old.height > old.width) != (new.height > new.width):
        return [(0.0, 0.0, 1.0, 1.0)]
    resampled = old.size != new.size
    if resampled:
        size = min(old.size, new.size)
        old, new = (image.resize(size, Image.Resampling.BOX) for image in (old, new))
    cell_size = max(1, round(math.sqrt(new.width * new.height / HIGHLIGHT_SAMPLES)))
    # Resampling shifts edges a little, which larger cells average out.
    geometry = _Geometry(new.width, new.height, cell_size * 3 if resampled else cell_size)
    changed = _compute_change_mask(old.reduce(geometry.cell_size), new.reduce(geometry.cell_size))
    geometry.clear_system_bars(changed)
    gap = max(2, max(geometry.shape) // 60)
    while len(boxes := _find_bounding_boxes(changed, gap)) > MAX_REGION_COUNT:
        gap += gap // 2
    return [_convert_to_region(box, geometry) for box in boxes]


def _encode_fingerprint(cells: Image.Image, geometry: _Geometry) -> bytes:
    below_top_bar = (0, geometry.top_bar_row_count, cells.width, cells.height)
    sketch = cells.resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BOX, below_top_bar)
    red, green, blue = (np.asarray(band) for band in cells.split())
    chroma = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    brightness = np.asarray(cells.convert("L"))
    grid = (brightness >> CHROMA_BITS << CHROMA_BITS) | (chroma >> BRIGHTNESS_BITS)
    header = HEADER.pack(geometry.width, geometry.height, geometry.cell_size)
    return header + sketch.tobytes() + zlib_ng.compress(grid.tobytes(), level=2)


def _read_geometry(fingerprint: bytes) -> _Geometry:
    return _Geometry(*HEADER.unpack_from(fingerprint))


def _read_grid(fingerprint: bytes) -> _Grid:
    packed = np.frombuffer(zlib_ng.decompress(fingerprint[GRID_OFFSET:]), np.uint8)
    cells = packed.reshape(_read_geometry(fingerprint).shape).astype(np.int16)
    return _Grid(cells >> CHROMA_BITS, cells & ((1 << CHROMA_BITS) - 1))


def _compute_sketch_difference(a: bytes, b: bytes) -> Levels:
    first, second = (np.frombuffer(fingerprint[HEADER.size : GRID_OFFSET], np.uint8) for fingerprint in (a, b))
    channels = np.abs(first.astype(np.int16) - second)
    max_difference: Levels = np.maximum(np.maximum(channels[0::3], channels[1::3]), channels[2::3])
    return max_difference


def _has_large_sketch_difference(a: bytes, b: bytes) -> bool:
    difference = _compute_sketch_difference(a, b)
    faint_changes = np.count_nonzero(difference > FAINT_SKETCH_CHANGE)
    return bool(faint_changes > MAX_POINTER_SKETCH_CELLS or difference.max() > STRONG_SKETCH_CHANGE)


def _is_caret(change: Levels, geometry: _Geometry) -> bool:
    """Whether `change` is one thin vertical stroke that only darkens or only lightens, which characters seldom are."""
    row_count, column_count = change.shape
    if max(geometry.width, geometry.height) < MIN_DETAILED_SIDE or change.min() < 0 < change.max():
        return False
    coverage_by_row = np.abs(change).sum(axis=1) / (1 << BRIGHTNESS_BITS)
    max_thickness = 0.75 if geometry.is_portrait else max(0.28, 1.2 / geometry.cell_size)  # in cells: about two points
    is_thin = column_count <= 2 and coverage_by_row.max() <= max_thickness
    return bool(is_thin and 2 * column_count <= row_count <= MAX_CARET_HEIGHT_CELLS)


def _has_color_change(first: _Grid, second: _Grid, box: BoundingBox) -> bool:
    """A desktop's pointer and caret have almost no chroma, so chroma on only one side indicates a changed control."""
    lower_chroma, higher_chroma = sorted(int(grid.chroma[box].max()) for grid in (first, second))
    return lower_chroma == 0 and higher_chroma >= VISIBLE_LEVELS


def _compute_foreground_mask(levels: Levels) -> Mask:
    background = int(np.bincount(levels.ravel()).argmax())
    return np.abs(levels - background) >= VISIBLE_LEVELS


def _compute_change_mask(old: Image.Image, new: Image.Image) -> Mask:
    brightness = np.asarray(ImageChops.difference(old.convert("L"), new.convert("L")))
    changed = brightness > HIGHLIGHT_BRIGHTNESS_CHANGE
    for band in ImageChops.difference(old, new).split():
        changed |= np.asarray(band) > HIGHLIGHT_COLOR_CHANGE
    return changed


def _find_bounding_boxes(mask: Mask, gap: int, top: int = 0, left: int = 0) -> list[BoundingBox]:
    """Return boxes around the True cells, split wherever more than `gap` rows or columns separate them."""
    row_spans, column_spans = _find_spans(mask.any(axis=1), gap), _find_spans(mask.any(axis=0), gap)
    if len(row_spans) == len(column_spans) == 1:
        (first_row, end_row), (first_column, end_column) = row_spans[0], column_spans[0]
        return [(slice(top + first_row, top + end_row), slice(left + first_column, left + end_column))]
    if len(row_spans) > 1:
        parts = [(mask[start:end], top + start, left) for start, end in row_spans]
    else:
        parts = [(mask[:, start:end], top, left + start) for start, end in column_spans]
    return [box for part, *origin in parts for box in _find_bounding_boxes(part, gap, *origin)]


def _find_spans(marked: Mask | np.bool_, gap: int) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for index in np.flatnonzero(marked).tolist():
        start = spans.pop()[0] if spans and index - spans[-1][1] <= gap else index
        spans.append((start, index + 1))
    return spans


def _get_box_shape(box: BoundingBox) -> tuple[int, int]:
    rows, columns = box
    return rows.stop - rows.start, columns.stop - columns.start


def _convert_to_region(box: BoundingBox, geometry: _Geometry) -> Region:
    """Add a margin of one cell, so that a drawn outline does not cover the change."""
    rows, columns = box
    cell_width, cell_height = geometry.cell_size / geometry.width, geometry.cell_size / geometry.height
    left, right = max(0.0, (columns.start - 1) * cell_width), min(1.0, (columns.stop + 1) * cell_width)
    top, bottom = max(0.0, (rows.start - 1) * cell_height), min(1.0, (rows.stop + 1) * cell_height)
    return left, top, right - left, bottom - top
