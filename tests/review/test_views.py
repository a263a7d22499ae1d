import pytest
from playwright.sync_api import expect

from support import data
from support.data import DONE, make_tap, make_tool_call, make_trajectory
from support.pages import find_accessibility_violations
from support.review import expect_steps, open_pair

COMMON_PREFIX = make_tap(100, 100), make_tap(200, 200)


def build_looping_pair(**options):
    chosen = make_trajectory(*COMMON_PREFIX, make_tap(300, 300), make_tool_call("answer", text="42"), **options)
    return data.make_pair(
        chosen,
        make_trajectory(
            *COMMON_PREFIX, make_tap(900, 900), make_tap(900, 100), *[make_tap(600, 600)] * 5, score=0.0, **options
        ),
    )


@pytest.mark.parametrize("size", [(90, 200), None], ids=["screenshots", "text only"])
def test_pair_opens_at_the_divergence_step_and_keys_navigate_steps(page, import_dataset, size):
    import_dataset([build_looping_pair(size=size)])
    open_pair(page)
    expect_steps(page, 3, 3)
    expect(page.locator(".timeline .iteration-count")).to_have_text("×5")
    expect(page.locator(".timeline .tile.rejected:visible")).to_have_count(5)
    for key, chosen, rejected in [
        ("ArrowLeft", 2, 2),
        ("Home", 1, 1),
        ("End", 4, 9),
        ("ArrowLeft", 4, 5),
        ("x", 4, 5),
        ("ArrowRight", 4, 6),
        ("d", 3, 3),
        ("l", 3, 3),
        ("ArrowDown", 3, 3),
        ("ArrowRight", 3, 4),
        ("ArrowUp", 3, 4),
        ("ArrowLeft", 2, 4),
        ("l", 2, 2),
    ]:
        page.keyboard.press(key)
        expect_steps(page, chosen, rejected)
    page.get_by_role("button", name="rejected step 4:").click()
    expect_steps(page, 4, 4)


def test_endings_show_the_answer_and_warn_of_a_missing_final_screenshot(page, import_dataset):
    import_dataset([build_looping_pair()])
    open_pair(page)
    page.keyboard.press("e")
    expect(page.locator(".ending.chosen .answer")).to_have_text("42")
    expect(page.locator(".ending.chosen .warning")).to_have_count(0)
    expect(page.locator(".ending.rejected .warning")).to_contain_text("before the last action")
    page.keyboard.press("c")
    expect(page.locator(".sheet figure:visible")).to_have_count(4 + 9)
    page.keyboard.press("Escape")
    expect(page.locator(".sheet")).to_be_hidden()
    page.keyboard.press("i")
    expect(page.locator("#inspector")).to_contain_text('"model_id": "teacher"')
    page.keyboard.press("i")
    page.keyboard.press("?")
    expect(page.locator("#help")).to_contain_text("Where the sides part")


def measure_overlay_offset(container, normalized_point):
    """Return the overlay's (x, y) distance in pixels from `normalized_point` on the screenshot."""
    image, overlay = container.locator(".shot > img").bounding_box(), container.locator(".shot .point").bounding_box()
    aspect_ratio = container.locator(".shot > img").evaluate("image => image.naturalWidth / image.naturalHeight")
    assert image["width"] / image["height"] == pytest.approx(aspect_ratio, rel=0.005)
    return [
        overlay[start] + overlay[length] / 2 - (image[start] + image[length] * fraction)
        for start, length, fraction in (("x", "width", normalized_point[0]), ("y", "height", normalized_point[1]))
    ]


@pytest.mark.parametrize("size", [(1080, 2400), (1920, 1080)], ids=["tall", "wide"])
def test_tap_overlay_is_pixel_accurate_at_any_viewport_and_zoom(page, import_dataset, size):
    import_dataset(
        [
            data.make_pair(
                make_trajectory(make_tap(212, 740), DONE, size=size),
                make_trajectory(make_tap(880, 62), DONE, size=size, score=0.0),
            )
        ]
    )
    open_pair(page)
    for viewport in ({"width": 1440, "height": 900}, {"width": 1280, "height": 720}, {"width": 820, "height": 1180}):
        page.set_viewport_size(viewport)
        for side, normalized_point in (("chosen", (0.212, 0.74)), ("rejected", (0.88, 0.062))):
            step = page.locator(f".step.current[data-side={side}]")
            assert measure_overlay_offset(step, normalized_point) == pytest.approx([0, 0], abs=0.6)
        assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == list(viewport.values())
    page.keyboard.press("z")
    zoomed = page.locator("#zoom")
    fitted_width = zoomed.locator(".shot").bounding_box()["width"]
    for key in ("+", "+", "+", "-", "ArrowDown"):
        page.keyboard.press(key)
    page.mouse.move(400, 400)
    page.mouse.down()
    page.mouse.move(350, 330)
    page.mouse.up()
    assert zoomed.locator(".shot").bounding_box()["width"] == pytest.approx(fitted_width * 2.25, abs=1)
    assert measure_overlay_offset(zoomed, (0.212, 0.74)) == pytest.approx([0, 0], abs=0.6)
    page.keyboard.press("0")
    assert zoomed.locator(".shot").bounding_box()["width"] == pytest.approx(fitted_width, abs=1)
    page.keyboard.press("s")
    assert measure_overlay_offset(zoomed, (0.88, 0.062)) == pytest.approx([0, 0], abs=0.6)


def test_zoom_shows_changed_regions_and_model_view_shows_the_prompt(page, import_dataset, demo_directory):
    import_dataset(demo_directory)
    open_pair(page)
    page.keyboard.press("z")
    expect(page.locator("#zoom .change").first).to_be_visible(timeout=30_000)
    page.keyboard.press("h")
    expect(page.locator("#zoom .change").first).to_be_hidden()
    page.keyboard.press("z")
    page.keyboard.press("m")
    page.keyboard.press("ArrowRight")
    view = page.locator("#inspector")
    expect(view).to_contain_text("Chosen, step 5 of")
    expect(view.locator("img")).to_have_count(4)
    expect(view.locator(".message.user").first).to_contain_text("Step 1: ")
    expect(view.locator("details[open]")).to_have_count(0)
    step = page.request.get("/api/datasets/set/pairs/0").json()["chosen"]["timeline"][4]
    expect(view.locator(".tokens span")).to_have_count(step["tokens"], timeout=60_000)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    view.get_by_role("button", name="Copy response").click()
    assert page.evaluate("navigator.clipboard.readText()") == step["response"]


def test_invalid_calls_and_malformed_rows_show_warnings(page, import_dataset):
    odd = make_trajectory(make_tap(1200, 50), "<tool_call>\n{<script>alert(1)</script>\n</tool_call>", "Just prose.")
    import_dataset(
        [data.make_pair(chosen=odd), data.make_pair() | {"n_chosen_steps": 99}, data.make_pair() | {"steps": None}]
    )
    open_pair(page, 0, "step=1")
    step = page.locator(".step.current[data-side=chosen]")
    expect(step.locator(".calls")).to_contain_text("off the screen")
    page.keyboard.press("ArrowRight")
    expect(step.locator(".calls")).to_contain_text("does not parse")
    expect(step.locator(".calls code")).to_have_text("{<script>alert(1)</script>")
    for _ in range(2):
        page.keyboard.press("j")
        expect(page.locator(".pair-head .warning")).to_contain_text("n_chosen_steps is")
        for key in ("ArrowRight", "e", "c", "Escape"):
            page.keyboard.press(key)
    expect(page.locator(".pair")).to_have_attribute("data-row", "2")
    expect(page.locator("#notices")).to_be_empty()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_reports_no_serious_violations(page, import_dataset, scheme):
    import_dataset(
        [
            build_looping_pair(),
            build_looping_pair(size=None, instruction="In text"),
            build_looping_pair(size=(320, 200), instruction="Wide"),
        ]
    )
    page.emulate_media(color_scheme=scheme)
    errors = []

    def run_axe(label):
        page.wait_for_timeout(250)
        errors.extend((label, *violation) for violation in find_accessibility_violations(page, [scheme]))

    open_pair(page)
    for keys in ("", "e", "c", "Escape m", "Escape z", "Escape ?", "Escape v", "j"):
        for key in keys.split():
            page.keyboard.press(key)
        run_axe(keys)
    for path in ("/datasets/set/pairs/0?by=run", "/datasets/set/task?id=clock.Open", "/docs", "/datasets/set/pairs/9"):
        page.goto(path)
        run_axe(path)
    assert not errors
