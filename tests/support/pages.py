"""Helpers for page tests: a dataset that filters can partition, and the accessibility check."""

from axe_playwright_python.base import AXE_SCRIPT

from support.data import DONE, make_pair, make_tap, make_tool_call, make_trajectory

DERIVED_TASK_ID = "perturb_osworld_chrome_0a1b2c3d_99887766"


def _make_filter_pair(task, instruction, *responses, model="openai/GPT-5.5", score=1.0, tags="", rejected_tap_count=1):
    chosen = make_trajectory(
        make_tap(100, 100), *(responses or [DONE]), instruction=instruction, model=model, score=score, size=None
    )
    taps = [make_tap(500 + 100 * index, 800) for index in range(rejected_tap_count)]
    return make_pair(
        chosen,
        make_trajectory(*taps, DONE, instruction=instruction, model="qwen", score=0.0, tags=tags, size=None),
        task,
    )


def make_varied_pairs():
    duplicated_pair = _make_filter_pair(
        "wechat.Send",
        "给李娜发消息",
        make_tool_call("type", "Type it.", text="八点见"),
        DONE,
        tags="footgun:loop,incomplete",
    )
    return [
        duplicated_pair,
        _make_filter_pair(
            "wechat.Pin", 'Pin the "Family" chat <b>now</b>', score=2 / 3, tags="incomplete", rejected_tap_count=4
        ),
        _make_filter_pair(
            "clock.Alarm", "Set an alarm for 6:45 or so", make_tap(300, 300, "Save the alarm."), model="qwen"
        ),
        _make_filter_pair(DERIVED_TASK_ID, "Clear the cache", score=0.25),
        duplicated_pair,
    ]


def find_accessibility_violations(page, color_schemes=("light", "dark")):
    """Return (rule id, HTML of the first element) for each serious or critical axe-core violation."""
    # `Axe.run` would inject the script on every call, and serialize the passed checks too.
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    violations = []
    for color_scheme in color_schemes:
        page.emulate_media(color_scheme=color_scheme)
        violations += page.evaluate("axe.run({resultTypes: ['violations']}).then(results => results.violations)")
    return [
        (violation["id"], violation["nodes"][0]["html"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ]
