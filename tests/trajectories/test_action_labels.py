import pytest

from pairsift.core.trajectories.action_labels import format_action_label
from pairsift.core.trajectories.actions import parse_action


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("mobile_use", {"action": "click", "coordinate": [212, 340.0]}, "Tap (212, 340)"),
        ("computer_use", {"action": "left_click", "coordinate": [212, 340]}, "Click (212, 340)"),
        ("computer_use", {"action": "right_click"}, "Right-click"),
        ("mobile_use", {"action": "double_tap", "coordinate": [1, 2]}, "Double-tap (1, 2)"),
        ("mobile_use", {"action": "swipe", "coordinate": [5, 800], "coordinate2": [5, 200]}, "Swipe up"),
        ("computer_use", {"action": "mouse_move", "coordinate": [1, 2]}, "Move to (1, 2)"),
        ("computer_use", {"action": "left_click_drag", "coordinate": [3, 4]}, "Drag to (3, 4)"),
        ("drag", {"start_coordinate": [1, 2], "coordinate": [3, 4]}, "Drag from (1, 2) to (3, 4)"),
        ("computer_use", {"action": "scroll", "pixels": -500}, "Scroll down 500 px"),
        ("mobile_use", {"action": "type", "text": "see you at 8"}, "Type “see you at 8”"),
        ("computer_use", {"action": "type", "text": "ls\n"}, "Type “ls↵”"),
        ("computer_use", {"action": "key", "keys": ["ctrl", "z"]}, "Press Ctrl+Z"),
        ("mobile_use", {"action": "system_button", "button": "back"}, "Press Back"),
        ("mobile_use", {"action": "open", "text": "微信"}, "Open 微信"),
        ("mobile_use", {"action": "wait", "time": 2.0}, "Wait 2 s"),
        ("mobile_use", {"action": "wait"}, "Wait"),
        ("mobile_use", {"action": "answer", "text": "7"}, "Answer “7”"),
        ("mobile_use", {"action": "terminate", "status": "success"}, "Finish: success"),
        ("ask_user", {"text": "Who?"}, "Ask user “Who?”"),
        ("mobile_use", {}, "Unreadable call"),
    ],
)
def test_action_label_is_formatted_for_each_kind(tool, arguments, expected):
    assert format_action_label(parse_action(tool, arguments, "")) == expected


def test_long_text_is_truncated_with_an_ellipsis():
    label = format_action_label(parse_action("type", {"text": "word " * 500}, ""))
    assert len(label) < 80
    assert label.endswith("…”")
