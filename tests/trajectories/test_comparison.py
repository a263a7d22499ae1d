"""Alignment, loops and truncation agree on which steps are the same."""

import pytest

from pairsift.core.trajectories.action_overlays import build_overlays
from pairsift.core.trajectories.alignment import find_divergence_step
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.loops import compute_truncated_step_count, find_loops
from pairsift.core.trajectories.quality_gates import check_quality_gates
from pairsift.core.trajectories.responses import parse_response
from support.data import make_tool_call


def build_call(action, **arguments):
    return make_tool_call(action, tool="computer_use", **arguments)


def build_drag(source):
    return build_call("mouse_move", element=source) + build_call("left_click_drag", coordinate=[5, 5])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (build_call("click", element="a1"), build_call("click", element="a2")),
        (make_tool_call("click", index=1), make_tool_call("click", index=2)),
        (build_call("click", explain="Save"), build_call("click", explain="Cancel")),
        (build_call("click", coordinate=[1, 1]), build_call("click", coordinate=[1, 1], button="right")),
        (build_call("click", coordinate=[1, 1]), build_call("click", coordinate=[1, 1], text="shift")),
        (build_call("type", text="x", element="name"), build_call("type", text="x", element="city")),
        (build_call("type", value="x"), build_call("type", value="y")),
        (build_call("scroll", element="0, 500"), build_call("scroll", element="0, -500")),
        (build_call("scroll", pixels=-300), build_call("scroll", pixels=-500)),
        (build_call("scroll", direction="down", amount=1), build_call("scroll", direction="down", amount=9)),
        (build_call("scroll", direction="forward"), build_call("scroll", direction="backward")),
        (build_call("key", keys=["."]), build_call("key", keys=["。"])),
        (build_call("key", keys=["tab"]), build_call("key", keys=["tab"], repeat=4)),
        (build_call("wait", time=1), build_call("wait", time=30)),
        (
            make_tool_call("long_press", coordinate=[1, 1], time=1),
            make_tool_call("long_press", coordinate=[1, 1], time=10),
        ),
        (
            make_tool_call("swipe", coordinate=[500, 800], coordinate2=[500, 750]),
            make_tool_call("swipe", coordinate=[500, 800], coordinate2=[500, 100]),
        ),
        (build_drag("a"), build_drag("b")),
        (build_call("terminate", text="5"), build_call("terminate", text="6")),
        (make_tool_call("", tool="open", path="a.txt"), make_tool_call("", tool="open", path="b.txt")),
        (make_tool_call("", tool="ask_user", text="Who?"), make_tool_call("", tool="ask_user", text="When?")),
        (make_tool_call("", tool="file_report", reason="spam"), make_tool_call("", tool="file_report", reason="fraud")),
        (make_tool_call("click", coordinate="left"), make_tool_call("click", coordinate="right")),
        ("<tool_call>{name: click, target: {id: 1, id: 2", "<tool_call>{name: click, target: {id: 1, id: 3"),
        ("Action: click(start_box='(10,20)')", "Action: click(start_box='(500,20)')"),
    ],
)
def test_different_actions_diverge_and_are_not_truncated(first, second):
    first, second = parse_response(first), parse_response(second)
    assert find_divergence_step([first], [second]) == 0
    assert find_loops([first, second, first, first]) == []
    assert compute_truncated_step_count([first, first, first, second], 2) == 4
    assert compute_truncated_step_count([second] * 4, 2) == 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (build_call("click", element="a1"), build_call("left_click", element="a1", modifier=None)),
        (build_call("click", coordinate=[1, 1]), build_call("click", coordinate=[2, 2], button="left", clicks=1)),
        (
            make_tool_call("click", coordinate=[1, 1], explain="Open."),
            make_tool_call("click", coordinate=[1, 1], explain="Retry."),
        ),
        (build_call("scroll", pixels=-3), build_call("scroll", pixels=-300)),
        (build_call("key", keys=["Ctrl", "C"]), "Action: hotkey(key='ctrl c')"),
    ],
)
def test_equivalent_actions_match_and_loop(first, second):
    first, second = parse_response(first), parse_response(second)
    assert find_divergence_step([first], [second]) is None
    assert compute_truncated_step_count([first, second, first, second], 2) == 2


def test_loop_gate_still_requires_identical_arguments():
    responses = [parse_response(make_tool_call("click", coordinate=[1, 1], explain=str(index))) for index in range(3)]
    assert check_quality_gates(responses, is_desktop=False, terminated=True) == []


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (build_call("click", element="a701"), "Click element=a701"),
        (build_call("click", coordinate=[1, 2], clicks=2), "Click (1, 2) clicks=2"),
        (build_call("goto", url="example.com", new_tab=True), "Goto url=example.com, new_tab=true"),
        (build_call("go_back", element=""), "Go back"),
    ],
)
def test_unknown_arguments_are_captioned(response, expected):
    (overlay,) = build_overlays(parse_response(response).actions, CoordinateSystem.grid, (100, 100))
    assert (overlay.label, overlay.needs_caption) == (expected, True)


def test_truncated_arguments_require_the_raw_text():
    (overlay,) = build_overlays(
        parse_response(build_call("click", selector="div > " * 40)).actions, CoordinateSystem.grid, None
    )
    assert overlay.label.endswith("…")
    assert overlay.needs_raw_text
