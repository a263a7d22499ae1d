"""Suggestions for invalid terms, and for words that were intended as terms."""

import re

import pytest
from playwright.sync_api import expect

from pairsift.core.filters.spelling import NameIndex
from pairsift.errors import UserError
from support.runs import make_run, write_runs

TEXT_CORRECTIONS = {
    "app wechat": "app:wechat",
    "chosen model:gpt-5.5": "chosen_model:gpt-5.5",
    "0.5<margin<0.9": "margin>0.5 margin<0.9",
    "1 >= margin": "margin<=1",
    "vetoed": "is:vetoed",
}
# By filter: part of the error, and the corrected filter.
ERRORS = {
    "status:vetoed": ("Did you mean is:vetoed?", "is:vetoed"),
    "is:unvetoed": ("Did you mean -is:vetoed?", "-is:vetoed"),
    "-is:unvetod": ("Did you mean -is:vetoed?", "is:vetoed"),
    "is:length_skew": ("Did you mean signal:length_skew?", "signal:length_skew"),
    "margin=>0.5": ("Did you mean margin>=0.5?", "margin>=0.5"),
    "margn>0,5 app:clock,wecht": ("Did you mean margin?", "margin>0.5 app:clock,wechat"),
    "app:clock AND": ("A term is missing after AND", None),
    "is:": ("Choose from kept, vetoed", None),
    "signal:": ("Choose from duplicate", None),
    "margin>": ("For example, margin>0.5", None),
}


@pytest.mark.parametrize(("text", "expected"), TEXT_CORRECTIONS.items())
def test_words_that_resemble_a_term_get_a_notice(snapshot, text, expected):
    assert snapshot.list_notices(text) == [f"{text} is searched as text. Did you mean {expected}?"]
    assert snapshot.corrector.correct_filter(f"{text} row<9") == f"{expected} row<9"


@pytest.mark.parametrize("text", ["open the app drawer", "task list", '"app wechat"', "chosen-model:gpt-5.5"])
def test_prose_and_valid_terms_get_no_correction(snapshot, text):
    assert (snapshot.list_notices(text), snapshot.corrector.correct_filter(text)) == ([], None)


@pytest.mark.parametrize("text", ERRORS)
def test_error_names_the_intended_term(snapshot, text):
    message, corrected = ERRORS[text]
    with pytest.raises(UserError, match=re.escape(message)):
        snapshot.find_rows(text)
    assert snapshot.corrector.correct_filter(text) == corrected


def test_short_name_with_another_initial_is_not_a_misspelling():
    index = NameIndex(["mail", "calendar"])
    names = [index.find_misspelled(value) for value in ("gmail", "email", "amil", "maill", "kalendar")]
    assert names == [None, None, "mail", "mail", "calendar"]


def test_suggestion_link_corrects_the_whole_filter(varied_dataset, import_dataset, page, tmp_path):
    page.goto("/datasets/set/pairs")
    filter_input = page.get_by_label("Filter", exact=True)
    filter_input.fill("chosen_model=gpt5.5 signal:duplicate")
    page.locator("#filter-error a").click()
    expect(filter_input).to_have_value("chosen_model:GPT-5.5 signal:duplicate")
    expect(page.locator("tr[data-row]")).to_have_count(1)
    expect(page.locator("#filter-error")).to_be_empty()

    import_dataset(write_runs(tmp_path / "runs", [make_run()]), "runs")
    page.goto("/datasets/runs/runs?q=status:success steps=>1")
    expect(page.locator("#results [role=alert] a")).to_have_text("Use is:success steps>=1")
    filter_input.fill("is:success")
    expect(page.locator("#results [role=alert]")).to_have_count(0)
