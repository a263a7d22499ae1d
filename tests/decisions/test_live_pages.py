"""Open pages update when another curator records a decision."""

import pytest
from playwright.sync_api import expect

from support import data


@pytest.mark.parametrize(
    ("path", "expected_text"),
    [
        ("/pairs", "⚑ Chosen"),
        ("", "Its chosen run is flagged"),
        ("/repairs", "flagged by ann"),
        ("/task?id=app0.Task0", "⚑ Flagged"),
    ],
)
def test_open_page_shows_decision_of_other_curator(import_dataset, make_decision, page, path, expected_text):
    import_dataset(data.make_pairs(2))
    with page.expect_response("**/latest-decision"):
        page.goto(f"/datasets/set{path}")
    expect(page.locator("main")).not_to_contain_text(expected_text)
    make_decision("flag", 0, curator="ann")
    expect(page.locator("main")).to_contain_text(expected_text, timeout=20_000)
    expect(page.locator("h1")).to_have_count(1)
    expect(page.locator(".strip img:not([src])")).to_have_count(0)
