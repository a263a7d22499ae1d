"""The trajectory, pairing and comparison pages in a browser, and their API."""

import errno
import html
import re
import threading
import time

import pytest
from playwright.sync_api import expect

from pairsift.errors import UserError
from pairsift.jobs import pairing
from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.service import record_decision
from pairsift.services.imports.service import ImportOptions, import_source
from pairsift.services.imports.sources import open_local_source
from pairsift.services.pairing import plan
from support import data
from support.pages import find_accessibility_violations
from support.unpaired import make_messages, make_pool_row, make_scored_pool_row, write_pool, write_rollout

LONG_TIMEOUT = {"timeout": 20_000}


@pytest.fixture
def pool(import_dataset, tmp_path):
    looping = make_pool_row(data.make_trajectory(*[data.make_tap(5, 5)] * 3, data.DONE))
    unpairable = make_scored_pool_row(1, 0.0, task="mail.<b>Send", instruction="<img src=x onerror=alert(1)>")
    rows = [
        make_scored_pool_row(1, 1.0),
        make_scored_pool_row(2, 1.0),
        make_scored_pool_row(3, 0.0, "student"),
        looping,
        unpairable,
        {"metadata": "{"},
    ]
    return import_dataset(write_pool(tmp_path / "pool.parquet", rows), "pool")


def is_accessible(page):
    assert find_accessibility_violations(page, color_schemes=("light",)) == []
    return True


def test_browser_flags_a_trajectory_then_pairs_and_compares(page, pool, import_dataset):
    import_dataset(data.make_pairs(1), "older")
    page.goto("/datasets/pool")
    assert is_accessible(page)
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.locator("tr[data-row]")).to_have_count(6)
    assert is_accessible(page)
    page.get_by_label("Filter").fill("return:1")
    page.keyboard.press("Enter")
    expect(page.locator("tr[data-row]")).to_have_count(3, **LONG_TIMEOUT)
    page.get_by_role("link", name="Open the clock").first.click()
    expect(page.locator("#progress")).to_contain_text("left", **LONG_TIMEOUT)
    page.keyboard.press("j")
    page.wait_for_url(re.compile("/runs/1"))
    page.keyboard.press("m")
    expect(page.locator("#inspector")).to_contain_text("Operate the device.", **LONG_TIMEOUT)
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Flag as bad").click()
    expect(page.locator("#last-decision")).to_contain_text("Flagged row 1 as bad", **LONG_TIMEOUT)

    page.get_by_role("link", name="Make pairs").click()
    expect(page.locator("[data-yield]")).to_have_text("1", **LONG_TIMEOUT)
    expect(page.locator(".unpaired-tasks")).to_contain_text("1 task: only one distinct run")
    page.get_by_label("Waive footgun:loop").check()
    expect(page.locator("[data-yield]")).to_have_text("2", **LONG_TIMEOUT)
    assert is_accessible(page)
    page.get_by_role("button", name="Make the dataset").click()
    expect(page.locator("tr[data-row]")).to_have_count(2, **LONG_TIMEOUT)

    expect(page.get_by_text("Pairing:")).to_have_count(0, **LONG_TIMEOUT)
    page.get_by_role("link", name="Rebuild").click()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#comparison dd")).to_have_text(["1", "2", "0", "0"], **LONG_TIMEOUT)


def test_comparison_form_lists_comparable_datasets_and_back_returns_to_the_result(page, pool, import_dataset):
    import_dataset(data.make_pairs(1), "older")
    page.goto("/datasets/older/rebuild")
    expect(page.locator("#compare")).to_contain_text("Nothing to compare it with yet")
    import_dataset(data.make_pairs(53), "newer")
    page.reload()
    expect(page.locator("[data-yield]")).to_be_visible(**LONG_TIMEOUT)
    expect(page.get_by_label("After").locator("option")).to_have_text(["newer", "older"])
    page.get_by_role("button", name="Compare").click()
    page.get_by_role("link", name="Next").click()
    page.get_by_role("link", name="52", exact=True).click()
    page.wait_for_url(re.compile("/datasets/newer/pairs/52"))
    page.go_back()
    expect(page.locator("#comparison td a")).to_have_text(["51", "52"], **LONG_TIMEOUT)


def test_unpaired_task_opens_in_the_dataset_that_has_it(client, pool, import_dataset, tmp_path):
    import_dataset(write_pool(tmp_path / "other.parquet", [make_scored_pool_row(1, 1.0, task="maps.Go")]), "other")
    preview = client.get("/datasets/pool/rebuild/preview?datasets=pool&datasets=other").text
    url = html.unescape(re.search(r'href="([^"]*)">maps\.Go<', preview)[1])
    assert client.get(url).url.raw_path == b"/datasets/other/runs?q=task:maps.Go"


@pytest.mark.parametrize(("curator", "is_author"), [("tester", True), ("ann", False)])
def test_trajectory_page_offers_undo_only_to_the_author(client, workspace, pool, curator, is_author):
    record_decision(workspace, pool, curator, DecisionRequest(action="flag", row=0))
    record_decision(workspace, pool, curator, DecisionRequest(action="correct", row=0, value=0.5))
    page_text = client.get("/datasets/pool/runs/0").text
    assert "Never chosen" in page_text
    assert ('data-do="unflag"' in page_text) == is_author
    assert ("Take mine back" in client.get("/datasets/pool/runs/0/details").text) == is_author


def test_browser_uploads_files_and_directories(page, workspace, demo_directory, tmp_path):
    def upload_path(field, path):
        page.locator(f"input[name={field}]").set_input_files(path)
        page.get_by_role("button", name="Import", exact=True).click()

    model = open_local_source(data.write_pairs(tmp_path / "model.parquet", data.make_pairs(1)))
    import_source(workspace, model, ImportOptions(tokenizer=str(demo_directory / "tokenizer")))
    page.goto("/")
    (tmp_path / "notes.parquet").write_text("not parquet")
    upload_path("files", tmp_path / "notes.parquet")
    expect(page.locator("#notices")).to_contain_text("notes.parquet is not a parquet file", **LONG_TIMEOUT)
    upload_path("files", data.write_pairs(tmp_path / "数据 [1] #%.parquet", data.make_pairs(2)))
    expect(page.get_by_role("row", name=re.compile(r"数据 \[1\] #%.*2 pairs.*Whole"))).to_be_visible(**LONG_TIMEOUT)

    write_rollout(tmp_path / "raw", make_messages(1), head={"platform": "mobile"})
    write_rollout(tmp_path / "raw", make_messages(3), relative_path="train/files.Open/sample_01")
    page.get_by_text("Render at import").click()
    page.locator("[name=like]").select_option("model")
    upload_path("folder", tmp_path / "raw")
    expect(page.get_by_role("row", name=re.compile("raw.*1 run.*1 skipped.*Whole"))).to_be_visible(timeout=40_000)
    assert is_accessible(page)
    assert not list(workspace.uploads_directory.iterdir())


def test_pair_pages_of_an_unpaired_dataset_redirect_to_its_trajectories(client, pool):
    def resolve_path(path):
        response = client.get(f"/datasets/pool{path}", headers={"Accept": "text/html"})
        assert response.status_code == 200, path
        assert "<img src=x" not in response.text
        return response.url.path.removeprefix("/datasets/pool")

    for path in ("/pairs", "/pairs/0", "/repairs", "/task?id=clock.Open"):
        assert resolve_path(path) == "/runs"
    for path in ("", "/settings", "/rebuild", "/runs/4", "/runs/5"):
        assert resolve_path(path) == path
    for path in ("/datasets/pool/runs/6", "/datasets/pool/runs/0/chosen/2", "/comparisons/9"):
        assert client.get(path).status_code == 404


def test_failed_pairing_blocks_export_and_can_be_retried(page, pool, monkeypatch):
    def raise_disk_full(stage, done, total):
        if done:
            raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(pairing, "run_in_subprocess", lambda task, _: task(raise_disk_full))
    page.goto("/datasets/pool/rebuild")
    page.get_by_label("Waive footgun:loop").check()
    page.get_by_label("Margin above").fill("0.25")
    page.get_by_role("button", name="Make the dataset").click()
    expect(page.get_by_text("Incomplete: 1 of 3 pairs")).to_be_visible(**LONG_TIMEOUT)
    page.get_by_role("link", name="Export", exact=True).click()
    expect(page.get_by_role("button", name="Start export")).to_be_disabled(**LONG_TIMEOUT)
    page.goto("/")
    expect(page.locator("#datasets")).to_contain_text("pool-pairs was not made. The disk is full.")
    assert page.request.post("/api/datasets/pool-pairs/exports", data={}).json()["detail"].endswith("Pair it again.")

    monkeypatch.undo()
    page.get_by_role("link", name="pool-pairs").click()
    page.get_by_role("link", name="Pair it again").click()
    expect(page.locator("#compare")).to_contain_text("can be compared once it is whole")
    expect(page.get_by_label("Margin above")).to_have_value("0.25")
    expect(page.get_by_label("Waive footgun:loop")).to_be_checked(**LONG_TIMEOUT)
    page.get_by_role("button", name="Make the dataset").click()
    expect(page.locator("tr[data-row]")).to_have_count(3, **LONG_TIMEOUT)
    assert "/datasets/pool-pairs/pairs" in page.url
    page.goto("/")
    expect(page.locator("#datasets")).to_contain_text("pool-pairs")
    expect(page.locator("#datasets")).not_to_contain_text("was not made")


def test_new_preview_request_cancels_the_previous_preview(page, pool, monkeypatch):
    started, stopped, build_pairs = threading.Event(), threading.Event(), plan.build_pairs

    def block_first_preview(pool, rules, decisions, on_progress, load_sides):
        try:
            for _ in range(2000 if rules.per_task == 4 else 0):
                started.set()
                on_progress(0, 1)
                time.sleep(0.01)
        except UserError:
            stopped.set()
            raise
        return build_pairs(pool, rules, decisions, on_progress, load_sides)

    monkeypatch.setattr(plan, "build_pairs", block_first_preview)
    page.goto("/datasets/pool/rebuild")
    assert started.wait(20) and not stopped.wait(0.5)
    page.get_by_label("Most pairs a task").fill("1")
    expect(page.locator("[data-yield]")).to_have_text("1", **LONG_TIMEOUT)
    assert stopped.wait(10)


def test_api_lists_trajectories_previews_and_pairs(client, pool):
    listed = client.get("/api/datasets/pool/runs", params={"q": "tag:footgun:loop"}).json()
    assert [record["row"] for record in listed["runs"]] == [3]
    assert client.post("/api/pairings/preview", json={"per_task": 1}).json()["pairs"] == 1
    assert client.post("/api/pairings", json={"name": "new", "margin": -1}).status_code == 422
    assert client.post("/api/pairings", json={"name": "pool"}).status_code == 409
    job = client.post("/api/pairings", json={"name": "new", "datasets": ["pool"]}).json()
    while job["state"] == "running":
        time.sleep(0.01)
        job = client.get(f"/api/jobs/{job['id']}").json()
    assert (job["datasets"], client.get("/api/datasets/new").json()["rows"]) == (["new"], 2)
