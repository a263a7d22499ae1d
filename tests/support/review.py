"""Playwright helpers for the review page."""

from playwright.sync_api import expect

# The page ignores a decision key for 250 ms after the previous one.
DEBOUNCE_WAIT_MS = 300


def open_pair(page, row=0, query="", dataset="set"):
    page.goto(f"/datasets/{dataset}/pairs/{row}?{query}")
    expect(page.locator("#progress")).to_contain_text("left")
    wait_until_decidable(page, 0)


def wait_until_decidable(page, display_ms=DEBOUNCE_WAIT_MS):
    """Wait until the current pair has been painted for `display_ms`."""
    page.locator("#stage:not([aria-busy]) .pair[data-paint-time]").evaluate(
        "(pair, ms) => new Promise(done => setTimeout(done, Number(pair.dataset.paintTime) + ms - performance.now()))",
        display_ms,
    )


def expect_row(page, row):
    expect(page.locator(".pair")).to_have_attribute("data-row", str(row))


def expect_steps(page, chosen, rejected):
    """`chosen` and `rejected` are 1-based, as displayed."""
    for side, step in (("chosen", chosen), ("rejected", rejected)):
        expect(page.locator(f".step.current[data-side={side}]")).to_have_attribute("data-step", str(step - 1))


def press_decision_key(page, key, next_row):
    page.keyboard.press(key)
    expect_row(page, next_row)
    wait_until_decidable(page)


def fetch_active_decisions(page):
    """Oldest first, excluding undone decisions."""
    history = page.request.get("/api/decisions").json()
    return [
        (decision["action"], decision["side"], decision["row"], decision["reason"])
        for decision in reversed(history)
        if not decision["undone"] and decision["action"] != "undo"
    ]
