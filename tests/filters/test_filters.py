import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pairsift.core.filters.compiler import compile_filter
from pairsift.core.filters.completion import complete_filter
from pairsift.core.filters.facets import COUNTABLE_KINDS, count_facets, count_field_values
from pairsift.core.filters.fields import FIELD_ALIASES, FIELDS
from pairsift.core.filters.parser import format_node, join_filters, parse_filter, quote_value, split_conjuncts
from pairsift.errors import UserError

ALL_ROWS = [0, 1, 2, 3, 4]
EXPECTED_ROWS = {
    "": ALL_ROWS,
    "app:wechat": [0, 1, 4],
    "app:we": [],
    "task:wechat.*": [0, 1, 4],
    'task:"w*"': [],
    "task_id:clock.Alarm": [2],
    "chosen_model:gpt-5.5": [0, 1, 3, 4],
    "model:qwen": ALL_ROWS,
    "rejected_tag:incomplete": [0, 1, 4],
    "rejected_tag:footgun:*": [0, 4],
    "rejected_tag:foot*incomplete": [],
    'rejected_tags:"footgun:loop,incomplete"': [0, 4],
    "rejected_tag:clean": [2, 3],
    "evaluation_task:osworld_chrome_0a1b2c3d": [3],
    'evaluation_task:""': [0, 1, 2, 4],
    "signal:chosen_no_submit": [2],
    "left_out:duplicate": [4],
    "margin:0.667": [1],
    "margin:0.25..0.7": [1, 3],
    "margin:..0.5": [3],
    "row:0,2,3..": [0, 2, 3, 4],
    "steps>4": [1],
    "chosen_uses:2 exported_chosen_uses:1": [0, 4],
    "app:clock OR app:wechat margin<1": [1, 2],
    "(app:clock OR app:wechat) margin<1": [1],
    "-(app:clock | is:duplicate)": [0, 1, 3],
    "李娜": [0, 4],
    "八点": [0, 4],
    "action:李娜": [],
    'action:"save the"': [2],
    "ALARM set": [2],
    '"alarm set"': [],
    '"6:45 or so"': [2],
    r'instruction:"\"family\""': [1],
    "chosen_logp<0": [],
    "-chosen_logp<0": ALL_ROWS,
}
EQUIVALENT_FILTERS = {
    "app:wechat,clock": ["APP:WeChat,Clock", "app: wechat, clock", "app：wechat，clock", "app = wechat,clock,"],
    "-is:duplicate": [
        *(f"{negation}is:duplicate" for negation in ("NOT ", "not ", "Not ", "- ", "! ", "— ", *"!！–—−‐－")),
        *("is!=duplicate", "is≠duplicate", "Not (is:duplicate)", "- (is:duplicate)"),
    ],
    "app:clock OR is:duplicate": ["app:clock or is:duplicate", "app:clock Or is:duplicate"],
    "app:wechat -is:duplicate": [
        "app:wechat And Not is:duplicate",
        "app:wechat, not is:duplicate",
        "app:wechat, –is:duplicate",
    ],
    '-"the cache"': ['not "the cache"', "- “the cache”"],
    "chosen_model:gpt-5.5": ["chosen-model:gpt–5.5", "Chosen-Model:”GPT-5.5”", "chosen_model:„gpt-5.5“"],
    "-gate:self_reported_failure": ["-gate:Self-Reported-Failure", "-gate:teacher_gave_up"],
    "margin>=0.667": ["margin >= .667", "margin:>=0.667", "margin≥0.667", "margin:0.667..", "margin==1"],
    "app:wechat margin<1": ["app:wechat AND margin<1", "app:wechat && margin<1", "app:wechat,\u00a0\tmargin < 1\n"],
    '"the cache"': ["'the cache'", "“the cache”", "‘the cache’"],
    "signal:chosen_no_submit": ["signal:Chosen-No-Submit"],
}
EXPECTED_ERRORS = {
    "chosen_modle:x": "Did you mean chosen_model?",
    "zzq:x": "There is no field zzq. Check its spelling.",
    "is:vetod": "Did you mean is:vetoed?",
    "app: is:vetoed": "app needs a value",
    "margin>high": "takes a number",
    "margin>0,5": "takes a number",
    "margin:nan": "takes a number",
    "margin:3..1": "is reversed",
    "app>3": "is not a number",
    "(app:a": "ends too early",
    '"open': "quotes and brackets",
    "touches:nothing": "no saved list",
    "-" * 3000 + "a": "levels deep",
    "a " * 1000: "more than 100 terms",
    "task:" + "a*" * 1900: "wildcards",
    "x" * 5000: "longer than",
}

numbers = st.sampled_from(["0", "1", "0.5", "-1", "1e308", "1..3", "..2", "99999999999999999999"])
text_values = st.sampled_from(["wechat", "qwen", "*", "李", "clean", "or", ""]) | st.text(max_size=6)


@st.composite
def draw_term(draw):
    name = draw(st.sampled_from([name for name in FIELDS if name != "touches"]))
    field = FIELDS[name]
    values = numbers if field.kind == "number" else st.sampled_from(list(field.choices)) if field.choices else None
    value_lists = st.lists(text_values.map(quote_value) if values is None else values, min_size=1, max_size=2)
    return f"{name}:{','.join(draw(value_lists))}"


filters = st.recursive(
    draw_term() | text_values.map(lambda text: f'"{text.encode().hex()[:1]}"'),
    lambda inner: inner.map("-({})".format) | st.builds("{}{}{}".format, inner, st.sampled_from([" ", " OR "]), inner),
    max_leaves=4,
)
syntax_fragments = st.sampled_from(
    [*"()\"'“-!|:,*<>=\\ \n\0", "..", " OR ", " not ", "app:", "margin", "is:", "action:"]
)
random_filters = st.lists(syntax_fragments | numbers | text_values, max_size=10).map("".join)


@pytest.mark.parametrize("text", EXPECTED_ROWS)
def test_filter_matches_expected_rows(snapshot, text):
    assert snapshot.find_rows(text).to_list() == EXPECTED_ROWS[text]


@pytest.mark.parametrize(
    ("plain", "typed"), [(plain, variant) for plain, variants in EQUIVALENT_FILTERS.items() for variant in variants]
)
def test_equivalent_syntax_matches_same_rows(snapshot, plain, typed):
    assert snapshot.find_rows(typed).to_list() == snapshot.find_rows(plain).to_list() != []


@pytest.mark.parametrize("text", EXPECTED_ERRORS, ids=lambda text: text[:20])
def test_invalid_filter_raises_specific_error(snapshot, text):
    with pytest.raises(UserError, match=re.escape(EXPECTED_ERRORS[text])):
        snapshot.find_rows(text)


def test_filter_accepts_long_value_lists(snapshot):
    assert snapshot.find_rows("row:" + ",".join(map(str, range(3, 900)))).to_list() == [3, 4]
    assert snapshot.find_rows("instruction:" + ",".join(["k*s*k*s*k*s*k*s*k"] * 220)).to_list() == []


@settings(max_examples=400)
@given(random_filters)
def test_random_text_compiles_or_raises_user_error(snapshot, text):
    assert text.endswith(complete_filter(text, snapshot.pairs, []).replaces)
    with suppress(UserError):
        rows = snapshot.find_rows(text).to_list()
        snapshot.list_notices(text)
        assert snapshot.find_rows(" ".join(split_conjuncts(text))).to_list() == rows


@given(st.text(max_size=20) | random_filters)
def test_quoted_value_round_trips(value):
    first, second = parse_filter(f"task:{quote_value(value)} app:x").parts
    assert (first.values, second.field) == ((value,), "app")
    assert "*" not in value or value in first.literal


@given(filters, filters)
def test_negation_and_conjunction_are_set_operations(snapshot, left, right):
    def find_rows(text):
        return set(snapshot.pairs.filter(compile_filter(text, snapshot))["row"])

    rows = find_rows(left)
    assert find_rows(f"-({left})") == set(ALL_ROWS) - rows
    assert find_rows(join_filters(left, right)) == rows & find_rows(right)
    assert find_rows(format_node(parse_filter(left))) == rows


def test_every_sort_is_a_stable_permutation(snapshot):
    assert snapshot.find_rows("", "-margin").to_list() == [0, 2, 4, 1, 3]
    assert snapshot.find_rows("", "suspect")[0] == 2
    for name in [name for name, field in FIELDS.items() if field.columns] + ["random"]:
        assert sorted(snapshot.find_rows("", name)) == ALL_ROWS
    with pytest.raises(UserError, match="Did you mean margin"):
        snapshot.find_rows("", "margn")


@pytest.mark.parametrize("text", ["", "app:wechat OR margin<0.5", "-is:duplicate"])
def test_facet_count_equals_filter_count(snapshot, text):
    counts = [
        count for counts in count_facets(snapshot.pairs, snapshot.compute_mask(text)).values() for count in counts
    ]
    assert len(counts) > 10
    for count in counts:
        assert len(snapshot.find_rows(join_filters(text, count.term))) == count.pairs, count


def test_completion_count_equals_filter_count(snapshot):
    for name in [name for name, field in FIELDS.items() if field.kind in COUNTABLE_KINDS]:
        for count in count_field_values(snapshot.pairs.lazy(), name):
            assert len(snapshot.find_rows(count.term)) == count.pairs, count


@pytest.mark.parametrize(
    ("typed", "replaces", "first"),
    [
        ("is:kept -marg", "marg", "margin:"),
        ("(app:clock,WE", "WE", "wechat"),
        ("no_sub", "no_sub", "signal:chosen_no_submit"),
        ("chosen_model:gpt", "gpt", "openai/GPT-5.5"),
        ('touches:"my', '"my', '"my list"'),
        ('"about app', '"about app', None),
        ('app:"x"', "", None),
    ],
)
def test_completion_offers_fields_and_values(snapshot, typed, replaces, first):
    completion = complete_filter(typed, snapshot.pairs, ["my list"])
    assert (completion.replaces, completion.options[0].text if completion.options else None) == (replaces, first)


def test_every_field_and_choice_is_documented():
    documented = set(re.findall(r"`(\w+)`", (Path(__file__).parents[2] / "docs/filters.md").read_text()))
    choices = [value for name, field in FIELDS.items() if name != "signal" for value in field.choices]
    assert {*FIELDS, *FIELD_ALIASES, *choices} - documented == set()
