"""A canvas that records a screen's paint operations, and the next screen for each gesture."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from PIL import Image, ImageColor

from pairsift.demo.drawing import masks

WHITE = "#ffffff"
REGULAR, MEDIUM, BOLD = 400, 500, 620


class Screen(Protocol):
    """One hashable state of an app."""

    def draw(self, canvas: Canvas) -> None: ...


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @classmethod
    def from_center(cls, x: float, y: float, radius: float) -> Box:
        return cls(x - radius, y - radius, 2 * radius, 2 * radius)

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def center(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    def contains(self, x: float, y: float) -> bool:
        return self.x <= x < self.right and self.y <= y < self.bottom

    def add_margin(self, margin: float) -> Box:
        return Box(self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin)


@dataclass(frozen=True)
class Target:
    """A hit area. `name` is a noun phrase, because action texts quote it."""

    name: str
    box: Box
    reactions: dict[str, Screen]


class _PaintOperation(NamedTuple):
    color: str
    pixels: tuple[int, int, int, int]
    mask: Image.Image | None = None


class Canvas:
    """Uses device-independent points. Painting is deferred to `render_image`, so simulation allocates no screenshot."""

    def __init__(self, width: int, height: int, scale: int, clock: str) -> None:
        self.width, self.height, self.scale, self.clock = width, height, scale, clock
        self.background = WHITE
        self.targets: list[Target] = []
        self.keys: dict[str, Screen] = {}
        self.on_type: Callable[[str], Screen] | None = None
        self._operations: list[_PaintOperation] = []

    def add_target(self, name: str, box: Box, **reactions: Screen) -> None:
        self.targets.append(Target(name, box, reactions))

    def draw_box(self, box: Box, color: str, radius: float = 0, outline: str | None = None) -> None:
        if outline:
            self.draw_box(box, outline, radius)
            box, radius = box.add_margin(-1), max(0, radius - 1)
        left, top, right, bottom = (round(edge * self.scale) for edge in (box.x, box.y, box.right, box.bottom))
        inset = min(round(radius * self.scale), (right - left) // 2, (bottom - top) // 2)
        self._operations.append(_PaintOperation(color, (left, top + inset, right, bottom - inset)))
        if inset:
            for y in (top, bottom - inset):
                self._operations.append(_PaintOperation(color, (left + inset, y, right - inset, y + inset)))
            positions = [(x, y) for y in (top, bottom - inset) for x in (left, right - inset)]
            for (x, y), corner in zip(positions, masks.render_corners(inset), strict=True):
                self._draw_mask(corner, x, y, color)

    def draw_circle(self, x: float, y: float, radius: float, color: str) -> None:
        self.draw_box(Box.from_center(x, y, radius), color, radius)

    def draw_gradient(self, top: str, bottom: str) -> None:
        for y in range(0, self.height, 4):
            self.draw_box(Box(0, y, self.width, 4), blend_colors(top, bottom, y / self.height))

    def draw_icon(self, name: str, x: float, y: float, color: str, size: int = 22) -> None:
        mask = masks.render_icon(name, size * self.scale)
        self._draw_mask(mask, x * self.scale - mask.width / 2, y * self.scale - mask.height / 2, color)

    def draw_text(
        self,
        text: str,
        x: float,
        y: float,
        size: int,
        color: str,
        weight: int = REGULAR,
        align: Literal["left", "center", "right"] = "left",
    ) -> float:
        """Draw one line, vertically centered on `y`, and return the x coordinate of its end."""
        width = self.measure_text(text, size, weight)
        left = x - width * {"left": 0, "center": 0.5, "right": 1}[align]
        mask = masks.render_text(text, size * self.scale, weight)
        self._draw_mask(mask, left * self.scale, y * self.scale - mask.height / 2, color)
        return left + width

    def measure_text(self, text: str, size: int, weight: int = REGULAR) -> float:
        return masks.measure_text(text, size * self.scale, weight) / self.scale

    def truncate_text(self, text: str, size: int, width: float) -> str:
        """Drop words from the end until `text` fits `width`, and add an ellipsis if any were dropped."""
        prefix = text
        while " " in prefix and self.measure_text(prefix, size) > width:
            prefix = prefix.rpartition(" ")[0]
        return text if prefix == text else f"{prefix.rstrip('.,')}…"

    def render_image(self) -> Image.Image:
        image = Image.new("RGB", (self.width * self.scale, self.height * self.scale), self.background)
        for operation in self._operations:
            image.paste(operation.color, operation.pixels, operation.mask)
        return image

    def _draw_mask(self, mask: Image.Image, x: float, y: float, color: str) -> None:
        left, top = round(x), round(y)
        self._operations.append(_PaintOperation(color, (left, top, left + mask.width, top + mask.height), mask))


def blend_colors(base: str, other: str, fraction: float) -> str:
    channels = zip(ImageColor.getrgb(base), ImageColor.getrgb(other), strict=True)
    return "#" + "".join(f"{round(a + (b - a) * fraction):02x}" for a, b in channels)
