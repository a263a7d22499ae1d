"""Call syntaxes and coordinate units that upstream executes."""

import pytest

from pairsift.core.trajectories.action_labels import format_action_label
from pairsift.core.trajectories.actions import ActionKind
from pairsift.core.trajectories.coordinates import CoordinateSystem, compute_smart_resize, infer_coordinates
from pairsift.core.trajectories.quality_gates import find_bad_call_step
from pairsift.core.trajectories.responses import Ending, classify_ending, parse_response
from support.data import make_tap, make_tool_call

XML_CALL = (
    "Action: Tap it.\n<tool_call>\n<function=mobile_use>\n<parameter=action>\nclick\n</parameter>\n"
    "<parameter=coordinate>\n[1, 2]\n</parameter>\n</function>\n</tool_call>"
)


@pytest.mark.parametrize("opener", ["", "<tool_call><tool_call>\n", "<tool_call>\n" * 5])
@pytest.mark.parametrize(
    "text", [make_tap(1, 2), make_tap(1, 2, "Tap {x}."), XML_CALL, make_tap(1, 2) + make_tap(3, 4).partition(".")[2]]
)
def test_duplicate_or_missing_opening_tag_is_tolerated(text, opener):
    response = parse_response(text.replace("<tool_call>\n", opener))
    assert response == parse_response(text)
    assert (response.actions[0].point, response.actions[0].is_broken) == ((1, 2), False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("click(start_box='(10,20)')", ["Tap (10, 20)"]),
        ("click(start_box='<|box_start|>(10,20)<|box_end|>')", ["Tap (10, 20)"]),
        ("click(point='<point>10 20</point>')", ["Tap (10, 20)"]),
        ("left_double(start_box='[10, 20, 30, 40]')", ["Double-click (20, 30)"]),
        ("right_single(start_box=(10,20))", ["Right-click (10, 20)"]),
        ("drag(start_box='(1,2)', end_box='(3,4)')", ["Drag from (1, 2) to (3, 4)"]),
        ("scroll(start_box='(1,2)', direction='down')", ["Scroll down"]),
        ("scroll(start_box='(5,800)', end_box='(5,200)')", ["Swipe up"]),
        ("type(content='it's (a), \\'b\\'\\n')", ["Type “it's (a), 'b'↵”"]),
        ("hotkey(key='ctrl a')\n\ntype(content='')", ["Press Ctrl+A", "Type “”"]),
        ("press_back()", ["Press Back"]),
        ("open_app(app_name='Clock')", ["Open Clock"]),
    ],
)
def test_ui_tars_calls_are_parsed(text, expected):
    response = parse_response(f"Thought: Next.\nAction: {text}")
    assert (response.thought, list(map(format_action_label, response.actions))) == ("Next.", expected)
    assert not any(action.is_broken for action in response.actions)


@pytest.mark.parametrize("text", ["click(start_box='(10,", "click(start_box='(10,20,30)')"])
def test_invalid_ui_tars_call_is_broken(text):
    (action,) = parse_response(f"Action: {text}").actions
    assert (action.kind, action.point, action.is_broken, action.raw_text) == (ActionKind.tap, None, True, text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (make_tool_call("call_user", text="7"), Ending.answer),
        ("Action: call_user()", Ending.answer),
        ("Action: finished()", Ending.success),
        ("Action: finished(content='')", Ending.success),
        ("Thought: Done.\nAction: finished(content='It is 7.')", Ending.answer),
        ("Action: click(start_box='(1,2)')", Ending.action),
        ("wait() blocks the thread.", Ending.prose),
        ("The closer is </tool_call>.", Ending.prose),
    ],
)
def test_ending_is_recognized(text, expected):
    assert classify_ending(parse_response(text)) is expected


# The expected sizes are those of transformers' `smart_resize` with max_pixels=12_845_056.
@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((1920, 1080), (1932, 1092)),
        ((1080, 2400), (1092, 2408)),
        ((1932, 1092), (1932, 1092)),
        ((7680, 4320), (4760, 2688)),
        ((30, 20), (84, 56)),
        ((70, 42), (56, 56)),
    ],
)
def test_smart_resize_equals_the_processors(size, expected):
    assert compute_smart_resize(size) == expected


@pytest.mark.parametrize(
    ("point", "size", "expected"), [((1930, 1090), (1920, 1080), None), ((5, 795), (1280, 796), 0)]
)
def test_pixel_bounds_are_the_resized_image(point, size, expected):
    assert find_bad_call_step([parse_response(make_tap(*point))], CoordinateSystem.pixels, size) == expected


def test_fara_uses_pixels():
    assert infer_coordinates("", ["microsoft/Fara-7B", "gpt-5.5"]) is CoordinateSystem.pixels
    assert infer_coordinates("Qwen/Qwen3-VL-4B-Instruct", ["microsoft/Fara-7B"]) is CoordinateSystem.grid
