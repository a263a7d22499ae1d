"""Verdicts and buttons stay visible in every list at laptop sizes, however wide the other columns are."""

import pytest

from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.service import record_decision
from pairsift.store.datasets import update_dataset
from support import data
from support.runs import make_run, write_runs
from support.visibility import LAPTOP_VIEWPORTS, assert_fully_visible

LONG_TEXT = "unbreakable_" * 25
SCREEN_SIZES = {"phone": (90, 200), "desktop": (192, 108), "textonly": None}
FIELD_NAMES = [f"annotation_{index}" for index in range(4)]
FIELD_FILTER = " ".join(f"has:field.{name}" for name in FIELD_NAMES)


def assert_visible_on_laptops(page, path, selector):
    page.goto(path)
    for viewport in LAPTOP_VIEWPORTS:
        page.set_viewport_size(viewport)
        assert_fully_visible(page.locator(selector))


def add_long_fields(page, name, id_column, identity):
    table = ",".join([id_column, *FIELD_NAMES]) + "\n" + ",".join([identity, *[LONG_TEXT] * len(FIELD_NAMES)])
    assert page.request.put(f"/api/datasets/{name}/fields", data=table).ok


@pytest.mark.parametrize("name", SCREEN_SIZES)
def test_pair_list_shows_verdicts(page, workspace, import_dataset, name):
    sides = (
        data.make_trajectory(data.make_tap(x, x), data.DONE, model=LONG_TEXT, score=score, size=SCREEN_SIZES[name])
        for x, score in ((100, 1.0), (800, 0.0))
    )
    dataset = import_dataset([data.make_pair(*sides, task=f"{LONG_TEXT}.Open")], name)
    decision = record_decision(workspace, dataset, "tester", DecisionRequest(action="veto", row=0))
    add_long_fields(page, name, "pair_id", decision.entry.single_subject.identity)
    assert_visible_on_laptops(page, f"/datasets/{name}/pairs?q={FIELD_FILTER}", ".status-column .badge, .bulk button")


def test_run_dataset_and_export_lists_show_verdicts_and_buttons(page, workspace, import_dataset, run_cli, tmp_path):
    run = make_run(model=LONG_TEXT, checker_reason=LONG_TEXT)
    dataset = import_dataset(write_runs(tmp_path / "runs", [run]), "runs")
    decision = record_decision(workspace, dataset, "tester", DecisionRequest(action="flag", row=0))
    add_long_fields(page, "runs", "run_id", decision.entry.single_subject.identity)
    assert_visible_on_laptops(page, f"/datasets/runs/runs?q={FIELD_FILTER}", ".status-column .badge")

    failed = import_dataset(data.make_pairs(1), LONG_TEXT[:120])
    assert run_cli("export", tmp_path / LONG_TEXT[:200], "--dataset", failed.name).status == 0
    update_dataset(workspace, failed, state="failed", error=LONG_TEXT, source=f"/{LONG_TEXT}")
    assert_visible_on_laptops(page, "/", "#datasets :is(.actions a, .badge)")
    assert_visible_on_laptops(page, "/exports", "#exports :is(.actions > *, .badge)")
