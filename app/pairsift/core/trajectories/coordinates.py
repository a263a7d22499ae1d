"""Coordinate systems of actions: the 0 to 1000 grid, or pixels of the screenshot after Qwen2.5-VL's `smart_resize`."""

import re
from collections.abc import Iterable
from enum import StrEnum
from math import ceil, floor, sqrt

# The image processor's defaults: 14-pixel patches merged 2 by 2, and 4 to 16,384 tokens per image.
_FACTOR = 28
_MIN_PIXELS, _MAX_PIXELS = 4 * _FACTOR**2, 16_384 * _FACTOR**2


def compute_smart_resize(size: tuple[int, int]) -> tuple[int, int]:
    """Return `size` (width, height; both positive) after `smart_resize`. Idempotent."""
    width, height = (round(length / _FACTOR) for length in size)
    pixel_count = width * height * _FACTOR**2
    if pixel_count > _MAX_PIXELS:
        scale = sqrt(size[0] * size[1] / _MAX_PIXELS)
        width, height = (max(1, floor(length / scale / _FACTOR)) for length in size)
    elif pixel_count < _MIN_PIXELS:
        scale = sqrt(_MIN_PIXELS / (size[0] * size[1]))
        width, height = (ceil(length * scale / _FACTOR) for length in size)
    return width * _FACTOR, height * _FACTOR


Point = tuple[float, float]


GRID_SIZE = 1000


class CoordinateSystem(StrEnum):
    grid = "grid"
    pixels = "pixels"


_PIXEL_MODEL_PATTERN = re.compile(r"qwen[-_]?2[._]5[-_]?vl|ui[-_]?tars[-_]?1[._]5|fara[-_]?7b")

_GRID_MODEL_PATTERN = re.compile(r"qwen[-_]?3(?:[-_]?vl|[._]5)")


def normalize_point(point: Point, coordinates: CoordinateSystem, size: tuple[int, int] | None) -> Point | None:
    """Return `point` as fractions of the screenshot (outside 0 to 1 if off it); None for pixels without a `size`."""
    extent = get_coordinate_extent(coordinates, size)
    return extent and (point[0] / extent[0], point[1] / extent[1])


def get_coordinate_extent(coordinates: CoordinateSystem, size: tuple[int, int] | None) -> tuple[int, int] | None:
    """Return the width and height, in `coordinates`, of a screenshot of `size`; None for pixels without a size."""
    if coordinates == CoordinateSystem.grid:
        return GRID_SIZE, GRID_SIZE
    return compute_smart_resize(size) if size and min(size) > 0 else None


def infer_coordinates(tokenized_for: str, model_ids: Iterable[str]) -> CoordinateSystem:
    """Return the coordinate system of the model `tokenized_for` or, if its family is unknown, of `model_ids`."""
    uses_pixels = set(map(get_model_coordinates, model_ids)) - {None} == {CoordinateSystem.pixels}
    return get_model_coordinates(tokenized_for) or (CoordinateSystem.pixels if uses_pixels else CoordinateSystem.grid)


def get_model_coordinates(model_id: str) -> CoordinateSystem | None:
    """Return the coordinate system of the model's family, or None if the family is unknown."""
    if _PIXEL_MODEL_PATTERN.search(model_id.lower()):
        return CoordinateSystem.pixels
    return CoordinateSystem.grid if _GRID_MODEL_PATTERN.search(model_id.lower()) else None
