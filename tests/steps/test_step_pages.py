"""Masks, error marks and corrections on the review screen and the step list."""

import json
import re

import pytest
from playwright.sync_api import expect

from pairsift.services.exports.request import ExportRequest
from pairsift.services.exports.service import ExportJob
from pairsift.services.snapshots import load_pair_row
from pairsift.store.models.judge import JudgeOpinionRecord
from pairsift.store.team import set_blind_fraction
from pairsift.utils.progress import ignore_progress
from support import data
from support.pages import find_accessibility_violations
from support.review import open_pair, wait_until_decidable
from support.team import create_members, make_auth_header, open_team_client
from support.unpaired import make_pool_row, write_pool
from support.visibility import assert_fully_visible


@pytest.fixture
def export_records(workspace, tmp_path):
    def export_records(dataset, **options):
        directory = tmp_path / f"export{len(list(tmp_path.glob('export*')))}"
        ExportJob(workspace, dataset, ExportRequest(**options), directory).run(ignore_progress)
        return data.read_export(directory)

    return export_records


def make_sized_pair(size, tool, action, task):
    def make_run(*positions, **options):
        calls = [data.make_tool_call(action, f"To {x}.", tool=tool, coordinate=[x, 500]) for x in positions]
        return data.make_trajectory(*calls, size=size, **options)

    return data.make_pair(make_run(100, 300, 500), make_run(100, 700, 900, model="student", score=0.0), task)


def add_judge_step(workspace, identity, step):
    with workspace.open_write_session() as session:
        session.add(JudgeOpinionRecord(identity=identity, model="m", probability=0.1, reason="", first_wrong_step=step))


def click_at_fraction(page, selector, x, y):
    """Click without scrolling, and wait for the preview."""
    box, label = page.locator(selector).bounding_box(), page.locator("[data-part=label]")
    previous_label = label.text_content()
    page.mouse.click(box["x"] + x * box["width"], box["y"] + y * box["height"])
    expect(label).not_to_have_text(previous_label)


def press_step_key(page, key, expected_text):
    page.keyboard.press(key)
    expect(page.locator("#last-decision")).to_contain_text(expected_text)


@pytest.mark.parametrize(
    ("size", "tool", "action", "crop_width"),
    [((540, 1200), "mobile_use", "click", 604), ((1280, 720), "computer_use", "left_click", 163)],
)
def test_clicked_correction_is_the_chosen_response(
    page, import_dataset, export_records, size, tool, action, crop_width
):
    dataset = import_dataset([make_sized_pair(size, tool, action, "clock.Open")])
    page.set_viewport_size({"width": 1366, "height": 640})
    open_pair(page, query="step=rejected-3")

    def save_and_export_point():
        press_step_key(page, "Enter", "Corrected step 3 of the rejected run")
        expect(page.locator("#correction")).to_be_hidden()
        (record,) = [record for record in export_records(dataset, format="trl-dpo") if record["step"] == 2]
        description, _, call, _ = record["chosen"].strip().split("\n")
        assert (description, json.loads(call)["arguments"]["action"]) == ("Action: Open it.", action)
        assert "[900, 500]" in record["rejected"]
        return json.loads(call)["arguments"]["coordinate"]

    page.keyboard.press("p")
    click_at_fraction(page, ".correction-screen svg", 0.5, 0.75)
    assert_fully_visible(page.locator("#correction").locator(".correction-screen svg, textarea, .primary"))
    page.keyboard.type("Open it.")
    assert save_and_export_point() == pytest.approx([500, 750], abs=4)
    expect(page.locator(".step.current .shot .correction-overlays .point")).to_be_visible()
    expect(page.locator(".tile.rejected.current .correction")).to_be_visible()

    # Zooming scrolls to the correction.
    page.keyboard.press("p")
    page.get_by_label("Zoom", exact=True).check()
    click_at_fraction(page, ".correction-screen svg", 0.6, 0.8)
    assert save_and_export_point() == pytest.approx([600, 800], abs=2)

    # The close-up is centered on the correction, and is `crop_width` grid units wide.
    page.keyboard.press("p")
    click_at_fraction(page, "#correction .close-up svg", 0.25, 0.5)
    assert save_and_export_point() == pytest.approx([600 - crop_width / 4, 800], abs=4)


def test_keys_mask_and_mark_steps(page, workspace, import_dataset, export_records):
    pair = data.make_pair()
    dataset = import_dataset([pair])
    add_judge_step(workspace, load_pair_row(workspace, dataset, 0)["rejected_identity"], 1)
    open_pair(page)
    press_step_key(page, "b", "Masked step 2 of the chosen run of row 0")
    expect(page.locator(".step.current.chosen .badge")).to_have_text("⊘ Masked")
    expect(page.locator(".tile.chosen.current .mask")).to_be_visible()
    responses = [step["response"] for step in pair["steps"]]
    assert [step["response"] for step in export_records(dataset)[0]["steps"]] == responses[:1] + responses[2:]
    press_step_key(page, "b", "Unmasked step 2")
    expect(page.locator(".tile .mask")).to_have_count(0)
    press_step_key(page, "u", "Undid the unmask")
    expect(page.locator(".tile .mask")).to_have_count(1)

    expect(page.locator(".step.current.rejected .step-decision")).to_contain_text("Model judge")
    page.get_by_role("button", name="Accept").click()
    expect(page.locator(".tile.rejected .step-markers")).to_have_text("✕")
    press_step_key(page, "g", "Cleared the error mark at step 2 of the rejected run")
    expect(page.locator(".tile.rejected .step-markers")).to_have_text("?")

    page.goto("/history")
    page.get_by_role("link", name="Marked the error of").click()
    expect(page.locator(".step-list .lead")).to_have_text(["Tap (800, 800)"])


def test_typed_and_edited_corrections_of_an_unpaired_run(page, import_dataset, export_records, tmp_path):
    run = data.make_trajectory(data.make_tap(100, 100), data.DONE, score=0.0, size=None)
    dataset = import_dataset(write_pool(tmp_path / "pool.parquet", [make_pool_row(run)]))
    page.goto("/datasets/set/runs/0?step=1")
    wait_until_decidable(page, 0)
    dialog, badge = page.locator("#correction"), page.locator(".step.current[data-step] .step-decision")
    page.keyboard.press("p")
    expect(dialog.get_by_role("textbox", name="The text to type")).to_be_focused()
    page.keyboard.type("<b>7</b>\n")
    expect(badge).to_contain_text("<b>7</b>")

    page.keyboard.press("p")
    dialog.locator("textarea").fill(data.make_tap(5000, 100))
    expect(dialog.get_by_role("alert")).to_contain_text("a point outside the screen")
    assert find_accessibility_violations(page, ["light"]) == []
    dialog.locator("textarea").fill(data.make_tap(300, 100))
    dialog.get_by_role("button", name="Save").click()
    expect(badge).to_contain_text("Tap (300, 100)")
    assert export_records(dataset, format="trl-dpo")[0]["chosen"].startswith(data.make_tap(300, 100))

    page.keyboard.press("g")
    expect(page.locator(".notice")).to_contain_text("removed your correction of step 1")
    press_step_key(page, "u", "Undid the clearing")
    expect(badge).to_contain_text("Tap (300, 100)")
    page.keyboard.press("p")
    dialog.get_by_role("button", name="Clear the correction").click()
    expect(badge).to_have_text("✕ Error")


def test_reopened_scroll_correction_keeps_its_direction(page, import_dataset):
    import_dataset([make_sized_pair((160, 90), "computer_use", "left_click", "files.Open")])
    open_pair(page)
    dialog, badge = page.locator("#correction"), page.locator(".step.current[data-side=chosen] .step-decision")
    page.keyboard.press("p")
    dialog.get_by_label("Action", exact=True).select_option("scroll")
    dialog.get_by_role("combobox", name="Direction").select_option("up")
    dialog.get_by_role("button", name="Save").click()
    expect(badge).to_contain_text("Scroll up")
    expect(dialog).to_be_hidden()

    page.keyboard.press("p")
    dialog.get_by_label("Description").fill("Back to the top.")
    expect(dialog.locator("textarea")).to_have_value(re.compile(r'Back to the top\..*"pixels": 300', re.DOTALL))


def test_step_list_filters_and_masks_in_bulk(page, import_dataset):
    import_dataset(data.make_pairs(9))
    page.goto("/datasets/set/pairs")
    page.get_by_role("link", name="Steps", exact=True).first.click()
    expect(page.locator(".pager")).to_contain_text("Page 1 of 2")
    expect(page.locator(".step-list img").first).to_have_attribute("src", re.compile("/thumbnails/"))
    page.get_by_label("Filter", exact=True).fill("is:bad")
    expect(page.locator("#completions code")).to_have_text(["bad_call"])
    expect(page.locator("#filter-error")).to_contain_text("is:bad is unknown")
    page.get_by_label("Filter", exact=True).fill("app:app0 step:1 ")
    expect(page.locator("#total")).to_have_text("6 steps of 6 runs")
    page.get_by_title("side:rejected").click()
    expect(page.locator("#total")).to_have_text("3 steps of 3 runs")
    page.get_by_role("button", name="Mask…", exact=True).click()
    page.get_by_role("button", name="Mask 3 steps").click()
    expect(page.locator(".step-list .badge")).to_have_count(3)
    page.get_by_role("button", name="Undo").dblclick()
    expect(page.locator(".step-list .badge")).to_have_count(0)
    expect(page.locator(".notice")).to_have_count(0)
    page.locator(".step-list .lead").last.click()
    expect(page.locator(".pair[data-row='6'] .side-head.active")).to_have_attribute("data-side", "rejected")
    expect(page.locator(".step.current[data-side=rejected]")).to_have_attribute("data-step", "1")


def test_blind_review_hides_step_decisions_and_the_suggestion(workspace, import_dataset):
    dataset = import_dataset(data.make_pairs(1))
    add_judge_step(workspace, load_pair_row(workspace, dataset, 0)["rejected_identity"], 1)
    set_blind_fraction(workspace, 1)
    tokens, api_path = create_members(workspace), "/api/datasets/set"
    with open_team_client(workspace) as client:

        def decide(role, **body):
            return client.post(f"{api_path}/decisions", json=body, headers=make_auth_header(tokens[role])).status_code

        def list_visible_state():
            client.headers.update(make_auth_header(tokens["curator"]))
            review, steps = (
                client.get(f"/datasets/set/{path}").raise_for_status().text for path in ("pairs/0", "steps")
            )
            mask_count = client.get(f"{api_path}/steps?q=is:masked").json()["total"]
            return "first wrong step" in review, "⊘ Masked" in review, "⊘ Masked" in steps, mask_count

        decide("owner", action="mask", row=0, step=1)
        decide("owner", action="keep", row=0)
        assert list_visible_state() == (False, False, False, 0)
        assert decide("curator", action="unmask", where="is:masked") == 409
        assert decide("curator", action="mask", where="is:first side:rejected") == 200
        decide("curator", action="keep", row=0)
        assert list_visible_state() == (True, True, True, 2)
