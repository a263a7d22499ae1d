"""The review queue of unpaired runs."""

from playwright.sync_api import expect

from pairsift.store.team import add_member, set_blind_fraction
from support.pages import find_accessibility_violations
from support.review import expect_row, fetch_active_decisions, press_decision_key, wait_until_decidable
from support.team import make_auth_header, open_team_client
from support.visibility import assert_fully_visible


def test_keys_decide_undo_and_lead_to_pairing(page, results):
    page.goto("/datasets/results/review?q=app:clock")
    expect(page.locator("#progress")).to_have_text("1 of 3 · 3 left")
    expect_row(page, 2)
    wait_until_decidable(page)
    press_decision_key(page, "v", 1)
    assert_fully_visible(page.locator(".checker-reasons h3, .task-outcomes a"))
    assert find_accessibility_violations(page, color_schemes=("light",)) == []
    press_decision_key(page, "a", 0)
    press_decision_key(page, "u", 1)
    page.keyboard.press("m")
    expect(page.locator("#inspector")).to_contain_text("STOP NOW")
    for key in ("Escape", "ArrowLeft", "n", "X", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".note")).to_contain_text("Step 1 X")
    press_decision_key(page, "r", 0)
    page.keyboard.press("2")
    expect(page.locator("#last-decision [aria-pressed=true]")).to_contain_text("Checker too strict")
    page.keyboard.press("a")
    expect(page.locator("#queue-end")).to_contain_text("Everything in it is decided")
    expect(page.locator("#queue-end").get_by_role("link", name="Make pairs")).to_be_focused()
    assert [(action, side, reason) for action, side, _, reason in fetch_active_decisions(page)] == [
        ("flag", "chosen", ""),
        ("note", "chosen", "X"),
        ("flag", "rejected", "Checker too strict"),
        ("approve", "chosen", ""),
    ]
    page.keyboard.press("k")
    page.locator("[data-slot=rejected]").get_by_role("button", name="Clear").click()
    expect(page.locator("#progress")).to_have_text("2 of 3 · 1 left")


def test_curators_get_different_runs_or_review_blind(workspace, results):
    ann, bob = (make_auth_header(add_member(workspace, name, "curator", "tester")) for name in ("Ann", "Bob"))
    with open_team_client(workspace) as client:
        locations = [client.get("/datasets/results/review", headers=user).headers["location"] for user in (ann, bob)]
        assert locations == [f"/datasets/results/runs/{row}?sort=suspect" for row in (2, 3)]
        client.post(
            "/api/datasets/results/decisions", json={"action": "flag", "side": "rejected", "row": 1}, headers=ann
        )
        for blind_fraction, expected_rows in ((0, [1]), (1, [])):
            set_blind_fraction(workspace, blind_fraction)
            assert client.get("/api/datasets/results/settled", headers=bob).json()["rows"] == expected_rows
            assert ("⚑ Never rejected" in client.get("/datasets/results/runs/1", headers=bob).text) == (
                not blind_fraction
            )


def test_blind_review_hides_the_outcome_of_a_corrected_return(workspace, results):
    ann, bob = (make_auth_header(add_member(workspace, name, "curator", "tester")) for name in ("Ann", "Bob"))
    set_blind_fraction(workspace, 1)
    with open_team_client(workspace) as client:
        for decision in ({"action": "flag"}, {"action": "correct", "value": 0}):
            body = decision | {"side": "chosen", "row": 0}
            client.post("/api/datasets/results/decisions", json=body, headers=ann).raise_for_status()
        assert ">Failure</h2>" in client.get("/datasets/results/runs/0", headers=ann).text
        assert ">Success</h2>" in client.get("/datasets/results/runs/0", headers=bob).text
