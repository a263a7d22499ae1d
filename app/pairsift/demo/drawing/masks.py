"""Cached grayscale masks of text, rounded corners and icons."""

import io
import math
from functools import cache
from importlib.resources import files
from itertools import pairwise

from PIL import Image, ImageDraw, ImageFont

from pairsift.demo.drawing.icons import ICONS

# Pillow does not anti-alias shapes, so they are supersampled.
_OVERSAMPLING = 4
_ICON_GRID = 24
_ICON_STROKE = 1.9
# The basic layout engine does not kern this font, which is visible only after T and Y.
_KERNING_EM = 0.07


@cache
def _load_font(size: int, weight: int) -> ImageFont.FreeTypeFont:
    data = files("pairsift.demo.drawing").joinpath("Inter.ttf").read_bytes()
    # The basic engine is in every Pillow build, so the layout is the same on every platform.
    face = ImageFont.truetype(io.BytesIO(data), size, layout_engine=ImageFont.Layout.BASIC)
    face.set_variation_by_axes([weight])
    return face


@cache
def _render_glyph(character: str, size: int, weight: int) -> tuple[Image.Image, int, float]:
    """Return the glyph's mask, left bearing and advance width."""
    face = _load_font(size, weight)
    left, _, right, _ = (int(edge) for edge in face.getbbox(character, anchor="lm"))
    mask = Image.new("L", (max(1, right - left), _compute_line_height(size)))
    ImageDraw.Draw(mask).text((-left, mask.height // 2), character, fill=255, font=face, anchor="lm")
    return mask, left, face.getlength(character)


def _compute_line_height(size: int) -> int:
    return 2 * math.ceil(size * 0.7)


def _compute_advances(text: str, size: int, weight: int) -> list[float]:
    return [
        _render_glyph(character, size, weight)[2]
        - (size * _KERNING_EM if character in "TY" and following in "aeoru" else 0)
        for character, following in pairwise(f"{text} ")
    ]


@cache
def measure_text(text: str, size: int, weight: int) -> float:
    return sum(_compute_advances(text, size, weight))


@cache
def render_text(text: str, size: int, weight: int) -> Image.Image:
    """Render one vertically centered line from cached glyphs, which is several times faster than FreeType."""
    mask = Image.new("L", (math.ceil(measure_text(text, size, weight)) + 1, _compute_line_height(size)))
    pen = 0.0
    for character, advance in zip(text, _compute_advances(text, size, weight), strict=True):
        glyph, offset, _ = _render_glyph(character, size, weight)
        mask.paste(255, (round(pen) + offset, 0), glyph)
        pen += advance
    return mask


@cache
def render_corners(radius: int) -> tuple[Image.Image, ...]:
    """Return a circle's quadrants: top left, top right, bottom left, bottom right."""
    side = 2 * radius * _OVERSAMPLING
    disc = Image.new("L", (side, side))
    ImageDraw.Draw(disc).ellipse((0, 0, side - 1, side - 1), fill=255)
    disc = disc.reduce(_OVERSAMPLING)
    return tuple(disc.crop((x, y, x + radius, y + radius)) for y in (0, radius) for x in (0, radius))


@cache
def render_icon(name: str, size: int) -> Image.Image:
    side = size * _OVERSAMPLING
    mask = Image.new("L", (side, side))
    for shape in ICONS[name].split(";"):
        kind, *numbers = shape.split()
        _draw_shape(ImageDraw.Draw(mask), kind, [float(number) for number in numbers], side / _ICON_GRID)
    return mask.reduce(_OVERSAMPLING)


def _draw_shape(pen: ImageDraw.ImageDraw, kind: str, numbers: list[float], unit: float) -> None:
    width = round(_ICON_STROKE * unit)
    half = width / 2
    scaled = [number * unit for number in numbers]
    match kind, scaled:
        case "line", _:
            pen.line(scaled, fill=255, width=width)
            for joint in zip(scaled[::2], scaled[1::2], strict=True):
                pen.circle(joint, half - 0.5, fill=255)
        case "fill", _:
            pen.polygon(scaled, fill=255)
        case "dot", [x, y, radius]:
            pen.circle((x, y), radius, fill=255)
        case "ring", [x, y, radius]:
            pen.circle((x, y), radius + half, outline=255, width=width)
        case "arc", [x, y, radius, _, _]:
            reach = radius + half
            pen.arc((x - reach, y - reach, x + reach, y + reach), numbers[3], numbers[4], fill=255, width=width)
        case "block", [left, top, right, bottom, radius]:
            pen.rounded_rectangle((left, top, right, bottom), radius, fill=255)
        case "frame", [left, top, right, bottom, radius]:
            outer = (left - half, top - half, right + half, bottom + half)
            pen.rounded_rectangle(outer, radius + half, outline=255, width=width)
        case _:
            raise ValueError(f"Unknown icon shape: {kind} {numbers}")
