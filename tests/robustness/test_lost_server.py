"""Open pages during a connection loss or a server error, and after reconnection."""

import pytest
from playwright.sync_api import expect

from support import data

LONG_TIMEOUT = {"timeout": 20_000}


@pytest.mark.parametrize(
    ("path", "field", "text", "selector", "before", "after"),
    [
        ("/pairs", "q", "row:0", "#total strong", "2 pairs", "1 pair"),
        ("/export", "where", "row:0", ".headline strong", "2", "1"),
        ("/rebuild", "margin", "5", "[data-yield]", "2", "0"),
    ],
)
def test_page_refreshes_after_reconnection(import_dataset, page, path, field, text, selector, before, after):
    import_dataset(data.make_pairs(2))
    page.goto(f"/datasets/set{path}")
    expect(page.locator(selector)).to_have_text(before, **LONG_TIMEOUT)
    page.context.set_offline(True)
    page.locator(f"input[name={field}]").fill(text)
    expect(page.get_by_text("cannot be reached")).to_be_visible(**LONG_TIMEOUT)
    page.context.set_offline(False)
    expect(page.locator(selector)).to_have_text(after, **LONG_TIMEOUT)
    expect(page.get_by_text("cannot be reached")).to_have_count(0)


@pytest.mark.parametrize(("status", "output"), [(500, "The server answered 500"), (502, "cannot be reached")])
def test_proxy_error_page_is_not_swapped_into_page(import_dataset, page, status, output):
    import_dataset(data.make_pairs(2))
    page.goto("/datasets/set/rebuild")
    expect(page.locator("[data-yield]")).to_have_text("2", **LONG_TIMEOUT)
    page.route("**/*", lambda route: route.fulfill(status=status, body="Bare error"))
    page.get_by_label("Margin above").fill("5")
    expect(page.locator("#notices")).to_contain_text(output, **LONG_TIMEOUT)
    expect(page.locator("[data-yield]")).to_have_text("2")
