import json

from playwright.sync_api import expect

from pairsift.core.decisions.ledger import PRESET_REASONS
from support import data
from support.review import (
    DEBOUNCE_WAIT_MS,
    expect_row,
    fetch_active_decisions,
    open_pair,
    press_decision_key,
    wait_until_decidable,
)


def test_each_decision_key_saves_and_advances(page, import_dataset):
    import_dataset(data.make_pairs(6))
    open_pair(page)
    for row, key in enumerate("avfr"):
        press_decision_key(page, key, next_row=row + 1)
    assert fetch_active_decisions(page) == [
        ("keep", None, 0, ""),
        ("veto", None, 1, ""),
        ("flag", "chosen", 2, ""),
        ("flag", "rejected", 3, ""),
    ]
    expect(page.locator("#progress")).to_have_text("5 of 6 · 2 left")
    page.keyboard.press("k")
    expect(page.locator(".side-head.rejected .decision-status")).to_contain_text("Flagged · 1 pair")
    page.locator(".side-head.rejected").get_by_role("button", name="Clear").click()
    expect(page.locator("#progress")).to_have_text("4 of 6 · 3 left")


def test_undo_reverts_a_decision_and_its_reason(page, import_dataset):
    import_dataset(data.make_pairs(3))
    open_pair(page)
    press_decision_key(page, "v", next_row=1)
    for key, reason in zip("12345", PRESET_REASONS["veto"], strict=True):
        page.keyboard.press(key)
        expect(page.locator("#last-decision [aria-pressed=true]")).to_contain_text(reason)
    page.keyboard.press("w")
    page.locator("#writing textarea").fill("<b>avf</b> 错误")
    page.keyboard.press("Enter")
    expect(page.locator("#writing")).to_be_hidden()
    assert fetch_active_decisions(page) == [("veto", None, 0, "<b>avf</b> 错误")]
    page.keyboard.press("u")
    expect_row(page, 0)
    expect(page.locator("[data-slot=pair]")).to_have_attribute("data-verdict", "")
    assert fetch_active_decisions(page) == []


def test_key_repeat_and_double_press_are_debounced(page, import_dataset):
    import_dataset(data.make_pairs(6))
    open_pair(page)
    page.keyboard.down("v")
    expect_row(page, 1)
    wait_until_decidable(page)
    page.keyboard.down("v")  # a second keydown without keyup sets `event.repeat`
    page.keyboard.up("v")
    page.wait_for_timeout(DEBOUNCE_WAIT_MS)
    page.evaluate("""() => {
        const presses = [0, 1].map(() => new KeyboardEvent('keydown', {key: 'a', bubbles: true}));
        document.body.dispatchEvent(presses[0]);
        return new Promise(done => setTimeout(() => done(document.body.dispatchEvent(presses[1])), 200));
    }""")
    expect_row(page, 2)
    wait_until_decidable(page)
    page.get_by_role("button", name="Veto").dblclick()
    expect_row(page, 3)
    page.wait_for_timeout(DEBOUNCE_WAIT_MS)
    assert [(action, row) for action, _, row, _ in fetch_active_decisions(page)] == [
        ("veto", 0),
        ("keep", 1),
        ("veto", 2),
    ]


def test_decision_keys_are_ignored_while_loading(page, import_dataset):
    import_dataset(data.make_pairs(3))
    pending_routes = []
    page.route("**/pairs/1?*", lambda route: pending_routes.append(route))
    open_pair(page)
    page.keyboard.press("j")
    expect(page.locator("#stage")).to_have_attribute("aria-busy", "true")
    page.keyboard.press("v")
    pending_routes[0].continue_()
    expect_row(page, 1)
    assert fetch_active_decisions(page) == []


def test_keys_do_not_fire_while_typing_or_with_a_modifier(page, import_dataset):
    import_dataset(data.make_pairs(2))
    open_pair(page)
    for chord in ("Control+v", "Alt+v", "Meta+v", "Shift+V"):
        page.keyboard.press(chord)
    for composing in ({"isComposing": True}, {"keyCode": 229}):
        page.dispatch_event("body", "keydown", {"key": "v", **composing})
    page.keyboard.press("/")
    page.keyboard.type("avfj")
    expect(page.get_by_label("Filter the queue")).to_have_value("avfj")
    page.wait_for_timeout(DEBOUNCE_WAIT_MS)
    expect_row(page, 0)
    assert fetch_active_decisions(page) == []


def test_failed_save_shows_an_error_and_records_nothing(page, import_dataset):
    import_dataset(data.make_pairs(2))
    open_pair(page)
    page.route("**/decisions", lambda route: route.fulfill(status=507, json={"detail": "The disk is full."}))
    page.keyboard.press("v")
    expect(page.locator("#notices")).to_contain_text("Not saved. Row 0 stays undecided. The disk is full.")
    page.unroute("**/decisions")
    expect_row(page, 0)
    expect(page.locator("[data-slot=pair]")).to_have_attribute("data-verdict", "")
    assert fetch_active_decisions(page) == []
    press_decision_key(page, "v", next_row=1)
    expect(page.locator("#notices")).to_be_empty()


def test_save_is_idempotent_after_a_lost_response(page, import_dataset):
    import_dataset(data.make_pairs(2))
    open_pair(page)
    page.route("**/decisions", lambda route: (route.fetch(), route.abort()), times=1)
    press_decision_key(page, "v", next_row=1)
    assert len(page.request.get("/api/decisions").json()) == 1


def test_stale_tab_cannot_decide_a_replaced_row(page, import_dataset):
    import_dataset(data.make_pairs(2))
    open_pair(page)
    import_dataset(data.make_pairs(2)[::-1])
    page.keyboard.press("v")
    expect(page.locator("#notices")).to_contain_text("holds another pair now")
    assert fetch_active_decisions(page) == []


def test_note_is_shown_on_its_step_and_exported_to_the_manifest(page, import_dataset, run_cli, tmp_path):
    import_dataset(data.make_pairs(1))
    open_pair(page)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("n")
    page.keyboard.type("wrong button")
    page.keyboard.press("Enter")
    expect(page.locator(".note")).to_contain_text("Rejected step 2 wrong button")
    expect(page.locator(".tile.rejected.noted")).to_have_attribute("data-go-step", "1")
    run_cli("export", tmp_path / "out")
    (entry,) = json.loads((tmp_path / "out" / "pairs.json").read_text())
    assert [(note["step"], note["reason"]) for note in entry["rejected"]["notes"]] == [(1, "wrong button")]


def test_keys_apply_during_a_status_refresh_and_a_pending_reason(page, import_dataset):
    import_dataset(data.make_pairs(4))
    open_pair(page)
    page.route("**/standing?*", lambda route: None)
    press_decision_key(page, "v", next_row=1)
    pending_routes = []
    page.route("**/decisions", lambda route: pending_routes.append(route), times=1)
    with page.expect_request("**/decisions"):
        page.keyboard.press("1")
    page.keyboard.press("a")
    pending_routes[0].continue_()
    expect_row(page, 2)
    assert fetch_active_decisions(page) == [("veto", None, 0, "Both fail"), ("keep", None, 1, "")]


def test_clear_key_double_clicks_and_the_closed_queue_menu(page, import_dataset):
    import_dataset(data.make_pairs(4))
    open_pair(page)
    page.locator("#queue-kind").focus()
    for row, key in enumerate("avv"):
        press_decision_key(page, key, next_row=row + 1)
    page.get_by_role("button", name="Undo").dblclick()
    expect_row(page, 2)
    page.keyboard.press("k")
    expect_row(page, 1)
    wait_until_decidable(page, 0)
    page.keyboard.press("Backspace")
    expect(page.locator("#last-decision")).to_have_text("Cleared row 1")
    page.keyboard.press("k")
    expect_row(page, 0)
    page.get_by_role("button", name="Clear").dblclick()
    expect(page.locator("[data-slot=pair]")).to_have_attribute("data-verdict", "")
    assert [(action, row) for action, _, row, _ in fetch_active_decisions(page)] == [
        ("keep", 0),
        ("veto", 1),
        ("clear", 1),
        ("clear", 0),
    ]
