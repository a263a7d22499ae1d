import json

import pytest

from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.core.trajectories.quality_gates import GateHit, check_quality_gates, find_bad_call_step
from pairsift.core.trajectories.responses import parse_response


def format_call(action, **arguments):
    body = json.dumps({"name": "computer_use", "arguments": {"action": action, **arguments}})
    return f"<tool_call>\n{body}\n</tool_call>"


def get_gate_hits(*steps, is_desktop=True, terminated=True, **options):
    return check_quality_gates(
        [parse_response(step) for step in steps], is_desktop=is_desktop, terminated=terminated, **options
    )


def get_gate_tags(*steps, **options):
    return [hit.tag for hit in get_gate_hits(*steps, **options)]


def get_bad_call_step(*steps, coordinates=CoordinateSystem.grid, size=None):
    return find_bad_call_step([parse_response(step) for step in steps], coordinates, size)


CLICK, OTHER_CLICK = format_call("left_click", coordinate=[1, 2]), format_call("left_click", coordinate=[1, 3])
SWIPE, UNDO = format_call("swipe", direction="up"), format_call("key", keys=["ctrl", "z"])
REPORT_FAILURE = format_call("terminate", status="failure")


@pytest.mark.parametrize("terminated", [False, None])
def test_unterminated_trajectory_is_incomplete(terminated):
    is_unknown = terminated is None
    assert get_gate_hits(CLICK, SWIPE, terminated=terminated) == [GateHit("incomplete", 1, is_weak=is_unknown)]
    assert get_gate_hits(terminated=terminated) == [GateHit("incomplete", 0, is_weak=is_unknown)]


def test_loop_is_weak_unless_the_action_text_repeats():
    paging = [f"Action: On to {day}.\n{CLICK}" for day in ("Friday", "Saturday", "Sunday")]
    assert get_gate_hits(*paging) == [GateHit("footgun:loop", 0, is_weak=True)]
    assert get_gate_hits(*paging, paging[-1], paging[-1]) == [GateHit("footgun:loop", 0, is_weak=False)]


def test_reported_failure_is_tagged_on_mobile_only():
    assert get_gate_hits(CLICK, REPORT_FAILURE, CLICK, is_desktop=False) == [GateHit("self_reported_failure", 1, False)]
    assert get_gate_hits(CLICK, REPORT_FAILURE, CLICK) == []


def test_three_identical_actions_loop_within_or_across_turns():
    assert get_gate_hits(SWIPE, f"Action: Again.\n{CLICK}", f"Action: Again.\n{CLICK}{CLICK}") == [
        GateHit("footgun:loop", 1)
    ]


def test_key_order_and_nulls_do_not_break_a_loop():
    first, second = (
        format_call("type", text="a", coordinate=[1, 2]),
        format_call("type", coordinate=[1, 2], text="a", time=None),
    )
    assert get_gate_tags(first, second, first) == ["footgun:loop"]


@pytest.mark.parametrize("steps", [[CLICK] * 2, [CLICK, CLICK, OTHER_CLICK], [CLICK, SWIPE] * 4])
def test_loop_requires_three_consecutive_identical_actions(steps):
    assert get_gate_hits(*steps) == []


def test_move_and_drag_count_as_a_single_action():
    start, other_start = format_call("mouse_move", coordinate=[1, 2]), format_call("mouse_move", coordinate=[5, 2])
    drag = format_call("left_click_drag", coordinate=[9, 9])
    assert get_gate_tags(*[start + drag] * 3) == ["footgun:loop"]
    assert get_gate_tags(start + drag, other_start + drag, start + drag) == []


@pytest.mark.parametrize("step", [SWIPE, format_call("scroll", pixels=-300), format_call("wait", time=2)])
def test_loop_of_swipes_scrolls_or_waits_is_weak(step):
    assert get_gate_hits(CLICK, *[step] * 5) == [GateHit("footgun:loop", 1, True)]


def test_strong_loop_is_reported_over_an_earlier_weak_one():
    assert get_gate_hits(*[SWIPE] * 3, *[CLICK] * 3) == [GateHit("footgun:loop", 3, False)]


def test_four_undos_in_any_order_or_case_are_a_storm_on_desktop():
    steps = [CLICK, UNDO, CLICK, UNDO, format_call("key", keys=["Z", "CTRL"]), UNDO]
    assert get_gate_hits(*steps) == [GateHit("footgun:undo_storm", 1)]
    assert get_gate_hits(*steps, is_desktop=False) == []
    assert get_gate_hits(*steps[:-1], format_call("key", keys=["ctrl", "shift", "z"])) == []


def test_no_submit_is_opt_in_and_for_desktop():
    assert get_gate_tags(CLICK, "Hmm.", require_submit=True) == ["footgun:no_submit"]
    assert get_gate_tags(CLICK) == get_gate_tags(CLICK, is_desktop=False, require_submit=True) == []


@pytest.mark.parametrize("step", [REPORT_FAILURE, format_call("answer", text="7"), "All done."])
def test_terminate_answer_or_completion_text_is_a_submission(step):
    assert get_gate_tags(step, CLICK, require_submit=True) == []


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("cd /tmp && sed -i 's/a/b/' notes.txt\n", ["complex_shell"]),
        ("python3 - <<'EOF'\nprint(1)\nEOF\n", ["complex_shell"]),
        ("python3 -c 'print(1)'", ["complex_shell"]),
        ('for f in *.png; do mv "$f" old; done', ["complex_shell"]),
        ("sudo apt-get -y install gimp", ["dependency_install"]),
        ("python3 -m pip install pandas", ["dependency_install"]),
        ("ls -l | sed -n 1p", []),
        ("how to pip install pandas", []),
        ("For Monday; do not reply", []),
    ],
)
def test_shell_gates_match_commands_but_not_prose(typed, expected):
    assert get_gate_tags(format_call("type", text=typed)) == expected
    assert get_gate_tags(format_call("type", text=typed), is_desktop=False) == []


def test_gate_tags_have_a_fixed_order():
    steps = [*[UNDO] * 4, format_call("type", text="pip install x; bash -c x")]
    assert get_gate_tags(*steps, terminated=False, require_submit=True) == [
        "complex_shell",
        "dependency_install",
        "incomplete",
        "footgun:loop",
        "footgun:undo_storm",
        "footgun:no_submit",
    ]


def test_first_bad_call_is_broken_or_off_the_grid():
    assert get_bad_call_step(CLICK, "Prose.", format_call("left_click", coordinate=[0, 1000])) is None
    assert get_bad_call_step(CLICK, "<tool_call>{</tool_call>") == 1
    assert get_bad_call_step(CLICK, format_call("swipe", coordinate=[5, 5], coordinate2=[5, 1001])) == 1


def test_pixel_coordinates_are_bounded_by_the_screenshot_size():
    low, negative = format_call("left_click", coordinate=[500, 2000]), format_call("left_click", coordinate=[-1, 5])
    assert get_bad_call_step(low, coordinates=CoordinateSystem.pixels, size=(1080, 2400)) is None
    assert get_bad_call_step(low, coordinates=CoordinateSystem.pixels, size=(1920, 1080)) == 0
    assert get_bad_call_step(low, negative, coordinates=CoordinateSystem.pixels) == 1
