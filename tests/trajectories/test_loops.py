import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pairsift.core.trajectories.loops import Loop, find_loops, get_repeated_steps
from pairsift.core.trajectories.responses import parse_response


def build_tap(x, y):
    call = json.dumps({"name": "mobile_use", "arguments": {"action": "click", "coordinate": [x, y]}})
    return parse_response(f"<tool_call>\n{call}\n</tool_call>")


def build_responses(letters):
    return [build_tap(500, 30 * (ord(letter) - 96)) for letter in letters]


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("abbbbbc", [Loop(1, 1, 5)]),
        ("aaaaaa", [Loop(0, 1, 6)]),
        ("xabababa", [Loop(1, 2, 3)]),
        ("abcde" * 3, [Loop(0, 5, 3)]),
        ("aaab" * 3, [Loop(0, 4, 3)]),
        ("aaabbb", [Loop(0, 1, 3), Loop(3, 1, 3)]),
    ],
)
def test_three_iterations_form_a_loop(letters, expected):
    assert find_loops(build_responses(letters)) == expected


@pytest.mark.parametrize("letters", ["", "aab", "abcabc", "abcdef" * 3])
def test_two_iterations_or_a_long_period_are_not_a_loop(letters):
    assert find_loops(build_responses(letters)) == []


def test_loop_tolerates_jitter_but_not_drift():
    assert find_loops([build_tap(500, 300), build_tap(503, 298), build_tap(498, 304)]) == [Loop(0, 1, 3)]
    assert find_loops([build_tap(500, y) for y in range(300, 400, 10)]) == []


def test_repeated_steps_exclude_the_first_iteration():
    assert get_repeated_steps([Loop(1, 1, 3), Loop(5, 2, 3)]) == {2, 3, 7, 8, 9, 10}


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text("ab", max_size=30))
def test_loops_are_periodic_and_disjoint(letters):
    stop = 0
    for loop in find_loops(build_responses(letters)):
        assert loop.start >= stop
        stop = loop.stop
        assert letters[loop.start : stop] == letters[loop.start : loop.start + loop.period] * loop.iteration_count
