from collections.abc import Callable
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageDraw

from pairsift.core.screenshots.fingerprints import (
    find_changed_regions,
    is_blank,
    is_same_screen,
    is_similar_screen,
    summarize_screenshot,
)

Edit = Callable[[ImageDraw.ImageDraw], object]

PHONE = (720, 1600)
DESKTOP = (1920, 1080)
BLUE = (20, 110, 240)


def draw_screenshot(size: tuple[int, int], *edits: Edit) -> Image.Image:
    """Draw a top bar and a list on the left; the right side is free for `edits`."""
    image = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, size[0], 140), fill=(30, 90, 60))
    for top in range(200, size[1] - 200, 90):
        draw.text((40, top), f"Entry number {top}", fill="black", font_size=28)
    for edit in edits:
        edit(draw)
    return image


def encode_image(image: Image.Image, image_format: str = "PNG", **options: object) -> bytes:
    data = BytesIO()
    image.save(data, image_format, **options)
    return data.getvalue()


def compute_fingerprint(image: Image.Image) -> bytes:
    return summarize_screenshot(encode_image(image, compress_level=1)).fingerprint


def draw_text(text: str, x: int, y: int, size: int, color: str = "black") -> Edit:
    return lambda draw: draw.text((x, y), text, fill=color, font_size=size)


def draw_rectangle(x: int, y: int, width: int, height: int, color: str | tuple[int, int, int] = "black") -> Edit:
    return lambda draw: draw.rectangle((x, y, x + width - 1, y + height - 1), fill=color)


def draw_pointer(x: int, y: int) -> Edit:
    arrow = [(0, 0), (0, 16), (4, 13), (7, 19), (9, 18), (7, 12), (11, 12)]
    return lambda draw: draw.polygon([(x + dx, y + dy) for dx, dy in arrow], fill="black", outline="white")


def draw_checkbox(x: int, y: int, side: int, *, ticked: bool) -> Edit:
    return lambda draw: draw.rectangle((x, y, x + side, y + side), fill=BLUE if ticked else None, outline="grey")


def draw_switch(*, on: bool) -> list[Edit]:
    return [
        draw_rectangle(560, 400, 70, 36, BLUE if on else "grey"),
        draw_rectangle(598 if on else 564, 404, 28, 28, "white"),
    ]


NO_CHANGES = {
    "status bar clock": (PHONE, [draw_text("9:59", 30, 20, 26, "white")], [draw_text("10:00", 30, 20, 26, "white")]),
    "battery": (PHONE, [draw_rectangle(660, 20, 16, 28, "white")], [draw_rectangle(660, 40, 16, 8, "red")]),
    "phone caret": (PHONE, [], [draw_rectangle(502, 500, 4, 38)]),
    "top bar clock": (DESKTOP, [draw_text("9:59", 940, 6, 15, "white")], [draw_text("10:00", 940, 6, 15, "white")]),
    "tray clock": (DESKTOP, [draw_text("9:59", 1820, 1045, 15)], [draw_text("10:00", 1820, 1045, 15)]),
    "desktop caret": (DESKTOP, [], [draw_rectangle(900, 500, 1, 17)]),
    "moved pointer": (DESKTOP, [draw_pointer(700, 300)], [draw_pointer(1203, 805)]),
    "moved pointer and caret": (
        DESKTOP,
        [draw_pointer(700, 300)],
        [draw_pointer(1203, 805), draw_rectangle(900, 500, 1, 17)],
    ),
}
CHANGES = {
    "switch": (PHONE, draw_switch(on=False), draw_switch(on=True)),
    "phone checkbox": (PHONE, [draw_checkbox(500, 500, 30, ticked=False)], [draw_checkbox(500, 500, 30, ticked=True)]),
    "phone typing": (PHONE, [], [draw_text("hi", 500, 500, 28)]),
    "counter": (PHONE, [draw_text("2", 500, 500, 28)], [draw_text("3", 500, 500, 28)]),
    "colour alone": (PHONE, [draw_rectangle(500, 500, 30, 30, (98, 98, 98))], [draw_rectangle(500, 500, 30, 30, BLUE)]),
    "dialog": (PHONE, [], [draw_rectangle(100, 600, 520, 400, "silver")]),
    "desktop checkbox": (
        DESKTOP,
        [draw_checkbox(900, 500, 13, ticked=False)],
        [draw_checkbox(900, 500, 13, ticked=True)],
    ),
    "checkbox under the pointer": (
        DESKTOP,
        [draw_checkbox(900, 500, 13, ticked=False), draw_pointer(700, 300)],
        [draw_checkbox(900, 500, 13, ticked=True), draw_pointer(906, 506)],
    ),
    "one selected character": (DESKTOP, [], [draw_rectangle(896, 496, 5, 17, (255, 200, 120))]),
    "typing that hides the pointer": (DESKTOP, [draw_pointer(700, 300)], [draw_text("name", 900, 500, 14)]),
    "a terminal's last line": (DESKTOP, [], [draw_text("ls -l", 100, 1060, 14)]),
}


@pytest.mark.parametrize("name", NO_CHANGES)
def test_same_screen_ignores_incidental_differences(name: str) -> None:
    size, before, after = NO_CHANGES[name]
    a, b = compute_fingerprint(draw_screenshot(size, *before)), compute_fingerprint(draw_screenshot(size, *after))
    assert a != b
    assert is_same_screen(a, b)
    assert is_same_screen(b, a)


@pytest.mark.parametrize("name", CHANGES)
def test_small_changes_give_a_different_but_similar_screen(name: str) -> None:
    size, before, after = CHANGES[name]
    a, b = compute_fingerprint(draw_screenshot(size, *before)), compute_fingerprint(draw_screenshot(size, *after))
    assert not is_same_screen(a, b)
    assert not is_same_screen(b, a)
    assert is_similar_screen(a, b)


def test_a_short_scroll_is_a_change() -> None:
    still = draw_screenshot(PHONE)
    scrolled = still.copy()
    scrolled.paste(still.crop((0, 160, 720, 1600)), (0, 154))
    assert not is_same_screen(compute_fingerprint(still), compute_fingerprint(scrolled))


@pytest.mark.parametrize("image_format", ["JPEG", "WEBP"])
def test_compression_noise_is_no_change(image_format: str) -> None:
    image = draw_screenshot(PHONE, *draw_switch(on=True))
    noisy = encode_image(image, image_format, quality=70)
    assert is_same_screen(compute_fingerprint(image), summarize_screenshot(noisy).fingerprint)
    assert find_changed_regions(encode_image(image), noisy) == []


def test_different_app_or_orientation_is_not_similar() -> None:
    start = compute_fingerprint(draw_screenshot(PHONE))
    assert not is_similar_screen(
        start, compute_fingerprint(draw_screenshot(PHONE, draw_rectangle(0, 140, 720, 1460, (40, 40, 50))))
    )
    assert not is_similar_screen(start, compute_fingerprint(draw_screenshot((1600, 720))))


def test_different_resolution_is_similar() -> None:
    image = draw_screenshot(PHONE)
    full, smaller = compute_fingerprint(image), compute_fingerprint(image.resize((540, 1200)))
    assert is_similar_screen(full, smaller)
    assert not is_same_screen(full, smaller)


@pytest.mark.parametrize("color", ["black", "white", "teal"])
def test_one_colour_between_system_bars_is_blank(color: str) -> None:
    bars = [
        draw_rectangle(0, 0, 720, 105, "grey"),
        draw_text("9:59", 30, 20, 26),
        draw_rectangle(260, 1570, 200, 8, "grey"),
    ]
    assert is_blank(compute_fingerprint(draw_screenshot(PHONE, draw_rectangle(0, 0, *PHONE, color), *bars)))


def test_blank_detection_ignores_the_pointer() -> None:
    assert is_blank(
        compute_fingerprint(draw_screenshot(DESKTOP, draw_rectangle(0, 0, *DESKTOP, "white"), draw_pointer(900, 500)))
    )


@pytest.mark.parametrize(("size", "font_size"), [(PHONE, 24), (DESKTOP, 14)])
def test_a_sparse_screen_is_not_blank(size: tuple[int, int], font_size: int) -> None:
    sparse = draw_screenshot(
        size, draw_rectangle(0, 0, *size, "white"), draw_text("No results", 300, 500, font_size, "grey")
    )
    assert not is_blank(compute_fingerprint(sparse))


@pytest.mark.parametrize(("size", "width"), [(PHONE, 180), (DESKTOP, 320), ((18, 38), 18)])
def test_thumbnails_are_small_jpegs_and_never_enlarged(size: tuple[int, int], width: int) -> None:
    summary = summarize_screenshot(encode_image(draw_screenshot(size)))
    thumbnail = Image.open(BytesIO(summary.thumbnail))
    assert (thumbnail.format, thumbnail.width) == ("JPEG", width)
    assert len(summary.thumbnail) < 8000
    assert len(summary.fingerprint) < 6000


@pytest.mark.parametrize("mode", ["RGBA", "P", "L", "LA", "I;16"])
def test_fingerprint_is_independent_of_image_mode(mode: str) -> None:
    grey = draw_screenshot(PHONE).convert("L")
    image = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257) if mode == "I;16" else grey.convert(mode)
    assert is_same_screen(compute_fingerprint(grey.convert("RGB")), compute_fingerprint(image))


def test_transparency_is_composited_on_white() -> None:
    assert compute_fingerprint(Image.new("RGBA", (90, 200))) == compute_fingerprint(
        Image.new("RGB", (90, 200), "white")
    )


@pytest.mark.parametrize("size", [(1, 1), (1, 2), (2, 1), (18, 38), (30, 17), (1, 30_000), (40_000, 1)])
def test_any_size_can_be_compared(size: tuple[int, int]) -> None:
    black, white = (Image.new("RGB", size, color) for color in ("black", "white"))
    assert is_blank(compute_fingerprint(black))
    assert not is_same_screen(compute_fingerprint(black), compute_fingerprint(white))
    assert not is_similar_screen(compute_fingerprint(black), compute_fingerprint(white))
    assert len(find_changed_regions(encode_image(black), encode_image(white))) == 1


@pytest.mark.parametrize(
    "data", [b"", b"not an image", encode_image(draw_screenshot(PHONE))[:2000]], ids=["empty", "text", "truncated"]
)
def test_undecodable_bytes_raise(data: bytes) -> None:
    with pytest.raises(OSError):
        summarize_screenshot(data)


@pytest.mark.parametrize("after_size", [PHONE, (540, 1200)])
def test_regions_enclose_each_change_and_skip_the_clock(after_size: tuple[int, int]) -> None:
    after = draw_screenshot(
        PHONE,
        draw_rectangle(360, 400, 180, 160),
        draw_rectangle(540, 1200, 72, 80),
        draw_text("9:59", 30, 20, 26, "white"),
    )
    regions = find_changed_regions(
        encode_image(draw_screenshot(PHONE)), encode_image(after.resize(after_size, Image.Resampling.BOX))
    )
    assert regions == [
        pytest.approx((0.5, 0.25, 0.25, 0.1), abs=0.06),
        pytest.approx((0.75, 0.75, 0.1, 0.05), abs=0.06),
    ]


def test_scattered_changes_merge_into_a_few_regions_on_the_screen() -> None:
    dots = [draw_rectangle(x, y, 10, 10, "red") for x in range(0, 720, 71) for y in range(200, 1600, 139)]
    regions = find_changed_regions(encode_image(draw_screenshot(PHONE)), encode_image(draw_screenshot(PHONE, *dots)))
    assert 1 <= len(regions) <= 8
    assert all(
        left >= 0 and top >= 0 and left + width <= 1 and top + height <= 1 for left, top, width, height in regions
    )


def test_rotation_gives_one_full_screen_region() -> None:
    assert find_changed_regions(encode_image(draw_screenshot(PHONE)), encode_image(draw_screenshot((1600, 720)))) == [
        (0, 0, 1, 1)
    ]
