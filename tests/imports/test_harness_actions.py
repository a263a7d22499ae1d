"""Converting each harness's actions and replies."""

import pytest

from pairsift.core.harnesses.atif import convert_atif_call
from pairsift.core.harnesses.mobilegym import convert_mobilegym_action
from pairsift.core.harnesses.mobileworld import convert_mobileworld_action
from pairsift.core.harnesses.osworld import convert_osworld_action, split_attempts
from pairsift.core.harnesses.replies import extract_agent_text

MOVE = {"action": "mouse_move", "coordinate": [1, 2]}
CLICK = {"action": "left_click", "coordinate": [1, 2]}


def make_key_action(*keys):
    return {"action": "key", "keys": list(keys)}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import pyautogui, time\npyautogui.moveTo(1, 2, duration=1)\ntime.sleep(0.5)\npyautogui.click()", [CLICK]),
        ("pyautogui.click((1, 2)); time.sleep(5)", [CLICK, {"action": "wait", "time": 5}]),
        ("time.sleep(1)", [{"action": "wait", "time": 1}]),
        ("pyautogui.click(x=1, y=2, clicks=2)", [CLICK | {"action": "double_click"}]),
        ("pyautogui.click(1, 2, button='right')", [CLICK | {"action": "right_click"}]),
        ("pyautogui.moveTo(1, 2); pyautogui.dragTo(1, 2)", [MOVE, MOVE | {"action": "left_click_drag"}]),
        ("pyautogui.scroll(-3, x=1, y=2)", [MOVE, {"action": "scroll", "pixels": -300}]),
        ("pyautogui.write('a; b\\n', interval=0.1)", [{"action": "type", "text": "a; b\n"}]),
        ("pyautogui.press('tab', presses=2)", [make_key_action("tab")] * 2),
        ("pyautogui.hotkey('ctrl', 's')", [make_key_action("ctrl", "s")]),
        ("pyautogui.keyDown('alt'); pyautogui.press('f4'); pyautogui.keyUp('alt')", [make_key_action("alt", "f4")]),
        ("FAIL", [{"action": "terminate", "status": "failure"}]),
        ({"action_space": "pyautogui", "action": "pyautogui.click(1, 2)"}, [CLICK]),
    ],
)
def test_pyautogui_source_is_converted(source, expected):
    assert convert_osworld_action(source) == expected


@pytest.mark.parametrize(
    "source",
    [
        "pyautogui.click(1, 2); open({path!r}, 'w')",
        "pyautogui.write(open({path!r}, 'w').name)",
        "for _ in range(2): pyautogui.press('tab')",
        "pyautogui.keyDown('shift'); pyautogui.click(1, 2); pyautogui.keyUp('shift')",
        "pyautogui.click(1, 2, clicks=4)",
        "pyautogui.click('button.png')",
        "pyautogui.click(1, 2, button=1)",
        "pyautogui.click(",
    ],
)
def test_source_without_an_equivalent_is_kept_and_not_run(source, tmp_path):
    source = source.format(path=str(tmp_path / "created"))
    assert convert_osworld_action(source) == [{"name": "python", "arguments": {"code": source}}]
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize(("time", "turn_sizes"), [("120003", [[2]]), ("120200", [[1], [1]])])
def test_startup_time_separates_a_rerun_from_a_second_action(time, turn_sizes):
    records = [{"step_num": 1, "action": "WAIT", "action_timestamp": f"20250101@{value}"} for value in ("120000", time)]
    assert [list(map(len, attempt.turns)) for attempt in split_attempts(records)] == turn_sizes


@pytest.mark.parametrize(
    ("action", "reply", "expected"),
    [
        ({"action_type": "scroll", "direction": "down"}, "", {"action": "swipe", "direction": "up"}),
        ({"action_type": "scroll", "direction": "left"}, "", {"action": "swipe", "direction": "left"}),
        ({"action_type": "answer", "text": "task failed"}, "", {"action": "answer", "text": "task failed"}),
        (
            {"action_type": "answer", "text": "task failed"},
            '{"action_type": "status"}',
            {"action": "terminate", "status": "failure"},
        ),
        ({"action_type": "input_text", "text": "a", "clear": True}, "", {"action": "type", "text": "a", "clear": True}),
        ({"action_type": "mcp", "action_name": "f", "action_json": {"a": 1}}, "", {"name": "f", "arguments": {"a": 1}}),
        ({"action_type": "ask_user", "text": "Who?"}, "", {"name": "ask_user", "arguments": {"text": "Who?"}}),
    ],
)
def test_mobileworld_action_is_converted(action, reply, expected):
    assert convert_mobileworld_action(action, reply) == expected


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        (
            "TYPE",
            {"value": "a", "point": [0.1, 0.2], "clear": True},
            [{"action": "click", "coordinate": [100, 200]}, {"action": "type", "text": "a", "clear": True}],
        ),
        ("ABORT", {"value": "No such contact"}, [{"action": "terminate", "status": "failure"}]),
        ("CLICK", {"point": "here"}, [{"name": "CLICK", "arguments": {"point": "here"}}]),
        ("NOOP", {}, [{"name": "NOOP", "arguments": {}}]),
    ],
)
def test_mobilegym_action_is_converted(name, data, expected):
    assert convert_mobilegym_action(name, data, 1000) == expected


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("computer_action", {"type": "click", "x": 1, "y": 2, "button": "left", "text": None}, [CLICK]),
        ("computer", {"action": "key", "text": "ctrl+s"}, [make_key_action("ctrl", "s")]),
        (
            "computer",
            {"action": {"type": "scroll", "x": 1, "y": 2, "scroll_x": 0, "scroll_y": 300}},
            [MOVE, {"action": "scroll", "pixels": -300}],
        ),
        ("bash", {"action": "run"}, [{"name": "bash", "arguments": {"action": "run"}}]),
    ],
)
def test_atif_call_is_converted(tool, arguments, expected):
    assert convert_atif_call(tool, arguments) == expected


@pytest.mark.parametrize(
    "reply",
    [
        'Thought: I wait.\nAction: {"action_type":"wait"}Thought: I tap.\nAction: {"coordinate": [1, 2]}',
        "<think>I wait.</think>\nAction: I tap.\n<tool_call>\n{}\n</tool_call>",
        "I wait.\n```python\npyautogui.click(1, 2)\n```\nI tap.\nAction: click(start_box='(1,2)')",
    ],
)
def test_agent_text_has_no_action_syntax(reply):
    assert extract_agent_text(reply) == "I wait.\nI tap."
