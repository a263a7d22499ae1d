"""Conversion of each raw action to Qwen3-VL tool calls."""

import pytest

from pairsift.core.rollouts.tool_calls import RolloutParseError, convert_tool_call, format_response

A, B = [1, 2], [3, 4]
DESKTOP = [
    ("click", {"coordinate": A}, [("left_click", {"coordinate": A})]),
    ("click", {"coordinate": None, "button": None}, [("left_click", {})]),
    ("click", {"coordinate": A, "button": "right", "clicks": 2}, [("right_click", {"coordinate": A})]),
    ("click", {"coordinate": A, "button": "middle"}, [("middle_click", {"coordinate": A})]),
    ("click", {"coordinate": A, "clicks": 2}, [("double_click", {"coordinate": A})]),
    ("click", {"coordinate": A, "button": "left", "clicks": 3}, [("triple_click", {"coordinate": A})]),
    (
        "drag",
        {"coordinate": B, "start_coordinate": A},
        [("mouse_move", {"coordinate": A}), ("left_click_drag", {"coordinate": B})],
    ),
    ("drag", {"coordinate": B}, [("left_click_drag", {"coordinate": B})]),
    ("scroll", {"direction": "down", "coordinate": A}, [("scroll", {"pixels": -300})]),
    ("scroll", {"direction": "up", "amount": 1.6}, [("scroll", {"pixels": 200})]),
    ("scroll", {"direction": "left", "amount": 5}, [("hscroll", {"pixels": -500})]),
    ("scroll", {"direction": "right", "coordinate": A}, [("hscroll", {"pixels": 300})]),
    ("key", {"keys": ["ctrl", "s"]}, [("key", {"keys": ["ctrl", "s"]})]),
    ("mouse_move", {"coordinate": A}, [("mouse_move", {"coordinate": A})]),
]
MOBILE = [
    ("tap", {"coordinate": A, "clicks": 1}, [("click", {"coordinate": A})]),
    ("long_press", {"duration": 1.5, "coordinate": A}, [("long_press", {"coordinate": A, "time": 1.5})]),
    ("long_press", {"coordinate": A}, [("long_press", {"coordinate": A})]),
    ("swipe", {"coordinate": B, "start_coordinate": A}, [("swipe", {"coordinate": A, "coordinate2": B})]),
    ("system_button", {"button": "Back"}, [("system_button", {"button": "Back"})]),
    ("open_app", {"app_name": "微信"}, [("open", {"text": "微信"})]),
]
COMMON = [
    ("type", {"text": 'a "b"\n'}, [("type", {"text": 'a "b"\n'})]),
    ("terminate", {}, [("terminate", {"status": "success"})]),
    ("terminate", {"status": "failure"}, [("terminate", {"status": "failure"})]),
    ("wait", {}, [("wait", {"time": 3})]),
    ("wait", {"duration": 2.0}, [("wait", {"time": 2})]),
    ("wait", {"duration": 0.5}, [("wait", {"time": 0.5})]),
    ("response", {"text": "42"}, [("answer", {"text": "42"})]),
]
TOOLS = {"desktop": ("computer", "computer_use"), "mobile": ("mobile", "mobile_use")}


@pytest.mark.parametrize(
    ("platform", "action", "arguments", "expected"),
    [("desktop", *row) for row in DESKTOP + COMMON] + [("mobile", *row) for row in MOBILE + COMMON],
)
def test_action_converts_identically_in_a_batch_and_alone(platform, action, arguments, expected):
    batch, tool = TOOLS[platform]
    # Compared as text, so that the order of keys and 2 against 2.0 count.
    text = format_response("", [{"name": tool, "arguments": {"action": name, **rest}} for name, rest in expected])
    flat_action = {**arguments, "action": action}
    for name, call_arguments in ((batch, {"actions": [flat_action]}), (batch, flat_action), (action, arguments)):
        assert format_response("", convert_tool_call(name, call_arguments, platform)) == text


def test_other_tool_call_is_unchanged():
    calls = convert_tool_call("ask_user", {"question": "哪个?", "hint": None}, "mobile")
    block = '<tool_call>\n{"name": "ask_user", "arguments": {"question": "哪个?"}}\n</tool_call>'
    assert format_response("Ask.", calls) == f"Action: Ask.\n{block}"


@pytest.mark.parametrize(
    ("batch", "action"),
    [
        *(
            ("computer", {"action": name})
            for name in ("screenshot", "key_down", "key_up", "hold_key", "mouse_down", "mouse_up", "cursor_position")
        ),
        ("computer", {"action": "scroll", "direction": "down", "amount": 0.2}),
        ("computer", {"action": "click", "clicks": 4}),
        ("mobile", {"action": "drag", "start_coordinate": A, "coordinate": B}),
        ("mobile", {"action": "pinch"}),
        ("mobile", {"action": "tap", "coordinate": A, "clicks": 2}),
    ],
)
def test_unsupported_action_stays_a_call_of_the_batch_tool(batch, action):
    assert convert_tool_call(batch, {"actions": [action]}, "") == [{"name": batch, "arguments": action}]


@pytest.mark.parametrize(
    "action", [{"action": "scroll", "direction": "down", "amount": "far"}, {"action": "type"}, {"text": "a"}, "click"]
)
def test_malformed_action_raises(action):
    with pytest.raises(RolloutParseError):
        convert_tool_call("computer", {"actions": [action]}, "")
