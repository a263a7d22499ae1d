import re

from playwright.sync_api import expect

from support.data import make_pairs
from support.pages import find_accessibility_violations

LIST_URL = "/datasets/set/pairs"


def expect_rows(page, *row_indexes):
    expect(page.locator("tr[data-row] td:first-child")).to_have_text(list(map(str, row_indexes)))


def test_filter_facets_and_sort_update_url_and_history(varied_dataset, page):
    page.goto(LIST_URL)
    expect(page.locator("[data-row='1'] .lead")).to_contain_text("<b>now</b>")
    expect(page.locator("[data-row='4'] .status-column")).to_have_text("Left out: duplicate")
    filter_input = page.get_by_label("Filter", exact=True)
    filter_input.fill("margin>0.1 -row:2")
    expect_rows(page, 0, 1, 3, 4)
    filter_input.fill("margin<0.5 OR app:wechat -row:4")
    expect_rows(page, 0, 1, 3)
    page.get_by_title("app:wechat", exact=True).click()
    expect_rows(page, 0, 1)
    page.get_by_role("link", name="Margin", exact=True).click()
    expect_rows(page, 1, 0)
    page.reload()
    expect_rows(page, 1, 0)
    for row_indexes in ((0, 1), (0, 1, 3), (0, 1, 2, 3, 4)):
        page.evaluate("history.back()")
        expect_rows(page, *row_indexes)
        page.wait_for_load_state()  # the rows show before the script that answers the next Back
    expect(filter_input).to_have_value("")


def test_filter_input_completes_by_keyboard_and_shows_errors(varied_dataset, page):
    page.goto(LIST_URL)
    filter_input = page.get_by_label("Filter", exact=True)
    filter_input.fill("-ap")
    expect(page.get_by_role("option").first).to_contain_text("app:")
    filter_input.press("Tab")
    expect(page.get_by_role("option").first).to_have_text("wechat3")
    filter_input.press("ArrowDown")
    assert not find_accessibility_violations(page)
    filter_input.press("Enter")
    expect(filter_input).to_have_value("-app:wechat ")
    expect_rows(page, 2, 3)
    filter_input.fill("aap:clock")
    expect(page.locator("#filter-error")).to_contain_text("Did you mean app?")
    expect(page.locator("#results")).to_have_attribute("inert", "")
    filter_input.fill("app:clcok")
    expect(page.locator("#filter-error")).to_contain_text("Did you mean app:clock?")
    filter_input.fill("app:clock -app:maps")
    expect(page.locator("#results .warning", has_text="-app:maps excludes nothing")).to_be_visible()
    expect_rows(page, 2)


def test_bulk_veto_previews_count_and_is_undone_atomically(varied_dataset, page):
    page.goto(f"{LIST_URL}?q=app:wechat -is:duplicate")
    page.get_by_role("button", name="Veto…").click()
    expect(page.locator("#bulk")).to_contain_text("includes 1 row outside the filter")
    assert not find_accessibility_violations(page)
    page.get_by_label("Reason").fill("Broken app")
    page.get_by_role("button", name="Veto 3 pairs").click()
    expect(page.locator("tr .badge.bad")).to_have_count(2)
    assert [decision["reason"] for decision in page.request.get("/api/decisions").json()] == ["Broken app"]
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("tr .badge.bad")).to_have_count(0)


def test_bulk_decision_with_stale_count_is_rejected(varied_dataset, page):
    page.goto(f"{LIST_URL}?q=is:unreviewed")
    page.get_by_role("button", name="Keep…").click()
    expect(page.locator("#bulk")).to_contain_text("Keep 5 pairs?")
    page.request.post("/api/datasets/set/decisions", data={"action": "veto", "row": 2})
    page.get_by_role("button", name="Keep 5 pairs").click()
    expect(page.locator("#bulk .error-text")).to_contain_text("now finds 4 pairs")
    expect_rows(page, 0, 1, 3, 4)


def test_views_and_task_lists_are_saved_in_the_browser(varied_dataset, page):
    page.goto("/datasets/set/task-lists")
    upload = {"name": "eval.csv", "mimeType": "text/csv", "buffer": b"Task;Note\r\nclock.alarm;x\r\nnotes.Gone;y\r\n"}
    page.get_by_label("File").set_input_files(upload)
    page.get_by_role("button", name="Save list").click()
    expect(page.locator("#lists pre")).to_have_text("notes.Gone")
    assert not find_accessibility_violations(page)
    page.get_by_label("Name").fill("EVAL")
    page.get_by_label("Or paste the ids").fill("wechat.Send")
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Save list").click()
    expect(page.locator("#saved")).to_have_text("Not saved.")
    page.get_by_role("link", name="touches:eval").click()
    expect_rows(page, 2)
    page.get_by_role("button", name="Save this view").click()
    page.get_by_label("Name").fill("Leaks?")
    page.keyboard.press("Enter")
    page.get_by_label("Remove touches:eval").click()
    expect_rows(page, 0, 1, 2, 3, 4)
    page.get_by_role("link", name="Leaks?").click()
    expect_rows(page, 2)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Delete the view Leaks?").click()
    expect(page.get_by_role("link", name="Leaks?")).to_have_count(0)


def test_pagination_and_error_page_preserve_filter(import_dataset, client):
    import_dataset(make_pairs(60))
    assert "q=row%3E4&amp;sort=-row&amp;page=2" in client.get(LIST_URL, params={"q": "row>4", "sort": "-row"}).text
    last_page = client.get(LIST_URL, params={"q": "row>4", "sort": "-row", "page": 99}).text
    assert re.findall(r'data-row="(\d+)"', last_page) == ["9", "8", "7", "6", "5"]
    error_response = client.get(LIST_URL, params={"q": "aap:x"})
    assert error_response.status_code == 400
    assert 'value="aap:x"' in error_response.text
