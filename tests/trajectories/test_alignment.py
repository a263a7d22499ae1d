import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pairsift.core.trajectories.alignment import align_steps, find_divergence_step
from pairsift.core.trajectories.responses import parse_response


def build_step(action, tool="mobile_use", action_text="Next.", **arguments):
    call = json.dumps({"name": tool, "arguments": {"action": action, **arguments}})
    return parse_response(f"Action: {action_text}\n<tool_call>\n{call}\n</tool_call>")


def build_tap(x, y, **arguments):
    return build_step("click", coordinate=[x, y], **arguments)


def build_responses(letters):
    """Each letter is a tap at a distinct y coordinate, and `~` is a swipe."""
    return [
        build_step("swipe", direction="up") if letter == "~" else build_tap(500, 30 * (ord(letter) - 96))
        for letter in letters
    ]


def format_alignment(chosen, rejected):
    """Return a string per side, with `-` for a gap and matches in uppercase."""
    columns = align_steps(build_responses(chosen), build_responses(rejected))

    def format_side(letters, steps):
        characters = ("-" if index is None else letters[index] for index in steps)
        return "".join(
            character.upper() if column.same else character
            for character, column in zip(characters, columns, strict=True)
        )

    return format_side(chosen, [column.chosen for column in columns]), format_side(
        rejected, [column.rejected for column in columns]
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            build_tap(500, 300, action_text="Open the chat."),
            build_tap(540, 310, action_text="打开聊天", explain="extra"),
        ),
        (build_tap(500, 300), build_tap(500, 300, tool="click")),
        (build_step("swipe", direction="up"), build_step("swipe", coordinate=[500, 800], coordinate2=[500, 200])),
        (build_step("wait", time=1), build_step("wait", time=3)),
        (build_step("system_button", button="Back"), build_step("system_button", button="back")),
        (build_step("type", text="hi"), build_step("type", text="hi", coordinate=[4, 5])),
        (
            build_step("", tool="ask_user", text="Who?"),
            build_step("", tool="ask_user", text="Who?", action_text="Ask."),
        ),
        (parse_response("Done."), parse_response("done")),
    ],
)
def test_equivalent_steps_match(first, second):
    assert find_divergence_step([first], [second]) is None


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (build_tap(500, 300), build_tap(500, 345)),
        (build_tap(820, 85), build_tap(935, 85)),
        (build_tap(20, 30, tool="computer_use"), build_tap(45, 30, tool="computer_use")),
        (build_tap(500, 300), build_step("long_press", coordinate=[500, 300])),
        (build_step("swipe", direction="up"), build_step("swipe", direction="down")),
        (
            build_step("swipe", direction="up", coordinate=[170, 850]),
            build_step("swipe", direction="up", coordinate=[830, 850]),
        ),
        (build_step("drag", coordinate=[100, 100]), build_step("drag", coordinate=[100, 400])),
        (build_step("type", text="Kevin"), build_step("type", text="kevin")),
        (build_step("answer", text="9"), build_step("answer", text="8")),
        (build_step("terminate", status="success"), build_step("terminate", status="failure")),
        (build_step("", tool="shell", command="ls"), build_step("", tool="shell", command="rm")),
        (parse_response("It is 5."), parse_response("It is 7.")),
        (parse_response("Done."), build_tap(1, 1)),
    ],
)
def test_different_steps_diverge(first, second):
    assert find_divergence_step([first], [second]) == 0


def test_taps_far_apart_on_a_row_match_only_in_a_text_field():
    typing, confirm = build_step("type", text="shoes"), build_tap(800, 900)
    assert find_divergence_step([build_tap(200, 145), typing], [build_tap(497, 147), typing]) is None
    assert find_divergence_step([build_tap(200, 145), confirm], [build_tap(497, 147), confirm]) == 0


def test_typing_into_different_spreadsheet_cells_diverges():
    typing = build_step("type", tool="computer_use", text="=A1")
    assert (
        find_divergence_step(
            [build_tap(200, 300, tool="computer_use"), typing], [build_tap(245, 300, tool="computer_use"), typing]
        )
        == 0
    )


def test_tolerance_scales_with_a_screen_in_pixels():
    chosen, rejected = [build_tap(540, 1200)], [build_tap(540, 1245)]
    assert find_divergence_step(chosen, rejected) == 0
    assert find_divergence_step(chosen, rejected, extent=(1080, 2400)) is None
    assert align_steps(chosen, rejected, extent=(1080, 2400))[0].same


@pytest.mark.parametrize(
    ("chosen", "rejected", "expected"),
    [("abc", "abd", 2), ("ab", "abc", 2), ("abc", "a", 1), ("", "a", 0), ("abc", "abc", None), ("", "", None)],
)
def test_divergence_step_is_the_first_difference(chosen, rejected, expected):
    assert find_divergence_step(build_responses(chosen), build_responses(rejected)) == expected


def test_extra_steps_align_with_gaps():
    assert format_alignment("abcd", "axybd") == ("A--BcD", "AxyB-D")


def test_mismatched_steps_between_matches_share_columns():
    assert format_alignment("abcd", "axyzd") == ("Abc-D", "AxyzD")


def test_common_prefix_aligns_without_gaps():
    assert format_alignment("abcd", "ababcd") == ("AB--CD", "ABabCD")


def test_single_distant_match_is_ignored():
    assert format_alignment("abc", "apqrstuvwxyb") == ("Abc---------", "Apqrstuvwxyb")


def test_alignment_resumes_after_a_long_gap():
    assert format_alignment("abc", "a" + "x" * 30 + "bc") == ("A" + "-" * 30 + "BC", "A" + "x" * 30 + "BC")


def test_scrolling_on_both_sides_does_not_outweigh_real_matches():
    assert format_alignment("a" + "~" * 9 + "bc", "xbc" + "~" * 9)[0].count("BC") == 1


def test_partial_match_determines_the_gap_position():
    chosen = [build_tap(1, 100), build_step("type", text="bid_1.txt"), *build_responses("yz")]
    rejected = [build_step("type", text="bid_1"), *build_responses("yz")]
    assert [(column.chosen, column.rejected, column.same) for column in align_steps(chosen, rejected)[:2]] == [
        (0, None, False),
        (1, 0, False),
    ]


def test_trajectories_of_500_steps_align_within_3_seconds():
    chosen, rejected = build_responses("z" + "ab" * 250), build_responses("aab" * 167)
    start_time = time.process_time()
    align_steps(chosen, rejected)
    assert time.process_time() - start_time < 3


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text("abcd~", max_size=14), st.text("abcd~", max_size=14))
def test_alignment_contains_every_step_once_and_matches_the_divergence_step(chosen, rejected):
    columns = align_steps(build_responses(chosen), build_responses(rejected))
    assert [column.chosen for column in columns if column.chosen is not None] == list(range(len(chosen)))
    assert [column.rejected for column in columns if column.rejected is not None] == list(range(len(rejected)))
    for column in columns:
        assert column.same == (
            None not in (column.chosen, column.rejected) and chosen[column.chosen] == rejected[column.rejected]
        )
    first_mismatch = next((index for index, column in enumerate(columns) if not column.same), None)
    assert first_mismatch == find_divergence_step(build_responses(chosen), build_responses(rejected))
