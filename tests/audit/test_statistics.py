"""Audit statistics, shortcuts and the defect rate, and the pairs that their filters match."""

import pytest

from pairsift.core.audit.defect_rate import compute_wilson_interval
from pairsift.core.audit.statistics import compute_statistics
from pairsift.core.exports.recipes import validate_recipe
from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.audit import build_audit, build_page_bars, select_scope_pairs
from pairsift.services.decisions.service import record_decision
from pairsift.services.exports.plan import plan_export
from pairsift.services.exports.request import ExportRequest
from pairsift.services.review.queues import list_queue_rows
from pairsift.services.snapshots import load_snapshot
from support.data import DONE, make_pair, make_pairs, make_tap, make_tool_call, make_trajectory

FAILURE_RESPONSE = make_tool_call("terminate", status="failure")


def make_rejected_trajectory(step_count, last_response=DONE, **options):
    return make_trajectory(
        *(make_tap(900 - index * 50, 800) for index in range(step_count)),
        last_response,
        **{"model": "student", "score": 0.0, **options},
    )


def make_edge_case_pairs():
    """Names that need quoting, a model with and without its owner, missing values and many margins."""
    models = ["gpt", "openai/gpt", 'odd "model", *', ""]
    return [
        *(
            make_pair(
                make_trajectory(
                    make_tap(100, 100), f"Thought: Hm.\n{DONE}" if index % 5 == 0 else DONE, model=models[index % 4]
                ),
                make_rejected_trajectory(
                    index,
                    FAILURE_RESPONSE if index % 3 else DONE,
                    model=models[index % 3],
                    score=index / 20,
                    tags="a b,c" * (index % 2),
                ),
                task=["my app.One", "plain", "my app.Two"][index % 3],
            )
            for index in range(14)
        ),
        make_pair(),
        make_pair(),
        make_pair(task="clock.NoMargin") | {"margin": None},
        make_pair(task="clock.Broken") | {"n_chosen_steps": 0},
    ]


def decide_rows(workspace, dataset, action, *row_indexes):
    for row_index in row_indexes:
        record_decision(workspace, dataset, "tester", DecisionRequest(action=action, row=row_index))


def test_reuse_and_duplicates_are_counted_within_a_subset(workspace, import_dataset):
    source_pairs = [
        make_pair(),
        make_pair(),
        make_pair(rejected=make_rejected_trajectory(5)),
        make_pair(task="mail.Send"),
    ]
    pairs = load_snapshot(workspace, import_dataset(source_pairs)).pairs
    full, subset = compute_statistics(pairs), compute_statistics(pairs[[1, 3]])

    assert (full["duplicate_pairs"], full["chosen_reuse"], full["pairs_per_task"]) == (1, *[{"1": 1, "3": 1}] * 2)
    assert (subset["duplicate_pairs"], subset["chosen_reuse"], subset["signals"]["chosen_reused"]) == (0, {"1": 2}, 0)
    assert (full["rejected_steps_mean"], full["rejected_steps_median"], full["images"]) == (3.75, 3, 27)


def test_empty_table_has_null_means(workspace, import_dataset):
    audit = compute_statistics(load_snapshot(workspace, import_dataset([make_pair()])).pairs.clear())

    assert (audit["pairs"], audit["token_ratio"], audit["apps"]) == (0, None, {})
    assert audit["shortcuts"]["length"]["accuracy"] is None


def test_shortcut_accuracy_counts_tie_as_half(workspace, import_dataset):
    thought_trajectory = make_trajectory(make_tap(100, 100), make_tap(200, 200), f"Thought: That was all.\n{DONE}")
    loop_trajectory = make_trajectory(*[make_tap(800, 800)] * 4, model="student", score=0.0)
    source_pairs = [
        make_pair(rejected=make_rejected_trajectory(5, FAILURE_RESPONSE)),
        make_pair(rejected=loop_trajectory),
        make_pair(thought_trajectory, make_rejected_trajectory(1, model="teacher")),
        make_pair(),
    ]
    pairs = load_snapshot(workspace, import_dataset(source_pairs)).pairs
    shortcuts = compute_statistics(pairs)["shortcuts"]

    assert shortcuts["length"] == {
        "prefers": ["shorter", "longer"],
        "right": 2,
        "tied": 1,
        "wrong": 1,
        "accuracy": 0.625,
    }
    assert (shortcuts["model"]["prefers"], shortcuts["model"]["accuracy"]) == (["teacher", "student"], 0.875)
    assert (shortcuts["ending"]["accuracy"], shortcuts["thought"]["accuracy"]) == (0.75, 0.625)
    assert shortcuts["rejected_loop_share"] == pytest.approx(
        0.75 * pairs["rejected_tokens"][1] / pairs["rejected_tokens"].sum()
    )


@pytest.mark.parametrize("scope", ["all", "exported"])
@pytest.mark.parametrize("source", ["demo", "edge_cases"])
def test_every_bar_and_finding_filters_to_exactly_its_pairs(scope, source, workspace, import_dataset, demo_directory):
    dataset = import_dataset(demo_directory if source == "demo" else make_edge_case_pairs())
    decide_rows(workspace, dataset, "veto", 0, 4)
    snapshot = load_snapshot(workspace, dataset)
    audit = build_audit(snapshot, scope)
    groups = audit.charts | build_page_bars(audit, select_scope_pairs(snapshot, scope))

    for item in [*audit.findings, *(bar for bars in groups.values() for bar in bars)]:
        assert len(snapshot.find_rows(item.filter)) == item.pairs, item
    for name in groups.keys() - {"length_ratio", "signals", "task_lists"}:
        assert sum(bar.pairs for bar in groups[name]) == audit.pairs, name


def test_findings_sort_by_level_and_each_rule_removes_its_finding(workspace, import_dataset, demo_directory):
    snapshot = load_snapshot(workspace, import_dataset(demo_directory))
    findings = build_audit(snapshot).findings
    assert findings[0].name == "instruction_mismatch"
    assert findings[0].exported == 0
    assert [finding.level for finding in findings] == sorted(
        (finding.level for finding in findings), key="fault bias note".find
    )

    for finding in (
        finding for finding in findings if finding.rule and finding.name not in ("chosen_reused", "rejected_loops")
    ):
        after = compute_statistics(plan_export(snapshot, ExportRequest(recipe=validate_recipe(finding.rule))).pairs)
        trait = finding.name.removesuffix("_shortcut")
        assert after["pairs"], finding
        if trait != finding.name:
            assert after["shortcuts"][trait]["accuracy"] == 0.5
        else:
            assert {**after["signals"], "leakage": after["derived_pairs"]}[trait] == 0


def test_small_dataset_reports_no_shortcut(workspace, import_dataset):
    assert [
        finding.name for finding in build_audit(load_snapshot(workspace, import_dataset(make_pairs(3)))).findings
    ] == ["few_tasks"]


def test_audit_reflects_new_decision(workspace, import_dataset):
    dataset = import_dataset(make_pairs(3))
    assert build_audit(load_snapshot(workspace, dataset), "exported").pairs == 3

    decide_rows(workspace, dataset, "veto", 1)

    assert build_audit(load_snapshot(workspace, dataset), "exported").pairs == 2


def test_wilson_interval_matches_published_values():
    assert compute_wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert compute_wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_bulk_keep_does_not_lower_defect_rate(workspace, import_dataset, client):
    dataset = import_dataset(make_pairs(40))
    order = list_queue_rows(load_snapshot(workspace, dataset), "", "random", "pair").to_list()
    decide_rows(workspace, dataset, "veto", *order[:3])
    decide_rows(workspace, dataset, "keep", *order[3:12])
    record_decision(workspace, dataset, "tester", DecisionRequest(action="keep", where="is:unreviewed"))
    sample = build_audit(load_snapshot(workspace, dataset)).sample
    assert (sample.reviewed, sample.sampled, sample.share, sample.high) == (
        40,
        12,
        0.25,
        compute_wilson_interval(3, 12)[1],
    )
    assert f'/pairs/{order[12]}?sort=random">Continue the sample' in client.get("/datasets/set").text
    decide_rows(workspace, dataset, "keep", order[12])
    assert build_audit(load_snapshot(workspace, dataset)).sample.sampled == 13


def test_sample_is_decided_prefix_of_random_queue(workspace, import_dataset):
    dataset = import_dataset([*make_pairs(40), *make_pairs(5)])
    order = list_queue_rows(load_snapshot(workspace, dataset), "", "random", "pair").to_list()

    def get_estimate():
        return build_audit(load_snapshot(workspace, dataset)).sample

    decide_rows(workspace, dataset, "veto", *order[:2], *order[-3:])
    assert (get_estimate().sampled, get_estimate().share) == (2, None)

    decide_rows(workspace, dataset, "flag", order[2])
    decide_rows(workspace, dataset, "keep", *order[3:12])
    sample = get_estimate()
    assert (sample.sampled, sample.sampled_bad, sample.share, sample.found) == (12, 3, 0.25, 6)
    # The 6 defective pairs raise the lower bound above that of the Wilson interval.
    assert (sample.low, sample.high, sample.left_low) == (6 / 40, compute_wilson_interval(3, 12)[1], 0)

    decide_rows(workspace, dataset, "keep", *order[12:-3])
    sample = get_estimate()
    assert (sample.low, sample.share, sample.high, sample.left_high) == (0.15, 0.15, 0.15, 0)
