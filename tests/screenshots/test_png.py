"""`decode_reduced_png` gives Pillow's pixels, or returns None so that Pillow handles the file."""

import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, PngImagePlugin

from pairsift.core.screenshots import fingerprints
from pairsift.core.screenshots.png import build_png, decode_reduced_png, parse_png

SIZE = (643, 1201)


def draw_screenshot(mode: str = "RGB") -> Image.Image:
    image = Image.new("RGB", SIZE, "white")
    draw = ImageDraw.Draw(image)
    for top in range(30, SIZE[1], 170):
        draw.rounded_rectangle((20, top, 400, top + 90), 20, fill=(30, top % 256, 200))
        draw.text((top // 3, top + 20), f"Entry {top}", fill="black", font_size=28)
    return image.convert(mode)


def encode_png(image: Image.Image, **options: object) -> bytes:
    encoded = BytesIO()
    image.save(encoded, "PNG", **options)
    return encoded.getvalue()


def insert_chunk(png: bytes, offset: int, kind: bytes, payload: bytes) -> bytes:
    chunk = struct.pack(">I", len(payload)) + kind + payload + struct.pack(">I", zlib.crc32(kind + payload))
    return png[:offset] + chunk + png[offset:]


def assert_matches_pillow(png: bytes, factor: int) -> None:
    expected = Image.open(BytesIO(png)).convert("RGB").reduce(factor)
    np.testing.assert_array_equal(decode_reduced_png(png, factor), expected, strict=True)


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("factor", range(2, 17))
def test_screenshot_matches_pillow(mode: str, factor: int) -> None:
    assert_matches_pillow(encode_png(draw_screenshot(mode), compress_level=1), factor)


@settings(max_examples=300)
@given(
    width=st.integers(1, 120),
    height=st.integers(1, 120),
    factor=st.integers(2, 7),
    filter_types=st.lists(st.integers(0, 4), min_size=1, max_size=6),
    density=st.sampled_from([0, 0.0002, 0.002, 0.5]),
    seed=st.integers(0, 1000),
)
def test_random_residuals_match_pillow_for_every_filter_type(width, height, factor, filter_types, density, seed):
    generator = np.random.default_rng(seed)
    shape = height, 1 + 3 * width
    scanlines = generator.integers(0, 256, shape, np.uint8) * (generator.random(shape) < density)
    scanlines[:, 0] = generator.choice(filter_types, height)

    assert_matches_pillow(build_png(zlib.compress(scanlines.tobytes()), width, height), factor)


def test_text_chunks_before_and_after_the_image_data_are_supported() -> None:
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Software", "test")

    assert_matches_pillow(insert_chunk(encode_png(draw_screenshot(), pnginfo=metadata), -12, b"tEXt", b"a\0b"), 4)


def build_fallback_cases() -> dict[str, bytes]:
    image, translucent = draw_screenshot(), draw_screenshot("RGBA")
    translucent.paste((0, 0, 0, 254), (0, 0, 300, 300))
    png = encode_png(image)
    stream, *_ = parse_png(png)
    scanlines = zlib.decompress(stream)
    return {
        **{mode: encode_png(image.convert(mode)) for mode in ("1", "L", "LA", "P")},
        "translucent": encode_png(translucent),
        "transparent color": encode_png(image, transparency=(255, 255, 255)),
        "late tRNS": insert_chunk(png, -12, b"tRNS", b"\0\xff" * 3),
        "animated": encode_png(image, save_all=True, append_images=[image.rotate(180)]),
        "truncated file": png[: len(png) // 2],
        "no IEND": png[:-12],
        "missing rows": build_png(zlib.compress(scanlines[: -(1 + 3 * SIZE[0])]), *SIZE),
        "extra rows": build_png(zlib.compress(scanlines * 2), *SIZE),
        "invalid filter type": build_png(zlib.compress(b"\5" + scanlines[1:]), *SIZE),
        "invalid Adler-32": build_png(stream[:-4] + bytes(4), *SIZE),
        "invalid deflate block": build_png(stream[:2] + b"\xff" + stream[3:], *SIZE),
    }


@pytest.mark.parametrize("png", [pytest.param(png, id=name) for name, png in build_fallback_cases().items()])
def test_unsupported_or_corrupt_png_returns_none(png: bytes) -> None:
    assert decode_reduced_png(png, 4) is None


def test_summary_equals_that_of_the_pillow_path(monkeypatch: pytest.MonkeyPatch) -> None:
    png = encode_png(draw_screenshot())
    with monkeypatch.context() as patch:
        patch.setattr(fingerprints, "decode_screenshot", None)
        summary = fingerprints.summarize_screenshot(png)
    monkeypatch.setattr(fingerprints, "decode_reduced_png", lambda *_: None)

    assert summary == fingerprints.summarize_screenshot(png)
