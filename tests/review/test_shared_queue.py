from playwright.sync_api import expect

from pairsift.store.team import set_blind_fraction
from support import data
from support.review import expect_row, press_decision_key
from support.team import serve_team

QUEUE_PATH = "/datasets/set/review?sort=row"


def open_queue(tab, address):
    """Return after the second pair is leased too."""
    with tab.expect_response("**/queue/next"):
        tab.goto(address + QUEUE_PATH)


def test_two_curators_get_different_pairs(browser, workspace, import_dataset):
    import_dataset(data.make_pairs(6))
    with serve_team(workspace) as team, team.open_tab(browser, "Ada") as ada, team.open_tab(browser, "Bo") as bo:
        open_queue(ada, team.address)
        open_queue(bo, team.address)
        expect_row(ada, 0)
        expect_row(bo, 2)
        press_decision_key(ada, "v", next_row=1)
        press_decision_key(bo, "a", next_row=3)
        expect(ada.locator("#progress")).to_contain_text("4 left", timeout=20_000)


def test_blind_review_hides_the_first_verdict_until_decided(browser, workspace, import_dataset):
    import_dataset(data.make_pairs(2))
    set_blind_fraction(workspace, 1)
    with serve_team(workspace) as team, team.open_tab(browser, "Ada") as ada, team.open_tab(browser, "Bo") as bo:
        open_queue(ada, team.address)
        press_decision_key(ada, "v", next_row=1)
        open_queue(bo, team.address)
        expect_row(bo, 0)
        expect(bo.locator("[data-slot=pair]")).to_have_text("blind review")
        press_decision_key(bo, "a", next_row=1)
        bo.keyboard.press("k")
        expect(bo.locator("[data-slot=pair]")).to_contain_text("Vetoed")
