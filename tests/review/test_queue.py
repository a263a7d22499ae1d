import re

from playwright.sync_api import expect

from support import data
from support.data import DONE, make_tap, make_trajectory
from support.review import (
    expect_row,
    expect_steps,
    fetch_active_decisions,
    open_pair,
    press_decision_key,
    wait_until_decidable,
)


def test_queue_is_stable_when_decisions_change_the_filter_result(page, import_dataset):
    import_dataset(data.make_pairs(9))
    page.goto("/datasets/set/review?q=app:app0+is:unreviewed&sort=-row")
    expect(page.locator("#progress")).to_have_text("1 of 3 · 3 left")
    wait_until_decidable(page)
    press_decision_key(page, "v", next_row=3)
    page.keyboard.press("ArrowRight")
    expect(page).to_have_url(re.compile(r"/pairs/3\?q=app%3Aapp0\+is%3Aunreviewed&sort=-row&step=3$"))

    page.reload()
    expect(page.locator("#progress")).to_have_text("2 of 3 · 2 left")
    expect_steps(page, 3, 3)
    page.go_back()
    expect_row(page, 6)
    expect(page.locator("[data-slot=pair]")).to_contain_text("Vetoed")
    page.keyboard.press("j")
    expect_row(page, 3)
    page.keyboard.press("j")
    expect_row(page, 0)
    wait_until_decidable(page)
    page.keyboard.press("a")
    expect(page.locator("#queue-end")).to_contain_text("2 of its 3 pairs are decided")
    expect(page.get_by_role("link", name="Export the dataset")).to_have_attribute("href", "/datasets/set/export")
    page.get_by_role("button", name="Go to the first undecided").click()
    expect_row(page, 3)


def test_the_search_box_starts_another_queue(page, import_dataset):
    import_dataset(data.make_pairs(6))
    open_pair(page)
    page.keyboard.press("/")
    page.keyboard.type("app:app2 ")
    page.keyboard.press("Enter")
    expect_row(page, 2)
    expect(page.locator("#progress")).to_have_text("1 of 2 · 2 left")


def test_the_default_queue_starts_at_the_most_suspect_pair(page, import_dataset):
    import_dataset(
        [
            *data.make_pairs(2),
            data.make_pair(chosen=make_trajectory(make_tap(1, 1), make_tap(500, 500)), task="app.NeverSubmits"),
        ]
    )
    page.goto("/datasets/set/review")
    expect_row(page, 2)
    page.get_by_role("button", name="chosen never submits").click()
    expect(page.locator(".step.current[data-side=chosen]")).to_have_attribute("data-step", "1")


def test_review_by_trajectory_shows_each_once_with_its_pairs(page, import_dataset):
    failures = [make_trajectory(make_tap(x, 900), DONE, score=0.0) for x in (100, 500, 900)]
    import_dataset([*(data.make_pair(rejected=failure) for failure in failures), *data.make_pairs(2)])
    open_pair(page, 0, "by=run")
    expect(page.locator("#progress")).to_have_text("1 of 3 · 3 left")
    expect(page.locator(".dependent-pairs a")).to_have_count(3)
    press_decision_key(page, "f", next_row=3)
    expect(page.locator("#last-decision")).to_contain_text("Flagged chosen of row 0 (3 pairs)")
    press_decision_key(page, "a", next_row=4)
    assert fetch_active_decisions(page) == [("flag", "chosen", 0, ""), ("approve", "chosen", 3, "")]


def test_task_page_shows_trajectories_and_their_pairs(page, import_dataset):
    failures = [make_trajectory(make_tap(x, 900), DONE, score=0.0) for x in (100, 900)]
    import_dataset([data.make_pair(rejected=failure, task="a/../b c") for failure in failures] + data.make_pairs(1))
    open_pair(page)
    page.keyboard.press("t")
    expect(page.get_by_role("heading", level=2)).to_have_text(["Chosen 1", "Rejected 1", "Rejected 2"])
    page.get_by_role("link", name="Row 1").click()
    expect(page.locator("#progress")).to_have_text("2 of 2 · 2 left")


def test_external_decision_appears_without_a_reload(page, import_dataset, run_cli):
    import_dataset(data.make_pairs(2))
    open_pair(page)
    run_cli("veto", "--row", 0, "--reason", "from the terminal")
    expect(page.locator("[data-slot=pair]")).to_contain_text("from the terminal", timeout=20_000)
    expect(page.locator("#progress")).to_have_text("1 of 2 · 1 left")


def test_decision_skips_settled_rows_unless_all_are_settled(page, import_dataset, run_cli):
    failures = [make_trajectory(make_tap(x, 900), DONE, score=0.0) for x in (100, 500)]
    import_dataset([*(data.make_pair(rejected=failure) for failure in failures), *data.make_pairs(3)])
    run_cli("veto", "--row", 3)
    run_cli("veto", "--row", 4)
    open_pair(page)
    press_decision_key(page, "f", next_row=2)
    page.keyboard.press("n")
    expect(page.locator("#writing-title")).to_have_text("Note on step 2 of the chosen run of row 2")
    page.keyboard.press("Escape")
    page.keyboard.press("k")
    expect_row(page, 0)
    wait_until_decidable(page)
    press_decision_key(page, "v", next_row=2)
    page.keyboard.press("a")
    expect(page.locator("#queue-end")).to_contain_text("Everything in it is decided")
    open_pair(page, 0, "q=is:vetoed")
    expect(page.locator("#progress")).to_have_text("1 of 3 · 0 left")
    press_decision_key(page, "a", next_row=3)
