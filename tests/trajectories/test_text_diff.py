import pytest

from pairsift.core.trajectories.outputs import TypedValue
from pairsift.core.trajectories.text_diff import diff_typed_values, diff_words


def list_differences(segments):
    return [segment.text.strip() for segment in segments if segment.is_different]


@pytest.mark.parametrize(
    ("text", "other_text", "expected"),
    [
        ("It costs 1,200.50 EUR", "It costs 1,200.05 EUR", ["1,200.50"]),
        ("Ask Müller\n now", "Ask Möller now", ["Müller"]),
        ("EXP-07a0c-3", "EXP-17a0c-3", ["07a0c"]),
        ("八点见", "九点见", ["八"]),
        (" same  words ", " same words", []),
        ("all new", "", ["all new"]),
    ],
)
def test_diff_marks_whole_words_and_preserves_the_text(text, other_text, expected):
    segments = diff_words(text, other_text)
    assert list_differences(segments) == expected
    assert "".join(segment.text for segment in segments) == text


def test_typed_values_are_compared_with_their_most_similar_counterpart():
    values = [TypedValue(step, text) for step, text in enumerate(["Oslo", "room 12", "room 12", "Ann"])]
    diffs = diff_typed_values(values, [TypedValue(0, "room 21"), TypedValue(1, "Oslo")])
    assert [(diff.step, list_differences(diff.segments)) for diff in diffs] == [(1, ["12"]), (3, ["Ann"])]
