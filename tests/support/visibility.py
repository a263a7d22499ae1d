"""Asserts that a user can see an element. Playwright's `to_be_visible` accepts clipped and covered elements."""

# Returns a message for the first edge of the element that is not displayed, or null.
_FIND_OCCLUSION = """element => {
    const { left, top, right, bottom, width, height } = element.getBoundingClientRect();
    if (width < 4 || height < 4) return `its size is ${width}x${height}`;
    if (left < 0 || top < 0 || right > innerWidth || bottom > innerHeight) return "it is outside the viewport";
    const overflow = Math.max(element.scrollWidth - element.clientWidth, element.scrollHeight - element.clientHeight);
    if (getComputedStyle(element).overflow !== "visible" && overflow > 1) return "its content is truncated";
    for (const line of element.getClientRects()) {
        const [x, y] = [line.left + line.width / 2, line.top + line.height / 2];
        const points = [[x, y], [x, line.top + 2], [x, line.bottom - 2], [line.left + 2, y], [line.right - 2, y]];
        for (const point of points) {
            const hit = document.elementFromPoint(...point);
            if (!element.contains(hit)) return `it is clipped or covered at ${point} by ${hit?.cloneNode().outerHTML}`;
        }
    }
    return null;
}"""

LAPTOP_VIEWPORTS = [{"width": width, "height": height} for width, height in ((1280, 720), (1366, 640), (1536, 730))]


def assert_fully_visible(locator):
    """Assert that `locator` matches, and that each match is inside the viewport, and neither clipped nor covered."""
    locator.first.wait_for(state="attached")
    errors = locator.evaluate_all(f"elements => elements.map(e => [e.textContent.trim(), ({_FIND_OCCLUSION})(e)])")
    errors = [f"{text[:60]!r}: {message}" for text, message in errors if message]
    assert not errors, f"At {locator.page.viewport_size}: {errors}"
