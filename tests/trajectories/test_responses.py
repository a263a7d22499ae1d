import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pairsift.core.trajectories.action_labels import format_action_label
from pairsift.core.trajectories.actions import ActionKind
from pairsift.core.trajectories.responses import Ending, ParsedResponse, classify_ending, parse_response

quick_settings = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def format_block(body):
    return f"<tool_call>\n{body}\n</tool_call>"


def format_call(action, **arguments):
    return format_block(json.dumps({"name": "mobile_use", "arguments": {"action": action, **arguments}}))


def format_xml_call(tool, **parameters):
    lines = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in parameters.items())
    return format_block(f"<function={tool}>\n{lines}</function>")


def parse_single_action(text):
    (action,) = parse_response(text).actions
    return action


TAP = format_call("click", coordinate=[212, 340])


def test_action_text_and_call_are_parsed():
    response = parse_response(f"Action: Tap Li Na's chat.\n{TAP}")
    (action,) = response.actions
    assert (response.text, response.thought) == ("Tap Li Na's chat.", "")
    assert (action.kind, action.name, action.tool, action.point) == (ActionKind.tap, "click", "mobile_use", (212, 340))
    assert format_block(action.raw_text) == TAP
    assert not action.is_broken


@pytest.mark.parametrize("text", ["", "Done.", "The Action: menu is open.\nNothing else changed."])
def test_reply_without_a_block_is_prose(text):
    assert parse_response(text) == ParsedResponse(text, "", ())


@pytest.mark.parametrize(
    "head",
    [
        "Thought: It is\nthere.\nAction: Tap it.",
        "Action: Tap it.\nThought: It is\nthere.",
        "<think>\nIt is\nthere.\n</think>\n\nAction: Tap it.",
        "It is\nthere.\n</think>\n\nTap it.",
    ],
)
def test_thought_is_separated_from_the_action_text(head):
    response = parse_response(f"{head}\n{TAP}")
    assert (response.thought, response.text, len(response.actions)) == ("It is\nthere.", "Tap it.", 1)


@pytest.mark.parametrize("opening", ["<think>", ""])
def test_call_inside_a_thought_is_ignored(opening):
    assert parse_response(f"{opening}Perhaps {TAP}\n</think>\n\nNo need.").actions == ()


def test_call_after_an_unclosed_think_tag_is_parsed():
    response = parse_response(f"<think>Hmm.\n{TAP}")
    assert (response.thought, len(response.actions)) == ("Hmm.", 1)


def test_trailing_text_is_the_fallback_action_text():
    assert parse_response(f"{TAP}\nTapped.").text == "Tapped."


def test_multiple_calls_are_parsed_in_order():
    actions = parse_response("\n".join([TAP, format_call("type", text="hi"), format_call("wait")])).actions
    assert [action.kind for action in actions] == [ActionKind.tap, ActionKind.type, ActionKind.wait]


@pytest.mark.parametrize(
    "body",
    [
        '{"name": "click", "arguments": {"coordinate": [1, 2]}}',
        '{"name": "click", "arguments": {"action": "click", "coordinate": [1, 2]}}',
        '{"name": "click", "coordinate": [1, 2], "explain": "no arguments"}',
        '{"name": "mobile_use", "action": "click", "coordinate": [1, 2]}',
        '{"name": "mobile_use", "arguments": {"action": "click", "coordinate": [1, 2], "explain": "extra"}}',
        r'{"name": "mobile_use", "arguments": "{\"action\": \"click\", \"coordinate\": [1, 2]}"}',
        '{"name": "mobile_use", "arguments": {"action": "click", "coordinate": "(1, 2)"}}',
    ],
)
def test_alternative_call_syntaxes_are_valid(body):
    action = parse_single_action(format_block(body))
    assert (action.kind, action.point, action.is_broken) == (ActionKind.tap, (1, 2), False)


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "mobile_use", "arguments": {"action": "click", "coordinate": [1, 2]}}',
        '<tool_call>\n{"name": "mobile_use", "arguments": {"action": "click", "coordinate": [1, 2',
        format_block('{"name": "mobile_use", "arguments": {"action": "click", "coordinate": [1, 2]}'),
        format_block('{"name": "mobile_use", "arguments": {"action": "click", "coordinate": [1, 2],}}}'),
        format_block("{'name': 'mobile_use', 'arguments': {'action': 'click', 'coordinate': (1, 2)}}"),
        format_block('{name: "mobile_use", arguments: {action: click, coordinate: [1, 2]}}'),
        format_block('{"action": "click", "coordinate": [1, 2]}'),
        format_block(r'{"name": "mobile_use", "arguments": "{\"action\": \"click\", \"coordinate\": [1, 2]"}'),
        "<tool_call>\n<function=mobile_use>\n<parameter=action>\nclick\n</parameter>\n<parameter=coordinate>\n[1, 2]",
    ],
)
def test_malformed_call_is_broken_and_partially_parsed(text):
    action = parse_single_action(text)
    assert (action.kind, action.point, action.is_broken) == (ActionKind.tap, (1, 2), True)


def test_unescaped_newline_is_broken_but_preserved():
    action = parse_single_action(format_block('{"name": "type", "arguments": {"text": "one\n\\"two\\""}}'))
    assert (action.text, action.is_broken) == ('one\n"two"', True)


def test_block_after_an_unclosed_block_is_parsed():
    actions = parse_response(TAP.removesuffix("</tool_call>") + format_call("wait")).actions
    assert [(action.kind, action.is_broken) for action in actions] == [(ActionKind.tap, True), (ActionKind.wait, False)]


@pytest.mark.parametrize("body", ["", "tap it", "[1, 2]", "null", '{"name": 7}', '{"name": "mobile_use"}', "[" * 9999])
def test_unparsable_block_preserves_its_raw_text(body):
    action = parse_single_action(format_block(body))
    assert (action.kind, action.raw_text, action.is_broken) == (ActionKind.other, body, True)


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999", "9" * 400, "9" * 5000, "true", "null", '"x"'], ids=len)
def test_non_finite_coordinate_is_broken(number):
    action = parse_single_action(format_block(f'{{"name": "click", "arguments": {{"coordinate": [{number}, 5]}}}}'))
    assert (action.kind, action.point, action.is_broken) == (ActionKind.tap, None, True)


@pytest.mark.parametrize("digits", [4299, 4300, 4301, 4302])
def test_integer_at_the_string_conversion_limit_does_not_raise(digits):
    assert parse_single_action(format_block(f'{{"name": "type", "text": {"9" * digits}}}')).text == "9" * digits


def test_text_with_an_escaped_lone_surrogate_is_encodable():
    assert parse_single_action(format_block(r'{"name": "type", "text": "\ud800"}')).text.encode()


@pytest.mark.parametrize("typed", ["<tool_call>", "a </tool_call> b", "<tool_call>x</tool_call>", "</think>"])
def test_tags_inside_typed_text_stay_text(typed):
    actions = parse_response(f"{format_call('type', text=typed)}\n{TAP}").actions
    assert [(action.text, action.is_broken) for action in actions] == [(typed, False), ("", False)]


def test_xml_call_is_parsed_like_json():
    action = parse_single_action(format_xml_call("computer_use", action="left_click", coordinate="[12, 34]"))
    assert (action.kind, action.tool, action.point, action.is_broken) == (
        ActionKind.tap,
        "computer_use",
        (12, 34),
        False,
    )
    assert parse_single_action(format_xml_call("computer_use", action="key", keys='["ctrl", "z"]')).text == "ctrl+z"


@pytest.mark.parametrize("typed", ["1.50", "null", '"quoted"', "ls\n", "a < b"])
def test_xml_text_is_verbatim(typed):
    assert parse_single_action(format_xml_call("computer_use", action="type", text=typed)).text == typed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (format_call("terminate", status="success"), Ending.success),
        (format_call("terminate"), Ending.success),
        (format_call("terminate", status="Failure"), Ending.failure),
        (format_call("answer", text="7"), Ending.answer),
        (format_call("answer", text="7") + format_call("terminate"), Ending.answer),
        (format_call("terminate") + TAP, Ending.success),
        ("It is set.", Ending.prose),
        (TAP, Ending.action),
        (format_block('{"name": "ask_user", "arguments": {"text": "Who?"}}'), Ending.action),
    ],
)
def test_ending_is_classified_from_the_last_step(text, expected):
    assert classify_ending(parse_response(text)) is expected


@pytest.mark.parametrize(
    "fragment",
    ["<tool_call>", "<tool_call>{", "</tool_call>", "<parameter=", "a", " ", 'a:"', "a:[", "\\", "\nThought:"],
)
@pytest.mark.parametrize("prefix", ["", "<tool_call>", "<tool_call><function=f>", "type(content='"])
def test_degenerate_response_is_parsed_in_linear_time(prefix, fragment):
    start_time = time.process_time()
    parse_response(prefix + fragment * (100_000 // len(fragment)))
    assert time.process_time() - start_time < 2


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)
argument_names = ["coordinate", "coordinate2", "start_coordinate", "text", "keys", "status", "pixels", "time"]


@quick_settings
@given(
    st.sampled_from(ActionKind) | json_values, st.dictionaries(st.sampled_from(argument_names), json_values, max_size=3)
)
def test_arbitrary_arguments_yield_a_label(name, arguments):
    assert format_action_label(parse_single_action(format_call(name, **arguments)))


@quick_settings
@given(st.text(max_size=20), st.integers(0, 150), st.integers(0, 150), st.text(max_size=3))
def test_damaged_response_never_raises(typed, start, length, inserted):
    for text in (format_call("type", text=typed), format_xml_call("mobile_use", action="type", text=typed)):
        response = parse_response(text[:start] + inserted + text[start + length :])
        assert all(map(format_action_label, response.actions))


@quick_settings
@given(st.text())
def test_typed_text_round_trips(typed):
    assert parse_single_action(format_call("type", text=typed)).text == typed
