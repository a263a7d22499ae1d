"""The review screen shows what a decision needs in a laptop's viewport."""

import pytest
from playwright.sync_api import expect

from support import data
from support.data import DONE, make_png, make_tap, make_tool_call, make_trajectory
from support.review import open_pair, press_decision_key
from support.visibility import LAPTOP_VIEWPORTS, assert_fully_visible

PHONE, DESKTOP = (270, 600), (960, 540)
INSTRUCTION = "Find the cheapest flight from Lisbon to Oslo in May, send its price to Ann, and tell me what it costs"
REASONING = "The list is sorted by price now, so I open its first entry."


def build_pair(size, task="travel.Flight"):
    """The chosen run answers after 50 steps. The rejected run ends in a loop after 20."""

    def build_trajectory(responses, **options):
        screenshots = [make_png(1, size)] * len(responses) if size else []
        return make_trajectory(*responses, instruction=INSTRUCTION, screenshots=screenshots, **options)

    taps = [make_tap(100 + index % 7 * 120, 100 + index * 17, REASONING) for index in range(48)]
    chosen = [*taps, make_tool_call("type", text="It costs 120 EUR"), make_tool_call("answer", text="120 EUR")]
    rejected = [make_tap(900, 900, REASONING), make_tool_call("type", text="It costs 210 EUR"), *taps[1:14]]
    rejected += [*[make_tap(600, 950, REASONING)] * 4, make_tap(600, 950, "Try the button one last time.")]
    return data.make_pair(build_trajectory(chosen), build_trajectory(rejected, score=0.0), task)


def assert_visible_in_each_viewport(page, selectors):
    for viewport in LAPTOP_VIEWPORTS:
        page.set_viewport_size(viewport)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        for selector in selectors:
            assert_fully_visible(page.locator(selector))


@pytest.mark.parametrize("size", [PHONE, DESKTOP, None], ids=["phone", "desktop", "text only"])
def test_actions_last_steps_and_reasons_are_visible(page, import_dataset, size):
    import_dataset([build_pair(size), data.make_pair(task="clock.Open")])
    page.set_viewport_size(LAPTOP_VIEWPORTS[1])
    open_pair(page)
    step_parts = [f".step.current[data-side] {part}" for part in (".calls", ".action-text", ".step-tools button")]
    assert_visible_in_each_viewport(page, [*step_parts, ".differences > section", ".differences .clamp"])
    expect(page.locator(".views [data-do=zoom]")).to_be_visible(visible=size is not None)
    page.keyboard.press("e")
    last_steps = ".ending .outcome + .last-steps li"
    expect(page.locator(last_steps)).to_contain_text(["120 EUR", "one last time"])
    assert_visible_in_each_viewport(page, [".ending .outcome", last_steps])
    keep_box = page.locator("[data-do=keep]").bounding_box()
    press_decision_key(page, "f", next_row=1)
    assert page.locator("[data-do=keep]").bounding_box() == keep_box
    page.keyboard.press("3")
    page.keyboard.press("k")
    expect(page.locator(".attribution")).to_have_text("Lucky or sloppy")
    assert_visible_in_each_viewport(page, ["#last-decision b", "#last-decision button", ".attribution", last_steps])


def test_transcript_scrolls_by_key_and_shows_both_ends(page, import_dataset):
    import_dataset([build_pair(None)])
    page.set_viewport_size(LAPTOP_VIEWPORTS[1])
    open_pair(page)
    offsets = []
    for key in ("PageDown", "Space", "PageUp"):
        page.keyboard.press(key)
        offsets.append(page.locator(".transcript").evaluate("element => element.scrollTop"))
    assert 0 < offsets[0] == pytest.approx(offsets[2], abs=1) and offsets[1] > offsets[0]
    page.keyboard.press("End")
    expect(page.locator(".turn.current")).to_be_in_viewport()
    expect(page.locator(".end-marker")).to_contain_text("one last time")
    assert_fully_visible(page.locator(".end-marker li, .step.current[data-side=chosen] .calls"))


def test_divergence_steps_are_adjacent_if_one_is_aligned_with_a_later_column(page, import_dataset):
    detour = [make_tap(900, 100 + index * 60, REASONING * 3) for index in range(5)]
    common = [make_tool_call("type", "Name the city.", text="Oslo"), DONE]
    chosen, rejected = make_trajectory(*common, size=None), make_trajectory(*detour, *common, score=0.0, size=None)
    import_dataset([data.make_pair(chosen, rejected)])
    page.set_viewport_size(LAPTOP_VIEWPORTS[1])
    open_pair(page)
    step_parts = page.locator(".step.current[data-side] :is(.calls, .action-text, .step-tools button)")
    assert_fully_visible(step_parts)
    page.locator(".step.current[data-side=chosen] [data-do=mask]").click()
    expect(page.locator(".turn.divergence .step.chosen")).to_contain_text("Masked")
    page.locator(".step-placeholder").click()
    expect(page.locator(".turn.current .action-text")).to_have_text(["Name the city."] * 2)


def test_dialogs_open_at_the_ending_and_stay_legible(page, import_dataset):
    import_dataset([build_pair(DESKTOP)])
    page.set_viewport_size(LAPTOP_VIEWPORTS[1])
    open_pair(page)
    for key in "z+++":
        page.keyboard.press(key)
    assert page.locator("#zoom .shot").bounding_box()["width"] > 3000
    expect(page.locator("#zoom .point")).to_be_in_viewport(ratio=1)
    for key in "zem":
        page.keyboard.press(key)
    expect(page.locator("#inspector")).to_contain_text("Chosen, step 50 of 50")
    assert page.locator("#inspector img").bounding_box()["width"] > 700
    for key in ("m", "z", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator("#zoom [data-title]")).to_have_text("Chosen, step 50 of 50")


def test_differences_mark_answers_and_typed_values_and_list_other_runs(page, import_dataset):
    def build_trajectory(price, score):
        typed = [make_tool_call("type", text=text) for text in ("Oslo", f"It costs {price} EUR")]
        answer = make_tool_call("answer", text=f"{'I compared the flights. ' * 40}The price is {price} EUR.")
        return make_trajectory(*typed, answer, score=score, size=None)

    chosen, other = build_trajectory(120, 1.0), make_trajectory(make_tap(5, 5), DONE, score=0.0, size=None)
    import_dataset([data.make_pair(chosen, build_trajectory(210, 0.0)), data.make_pair(chosen, other)])
    page.set_viewport_size(LAPTOP_VIEWPORTS[1])
    open_pair(page)
    expect(page.locator(".outcomes mark")).to_have_text(["120", "210"])
    expect(page.locator(".typed-values mark")).to_have_text(["120", "210"])
    expect(page.locator(".typed-values .common")).to_have_text("Both: Oslo")
    expect(page.locator(".task-outcomes")).to_contain_text("0 of 1 succeeded ✕ Reports success")
    (pair,) = page.request.get("/api/datasets/set/pairs?limit=1").json()["pairs"]
    expect(page.locator(".suspicion-reason")).to_have_text(pair["suspicion_reason"])
    assert_fully_visible(page.locator(".differences mark, .task-outcomes a"))
    page.keyboard.press("o")
    assert page.locator(".outcomes .value").first.inner_text().count("I compared") == 40
    page.keyboard.press("j")
    expect(page.locator(".task-outcomes a")).to_contain_text("The price is 210 EUR.")


def test_forms_keep_their_main_button_in_view(page, import_dataset):
    for name in ("set", "second", "third", "fourth", "fifth", "sixth"):
        import_dataset(data.make_pairs(1), name)
    page.set_viewport_size(LAPTOP_VIEWPORTS[1])
    page.goto("/datasets/set/rebuild")
    assert_fully_visible(page.get_by_role("button", name="Make the dataset"))
    page.goto("/datasets/set/export")
    expect(page.locator(".audits")).to_be_visible()
    page.locator("[name=all]").evaluate("checkbox => checkbox.scrollIntoView({ block: 'end' })")
    assert_fully_visible(page.locator("#start, #preview .headline strong, [name=format]"))
