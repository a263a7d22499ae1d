"""The judge's opinions on runs that an export repairs or masks."""

import pytest

from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.service import record_decision
from pairsift.services.exports.request import ExportRequest
from pairsift.services.exports.service import ExportJob, create_export_plan
from pairsift.services.snapshots import load_snapshot
from support import data
from support.judge import make_completion, make_opinions, parse_records

TAPS = [data.make_tap(100 * index, 100, f"Tap {index}.") for index in range(10)]


@pytest.fixture
def decide(workspace):
    return lambda dataset, action, **values: record_decision(
        workspace, dataset, "ann", DecisionRequest(action=action, **values)
    )


def test_a_repaired_pair_is_filtered_by_its_replacement(workspace, import_dataset, endpoint, run_judge, decide):
    chosen = data.make_trajectory(TAPS[1], TAPS[2], data.DONE), data.make_trajectory(TAPS[3], data.DONE)
    rejected = (data.make_trajectory(TAPS[1], tap, score=0.0) for tap in TAPS[8:])
    dataset = import_dataset(list(map(data.make_pair, chosen, rejected, strict=True)))

    def doubt_longest_run(body):
        doubted = [record["run"] for record in parse_records(body) if record.get("step_count") == 3]
        opinions = make_opinions(body)
        return 200, make_completion(opinions | {run: opinions[run] | {"success_probability": 0} for run in doubted})

    endpoint.respond = doubt_longest_run
    run_judge()
    decide(dataset, "flag", row=0)
    decide(dataset, "repair", row=0)
    assert load_snapshot(workspace, dataset).find_rows("judge_wrong<0.5").to_list() == [1]
    plan = create_export_plan(workspace, dataset, ExportRequest(where="judge_wrong<0.5"))
    assert (plan.rows.to_list(), plan.table["evidence_same_path"][0], plan.notices) == ([0, 1], None, [])


def test_the_first_wrong_step_is_the_same_step_in_a_masked_copy(
    workspace, import_dataset, endpoint, run_judge, decide, tmp_path
):
    runs = data.make_trajectory(*TAPS[:3], data.DONE), data.make_trajectory(*TAPS[4:8], score=0.0)
    parent = import_dataset([data.make_pair(*runs)])
    decide(parent, "mask", row=0, step=0)
    decide(parent, "mask", row=0, side="rejected", step=1)
    ExportJob(workspace, parent, ExportRequest(), tmp_path / "export").run()
    child = import_dataset(tmp_path / "export", "child")

    def list_judge_steps():
        tables = (load_snapshot(workspace, dataset).pairs for dataset in (parent, child))
        return [table["chosen_judge_step", "rejected_judge_step"].row(0) for table in tables]

    run_judge("--dataset", "set")
    assert list_judge_steps() == [(1, 1), (0, None)]

    endpoint.respond = lambda body: (200, make_completion(make_opinions(body, first_wrong_step=3)))
    run_judge("--dataset", "child")
    steps = [record["step"] for record in parse_records(endpoint.requests[-1][1]) if "step" in record]
    assert (sorted(steps), list_judge_steps()) == ([0, 1, 2, 2, 3, 3], [(3, 3), (2, 2)])


def test_a_filter_on_suspicion_reports_the_judges_part(workspace, dataset, run_judge):
    request = ExportRequest(recipe={"where": "suspicion<99"})
    assert create_export_plan(workspace, dataset, request).notices == []
    run_judge()
    (notice,) = create_export_plan(workspace, dataset, request).notices
    assert "judge's opinion on 3 pairs" in notice
