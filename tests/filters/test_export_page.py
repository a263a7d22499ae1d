import json
import re
import threading
import tomllib
import zipfile

import pytest
from playwright.sync_api import expect

from pairsift.core.exports.recipes import Recipe
from pairsift.services.exports.service import ExportJob
from support.data import make_pairs
from support.pages import find_accessibility_violations

EXPORT_URL = "/datasets/set/export"
FULL_RECIPE = """
where = '-instruction:"a \\"b\\""'
only_kept = true
chosen_models = ["gpt-5.5", "qwen"]
evaluation_tasks = ["clock.Alarm", "notes.Gone"]
cut_loops = 2
min_length_ratio = 0.25
max_length_ratio = 3.5
max_uses = 2
max_per_task = 3
max_per_app = 4
balance_length = true
"""


def expect_record_count(page, count):
    expect(page.locator(".headline strong")).to_have_text(str(count))


def test_rules_accumulate_and_download_matches_preview_count(varied_dataset, page):
    page.goto(f"{EXPORT_URL}?where=-signal:chosen_no_submit")
    expect_record_count(page, 3)
    page.goto(f"{EXPORT_URL}?where=margin>0.5 OR app:clock&max_per_task=5")
    expect_record_count(page, 2)
    page.get_by_label("Most pairs an app").fill("1")
    expect_record_count(page, 1)
    expect(page.locator("[data-cause] td:first-child")).to_have_text(["2", "1", "1", "0"])
    expect(page.get_by_role("row", name="chosen_no_submit").locator(".number")).to_have_text(["1", "0"])
    page.get_by_role("button", name="Start export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download", exact=True).click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert len(json.loads(archive.read("pairs.json"))) == 1
    assert not find_accessibility_violations(page)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#exports")).to_contain_text("No export yet")
    page.goto(f"{EXPORT_URL}?where=app:clock&fresh=1")
    expect_record_count(page, 1)


def test_export_with_added_files_has_no_download_link(varied_dataset, client, run_cli, tmp_path):
    run_cli("export", tmp_path / "out")
    assert "/download" in client.get("/exports").text
    (tmp_path / "out" / "notes.txt").write_text("private")
    html = client.get("/exports").text
    assert "/download" not in html and "Files changed" in html


def test_recipe_with_every_key_round_trips_through_form(varied_dataset, page):
    assert tomllib.loads(FULL_RECIPE).keys() == Recipe.model_fields.keys()
    page.goto(EXPORT_URL)
    expect_record_count(page, 4)
    for text, expected_text in (("max_use = 1", "Did you mean max_uses?"), (FULL_RECIPE, "nothing here: notes.Gone")):
        page.get_by_label("Load TOML").set_input_files({"name": "r.toml", "mimeType": "", "buffer": text.encode()})
        expect(page.locator("body")).to_contain_text(expected_text)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download TOML").click()
    assert tomllib.loads(download.value.path().read_text()) == tomllib.loads(FULL_RECIPE)
    page.get_by_role("button", name="Clear").click()
    expect_record_count(page, 4)


def test_running_export_shows_progress_and_can_be_cancelled(varied_dataset, page, monkeypatch):
    start_event, run = threading.Event(), ExportJob.run
    monkeypatch.setattr(ExportJob, "run", lambda *arguments: start_event.wait(30) and run(*arguments))
    page.goto(EXPORT_URL)
    page.get_by_role("button", name="Start export").click()
    expect(page.locator("#exports progress")).to_have_attribute("max", "4")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#exports")).to_contain_text("Cancelling")
    start_event.set()
    expect(page.locator("#exports")).to_contain_text("Cancelled")


@pytest.mark.parametrize(
    ("form", "expected_text"),
    [
        ({"max_uses": "0"}, "max_uses is wrong: it must be at least 1, not 0"),
        ({"max_length_ratio": "1,500"}, "max_length_ratio is wrong: it must be a number"),
        ({"validation": "20%"}, "with seed 0"),
        ({"validation": "0,2", "max_length_ratio": "9,5"}, "with seed 0"),
        ({"validation": "10"}, "it must be from 0 to below 1"),
        ({"where": "aap:x"}, "Did you mean app?"),
        ({"validation": "0.3", "seed": "7"}, "with seed 7"),
        ({"format": "trl-dpo", "context": "chosen"}, "Step pairs from 4 pairs"),
        ({"all": "on"}, "<strong>5</strong>"),
    ],
)
def test_preview_reflects_each_form_field(varied_dataset, client, form, expected_text):
    assert expected_text in client.post(f"{EXPORT_URL}/preview", data=form).text


def test_preview_reports_pending_screenshot_scan(import_dataset, client):
    import_dataset(make_pairs(2))
    assert "the export waits" in client.post(f"{EXPORT_URL}/preview", data={"where": "-signal:same_ending"}).text


def test_query_accepts_saved_task_list_and_rejects_unknown_key(varied_dataset, client):
    client.put("/api/datasets/set/task-lists/eval", content="clock.Alarm")
    page = client.get(EXPORT_URL, params={"evaluation_tasks": "a.B", "task_list": "eval"}).text
    assert re.search(r'name="evaluation_tasks".*>a\.B\nclock\.Alarm<', page)
    assert "Did you mean max_uses?" in client.get(EXPORT_URL, params={"max_use": 2}).text


def test_preview_ignores_incomplete_tokenizer_path(varied_dataset, page):
    page.goto(EXPORT_URL)
    expect_record_count(page, 4)
    page.get_by_label("Tokenizer").fill("/ho")
    page.get_by_label("Only pairs that match").fill("row:0")
    expect_record_count(page, 1)
    expect(page.locator("#notices")).to_be_empty()


def test_reload_restores_the_output_options(varied_dataset, page):
    page.goto(EXPORT_URL)
    expect_record_count(page, 4)
    page.select_option("[name=format]", "pool")
    page.fill("[name=validation]", "20%")
    page.check("[name=all]")
    page.reload()
    expect(page.locator("[name=format]")).to_have_value("pool")
    expect(page.locator("[name=validation]")).to_have_value("20%")
    expect(page.locator("[name=all]")).to_be_checked()
    page.goto(f"{EXPORT_URL}?fresh=1")
    expect_record_count(page, 4)


@pytest.mark.parametrize("where", ["aap:x", "app:absent"])
def test_start_button_is_disabled_for_empty_export(varied_dataset, page, where):
    page.goto(f"{EXPORT_URL}?where={where}")
    expect(page.get_by_role("button", name="Start export")).to_be_disabled()
    page.get_by_role("button", name="Clear").click()
    expect(page.get_by_role("button", name="Start export")).to_be_enabled()


def test_finished_export_shows_load_dataset_call(varied_dataset, page, workspace):
    page.goto(EXPORT_URL)
    page.get_by_role("button", name="Start export").click()
    expect(page.locator("#exports .take")).to_have_text(
        f"datasets.load_dataset('{workspace.exports_directory / '1'}')", timeout=20_000
    )
