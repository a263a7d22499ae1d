"""Previews and confirmations state the real effect, and undo stays in its dataset."""

import pytest
from playwright.sync_api import expect

from support import data
from support.review import open_pair

DECISIONS_URL = "/api/datasets/set/decisions"


@pytest.fixture
def dataset_with_duplicate(import_dataset):
    """Row 3 duplicates row 0."""
    import_dataset(data.make_pairs(3) + data.make_pairs(1))


@pytest.mark.parametrize("where", ["is:duplicate", "signal:duplicate", "left_out:duplicate", "row>2", "is:left_out"])
def test_vetoing_only_duplicates_keeps_the_first_copy(dataset_with_duplicate, run_cli, client, get_causes, where):
    preview = run_cli("veto", "--where", where, "--dry-run", "--json").json
    assert (preview["pairs"], preview["skipped"]) == (0, 1)
    assert "first copy" in run_cli("veto", "--where", where).error_line
    assert client.post(DECISIONS_URL, json={"action": "veto", "where": where}).status_code == 400
    assert get_causes() == [None, None, None, "duplicate"]


@pytest.mark.parametrize(
    ("where", "expected_rows", "notice"),
    [("row>=2", [2], "Skipped 1 pair"), ("row:0", [0, 3], "1 row outside the filter")],
)
def test_previews_count_the_rows_that_get_vetoed(
    dataset_with_duplicate, run_cli, client, get_causes, where, expected_rows, notice
):
    preview = run_cli("veto", "--where", where, "--dry-run").out
    form = client.get("/datasets/set/bulk", params={"action": "veto", "q": where}).text
    assert f"Would veto {len(expected_rows)} pair" in preview
    assert f"Veto {len(expected_rows)} pair" in form
    result = run_cli("veto", "--where", where).out
    assert f"reaches {len(expected_rows)} pair" in result
    assert all(notice in text for text in (preview, form, result))
    assert [row for row, cause in enumerate(get_causes()) if cause == "vetoed"] == expected_rows


def test_bulk_veto_protects_exported_duplicate_of_malformed_row(import_dataset, make_decision, run_cli, get_causes):
    (pair,) = data.make_pairs(1)
    import_dataset([pair | {"margin": 9.0}, pair])
    for where in ("is:duplicate", "is:malformed"):
        assert "Nothing was decided" in run_cli("veto", "--where", where).error_line
    assert get_causes() == ["malformed", None]
    make_decision("veto", where="is:exported")
    assert get_causes() == ["vetoed", "vetoed"]


def test_dry_run_lists_other_affected_datasets(import_dataset, run_cli):
    import_dataset(data.make_pairs(3))
    import_dataset(data.make_pairs(2), "other")
    assert "2 rows of other" in run_cli("veto", "--where", "", "--dataset", "set", "--dry-run").out


def test_clear_counts_only_verdicts_of_requesting_curator(import_dataset, make_decision, run_cli, client, get_causes):
    import_dataset(data.make_pairs(3))
    make_decision("veto", 0, curator="ann")
    assert "Would clear 0 pairs" in run_cli("clear", "--where", "", "--dry-run").out
    assert run_cli("clear", "--where", "", "--json").json["reaches"] == 0
    assert run_cli("clear", "--row", 0).out == "Found nothing to clear on row 0. It reaches 0 pairs.\n"
    assert run_cli("flag", "--row", 0, "--clear", "--json").json["reaches"] == 0
    assert run_cli("repair", "--all", "--clear", "--dry-run", "--json").json["pairs"] == 0
    make_decision("veto", 1)
    assert "Clear your verdicts on 1 pair?" in client.get("/datasets/set/bulk?action=clear").text
    assert run_cli("clear", "--where", "", "--json").json["reaches"] == 1
    assert get_causes() == ["vetoed", None, None]
    assert run_cli("agreement", "--json").json["disagreements"] == []


def test_keep_reports_remaining_vetoes_and_flags(import_dataset, make_decision):
    import_dataset(data.make_pairs(1))
    make_decision("veto", 0)
    make_decision("veto", 0, curator="ann")
    make_decision("flag", 0)
    assert make_decision("keep", 0).notices == ["Still in effect: ann's veto, tester's flag on the chosen run."]
    assert make_decision("approve", 0).notices == []


def test_veto_of_duplicate_row_warns_about_first_copy(dataset_with_duplicate, page, get_causes):
    open_pair(page, 3)
    page.keyboard.press("v")
    expect(page.locator("#notices")).to_contain_text("Row 3 duplicates row 0")
    page.keyboard.press("u")
    expect(page.locator("#last-decision")).to_contain_text("Undid the veto of row 3")
    assert get_causes() == [None, None, None, "duplicate"]


def test_undo_is_scoped_to_dataset_when_another_has_same_pairs(import_dataset, make_decision, client, get_causes):
    import_dataset(data.make_pairs(2))
    import_dataset(data.make_pairs(2), "other")
    make_decision("veto", 0)
    make_decision("veto", 1, dataset_name="other")
    assert client.post(DECISIONS_URL, json={"action": "undo"}).json()["row"] == 0
    assert client.post(DECISIONS_URL, json={"action": "undo"}).status_code == 404
    assert get_causes() == [None, "vetoed"]


def test_undo_follows_a_rename_but_not_a_reused_name(import_dataset, make_decision, run_cli, client, get_causes):
    import_dataset(data.make_pairs(1))
    make_decision("veto", 0)
    import_dataset(data.make_pairs(2)[1:])
    assert client.post(DECISIONS_URL, json={"action": "undo"}).status_code == 404
    make_decision("flag", 0)
    run_cli("rename", "new", "--dataset", "set")
    assert client.post("/api/datasets/new/decisions", json={"action": "undo"}).json()["undid"] == "flag"
