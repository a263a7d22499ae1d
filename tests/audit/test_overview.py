"""The overview as a page, as JSON and on the command line."""

import html
import re

import pytest

from pairsift.jobs.idle_worker import IdleWorker
from pairsift.services.imports.service import ImportOptions, import_source
from pairsift.services.imports.sources import open_local_source
from pairsift.services.screenshots.scan import ensure_scanned
from pairsift.store.datasets import update_dataset
from pairsift.store.models.saved_filters import TaskList
from pairsift.store.saved_filters import upsert_saved_filter
from support.data import DONE, make_pair, make_pairs, make_png, make_tap, make_trajectory, write_pairs
from support.pages import find_accessibility_violations

LEAKED_TASK_IDS = ["osworld_gimp_0123abcd", "osworld_vs_code_89abcdef"]


def make_derived_pairs():
    tasks = [
        f"perturb_{LEAKED_TASK_IDS[1]}_00000001",
        f"perturb_{LEAKED_TASK_IDS[0]}_00000002",
        f"perturb_{LEAKED_TASK_IDS[1]}_00000003",
    ]
    return [make_pair(task=task) for task in [*tasks, "clock.Open"]]


def make_no_effect_pairs():
    return [
        make_pair(
            make_trajectory(
                make_tap(100, 100), make_tap(200, 200), DONE, screenshots=[make_png(0), make_png(0), make_png(7)]
            )
        )
    ]


@pytest.fixture(autouse=True)
def disabled_background_scan(monkeypatch):
    """These tests start the screenshot scan themselves."""
    monkeypatch.setattr(IdleWorker, "run", lambda _: None)


def test_cli_and_api_return_same_audit(client, import_dataset, run_cli):
    import_dataset([*make_derived_pairs(), make_pair()])

    assert run_cli("audit", "--json").json == client.get("/api/datasets/set/audit").json()
    exported = run_cli("audit", "--exported", "--json").json
    assert exported == client.get("/api/datasets/set/audit?scope=exported").json()
    assert (exported["pairs"], exported["duplicate_pairs"]) == (4, 0)


def test_audit_output_starts_with_findings_and_rules(import_dataset, run_cli):
    import_dataset([make_pair(make_trajectory(make_tap(100, 100), make_tap(200, 200), model="bell\a")), make_pair()])
    lines = run_cli("audit").out.splitlines()

    assert lines[:4] == ["set: 2 pairs of 1 task", "", "Findings", "  fault  In 1 pair the chosen run never submits."]
    assert lines[6].strip() == 'recipe: where = "-signal:chosen_no_submit"'
    assert "\a" not in "".join(lines)


def test_recipe_audit_counts_selected_pairs(import_dataset, run_cli, tmp_path):
    import_dataset(make_pairs(9))
    recipe = tmp_path / "recipe.toml"
    assert str(recipe) in run_cli("audit", "--recipe", recipe).error_line
    recipe.write_text("max_per_app = 2")

    assert run_cli("audit", "--recipe", recipe, "--json").json["apps"] == {"app0": 2, "app1": 2, "app2": 2}


def test_audit_is_partial_without_scan_option(import_dataset, run_cli):
    import_dataset(make_no_effect_pairs())
    before_scan, after_scan = run_cli("audit", "--json"), run_cli("audit", "--scan", "--json")

    assert (before_scan.json["partial"], before_scan.json["signals"]["chosen_no_effect"]) == (True, 0)
    assert "Partial" in before_scan.err
    assert (after_scan.json["partial"], after_scan.json["signals"]["chosen_no_effect"]) == (False, 1)
    assert "Partial" not in after_scan.err


def test_text_only_dataset_is_never_partial(client, import_dataset):
    import_dataset([make_pair(make_trajectory(DONE, size=None), make_trajectory(make_tap(1, 1), score=0.0, size=None))])
    page = client.get("/datasets/set").text

    assert "Text only" in page
    assert "Partial" not in page


def test_incomplete_import_is_partial_and_rejects_task_download(client, workspace, import_dataset):
    update_dataset(workspace, import_dataset(make_derived_pairs()), state="failed")

    assert "cover the 4 pairs imported so far" in client.get("/datasets/set").text
    assert client.get("/api/datasets/set/audit").json()["partial"]
    assert client.get("/api/datasets/set/evaluation-tasks.txt").is_client_error


def test_overview_polls_during_import(client, workspace, tmp_path):
    pages = []

    def fetch_overview(_, done_count, __):
        if done_count:
            pages.append(client.get("/datasets/set").text)

    import_source(
        workspace,
        open_local_source(write_pairs(tmp_path / "set.parquet", make_derived_pairs())),
        ImportOptions("set"),
        fetch_overview,
    )

    assert 'hx-trigger="every 2s"' in pages[0]
    assert "imported so far" in pages[0]


def test_finding_omits_rule_that_excludes_all_pairs(client, import_dataset):
    import_dataset(make_derived_pairs()[:3])
    findings = {finding["name"]: finding for finding in client.get("/api/datasets/set/audit").json()["findings"]}

    assert (findings["leakage"]["pairs"], findings["leakage"]["rule"]) == (3, {})


def test_empty_export_scope_shows_exclusion_causes(client, import_dataset):
    import_dataset([make_pair(rejected=make_trajectory(make_tap(9, 9), DONE, score=1.0))])

    assert "because the margin is not positive" in client.get("/datasets/set?scope=exported").text
    assert client.get("/datasets/set?scope=other").is_client_error


def test_evaluation_tasks_are_listed_once_each(client, import_dataset, run_cli):
    import_dataset(make_derived_pairs())
    download = client.get("/api/datasets/set/evaluation-tasks.txt")

    assert download.text.splitlines() == run_cli("leakage").out.splitlines() == LEAKED_TASK_IDS
    assert "attachment" in download.headers["content-disposition"]
    assert client.get("/api/datasets/set/evaluation-tasks").json() == {LEAKED_TASK_IDS[0]: 1, LEAKED_TASK_IDS[1]: 2}
    client.post("/api/datasets/set/decisions", json={"row": 1, "action": "veto"}).raise_for_status()
    assert run_cli("leakage", "--exported", "--json").json == {LEAKED_TASK_IDS[1]: 2}


def test_audit_counts_newly_saved_task_list(client, workspace, import_dataset):
    import_dataset(make_derived_pairs())
    assert client.get("/api/datasets/set/audit").json()["task_lists"] == {}

    upsert_saved_filter(workspace, TaskList(name="held out", task_ids=[LEAKED_TASK_IDS[1].upper(), "clock.Open"]))

    assert client.get("/api/datasets/set/audit").json()["task_lists"] == {"held out": 3}


def test_overview_links_are_valid_filters_and_names_are_escaped(client, import_dataset):
    import_dataset(
        [*make_derived_pairs(), make_pair(make_trajectory(make_tap(1, 1), model="<i>x</i>"), task="<b>app</b>.Task")]
    )
    page = client.get("/datasets/set?scope=exported").text
    links = dict(re.findall(r'href="(/datasets/set/pairs\?[^"]*)"(?: data-pairs="(\d+)")?', page))

    assert "<i>x" not in page
    assert "<b>app" not in page
    assert len(links) > 30
    for link, pair_count in links.items():
        total = client.get(f"/api{html.unescape(link)}&limit=1").json()["total"]
        assert total == int(pair_count) if pair_count else total or "is:reviewed" in link, link


def test_overview_shows_scan_progress_and_links_to_export_rule(page, workspace, import_dataset):
    dataset = import_dataset([*make_no_effect_pairs(), make_pair(make_trajectory(make_tap(1, 1)), task="mail.Send")])
    page.goto("/datasets/set")
    page.get_by_text("Reading screenshots: 0 of 2 pairs").wait_for()

    ensure_scanned(workspace, dataset)

    page.get_by_text("an action of the chosen run changes nothing").wait_for()
    assert not page.get_by_text("Partial.").count()
    assert find_accessibility_violations(page, color_schemes=("light",)) == []
    page.locator("#finding-chosen_no_submit").get_by_role("link", name="Leave them out").click()
    assert page.locator("[name=where]").input_value() == "-signal:chosen_no_submit"
