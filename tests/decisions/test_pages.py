import html
import re

from playwright.sync_api import expect

from support import data
from support.data import make_pair
from support.pages import find_accessibility_violations
from support.trajectories import make_bad_trajectory, make_good_trajectory

MARKUP = "<img src=x onerror=alert(1)>{{ 7*7 }}"


def test_repairs_page_repairs_single_pair_and_all_pairs(import_dataset, make_decision, page, get_causes):
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_bad_trajectory(0)),
            make_pair(make_good_trajectory(0), make_bad_trajectory(1)),
            make_pair(make_good_trajectory(1), make_bad_trajectory(2)),
        ]
    )
    make_decision("flag", 0, reason=MARKUP)
    page.goto("/datasets/set/repairs?row=1")
    expect(page.get_by_text(MARKUP)).to_be_visible()
    page.get_by_role("button", name="Use this run").click()
    expect(page.get_by_text("Stands in")).to_be_visible()
    assert get_causes() == ["chosen_flagged", None, None]
    page.get_by_role("link", name="All repairs").click()
    page.get_by_role("button", name="Repair 1 pair").click()
    expect(page.get_by_text("✓ Repaired")).to_have_count(2)
    assert (get_causes(), find_accessibility_violations(page, ["light"])) == ([None] * 3, [])


def test_agreement_page_resolves_disagreement_by_changing_decision(import_dataset, make_decision, page, get_causes):
    import_dataset(data.make_pairs(2))
    make_decision("veto", 0, reason=MARKUP)
    make_decision("veto", 1, curator="bob")
    make_decision("keep", 0, curator=MARKUP)
    make_decision("keep", 1, curator=MARKUP)
    page.goto("/team/agreement")
    expect(page.locator("tbody button")).to_have_count(1)
    assert find_accessibility_violations(page, ["light"]) == []
    page.get_by_role("button", name="Keep instead").click()
    expect(page.get_by_text("1 disagreement to settle")).to_be_visible()
    assert get_causes() == [None, "vetoed"]


def test_history_page_exports_and_imports_decisions(import_dataset, make_decision, page, get_causes, tmp_path):
    import_dataset(data.make_pairs(1))
    make_decision("keep", 0)
    page.goto("/history")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    edited = download.value.path().read_bytes().replace(b"keep", b"veto") + f"1,gone,{'0' * 32},veto\n".encode()
    (tmp_path / "edited.csv").write_bytes(edited)
    page.get_by_label("Read a file back").set_input_files(tmp_path / "edited.csv")
    expect(page.get_by_role("status").filter(has_text="Recorded 2 decisions")).to_contain_text("0" * 32)
    expect(page.get_by_text("2 decisions in this workspace")).to_be_visible()
    assert (get_causes(), find_accessibility_violations(page, ["light"])) == (["vetoed"], [])
    page.get_by_role("row", name=re.compile("Vetoed 2 distinct pairs")).get_by_role("button", name="Undo").click()
    expect(page.get_by_text("taken back")).to_be_visible()
    assert get_causes() == [None]


def test_form_sets_and_clears_return_correction(import_dataset, client, get_causes):
    import_dataset(data.make_pairs(1))
    form = {"action": "correct", "run": client.get("/api/datasets/set/pairs/0").json()["chosen"]["identity"]}
    assert client.post("/datasets/set/decide", data=form | {"value": "low"}).status_code == 422
    assert client.post("/datasets/set/decide", data=form | {"value": "0", "reason": ""}).is_success
    assert get_causes() == ["no_margin"]
    client.post("/datasets/set/decide", data=form)
    assert get_causes() == [None]


def test_history_links_to_corrected_rejected_trajectory(import_dataset, make_decision, client):
    import_dataset(data.make_pairs(2))
    assert 'name="side" value="rejected"' in client.get("/datasets/set/pairs/1/details").text
    make_decision("correct", run=client.get("/api/datasets/set/pairs/1").json()["rejected"]["identity"], value=1.0)
    (link,) = re.findall(r'href="([^"]+)">Corrected', client.get("/history").text)
    assert client.get(html.unescape(link)).url.path == "/datasets/set/pairs/1"


def test_history_page_number_is_clamped_to_last_page(import_dataset, make_decision, client, monkeypatch):
    monkeypatch.setattr("pairsift.web.pages.history.PAGE_SIZE", 1)
    import_dataset(data.make_pairs(2))
    make_decision("veto", 0)
    make_decision("keep", 1)
    text = client.get(f"/history?page={10**30}").text
    assert ("Page 2 of 2" in text, "Vetoed row 0" in text, "Kept row 1" in text) == (True, True, False)


def test_rejected_decision_file_can_be_uploaded_again(import_dataset, make_decision, page, tmp_path):
    import_dataset(data.make_pairs(1))
    make_decision("keep", 0)
    page.goto("/history")
    file, field = tmp_path / "edited.csv", page.get_by_label("Read a file back")
    file.write_text("a,b\n1,2\n")
    field.set_input_files(file)
    expect(page.locator("#notices")).to_contain_text("file of decisions")
    expect(field).to_have_value("")
    file.write_bytes(page.request.get("/api/decisions/file?format=csv").body().replace(b"keep", b"veto"))
    field.set_input_files(file)
    expect(page.locator("#merged")).to_contain_text("Recorded 1 decision")
    expect(page.locator("#notices")).to_be_empty()


def test_review_page_shows_verdict_per_curator(import_dataset, make_decision, client):
    import_dataset(data.make_pairs(1))
    make_decision("keep", 0, curator="ann")
    assert ">ann</span>" in client.get("/datasets/set/pairs/0/standing").text
    make_decision("veto", 0, reason="Both fail")
    html_text = client.get("/datasets/set/pairs/0/standing").text
    assert ">ann kept<" in html_text
    assert ">You vetoed: Both fail<" in html_text


def test_only_author_can_clear_return_correction(import_dataset, make_decision, client):
    import_dataset(data.make_pairs(1))
    make_decision("correct", 0, curator="ann", value=0.9)
    assert "Take mine back" not in client.get("/datasets/set/pairs/0/details").text
    make_decision("correct", 0, value=0.8)
    assert client.get("/datasets/set/pairs/0/details").text.count("Take mine back") == 1
