"""The evidence features, on pairs, pairings and unpaired runs."""

import polars as pl
import pytest

from pairsift.core.evidence import comparison
from pairsift.core.evidence.features import EVIDENCE_COLUMNS
from pairsift.services.snapshots import load_snapshot
from pairsift.store.datasets import find_dataset
from support.data import DONE, make_pair, make_tap, make_tool_call, make_trajectory
from support.runs import TERMINATE, make_run, write_runs


def make_success(*responses, **options):
    return make_trajectory(*responses, size=None, **options)


def make_failure(*responses, **options):
    return make_trajectory(*responses, size=None, score=0.0, **options)


def make_answer(text):
    return make_tool_call("answer", text=text)


def make_text_run(*targets, **values):
    taps = [{"action": "click", "coordinate": [x, 100]} for x in targets]
    return make_run(steps=[{"text": "Go on.", "actions": [action]} for action in (*taps, TERMINATE)], **values)


START, ELSEWHERE = (make_tap(150, 150), make_tap(250, 250)), make_tap(850, 850)
QUESTION = make_tool_call("ask_user", text="Which clock?")
CHINESE = {"instruction": "打开时钟并读出时间"}
# For each feature, the sides of a pair that has it.
CASES = {
    "same_path": (make_success(*START, DONE), make_failure(make_tap(155, 145), ELSEWHERE, START[1], DONE)),
    "same_answer": (
        make_success(START[0], make_answer("42"), **CHINESE),
        make_failure(ELSEWHERE, make_answer("答案是42。"), **CHINESE),
    ),
    "reports_failure": (make_success(START[0], make_answer("I couldn't open it.")), make_failure(ELSEWHERE, DONE)),
    "hedging": (make_success(make_tap(150, 150, "Probably this, I assume."), DONE), make_failure(ELSEWHERE, DONE)),
    "long_run": (make_success(*START * 4, DONE), make_failure(ELSEWHERE, DONE)),
    "skips_instruction": (make_success(START[0], DONE), make_failure(make_tap(850, 850, "Open the clock."), DONE)),
    "skips_question": (make_success(START[0], DONE), make_failure(QUESTION, DONE)),
}


def list_pairs(run_cli, *arguments):
    return run_cli("list", "--json", *arguments).json


def test_each_feature_is_largest_in_the_pair_that_has_it(workspace, import_dataset):
    clean = make_pair(make_success(START[0], DONE), make_failure(ELSEWHERE, ELSEWHERE, ELSEWHERE), task="app.Clean")
    rows = [clean, *(make_pair(*sides, task=f"app.{name}") for name, sides in CASES.items())]
    pairs = load_snapshot(workspace, import_dataset(rows)).pairs

    for row, name in enumerate(CASES, 1):
        values = pairs[EVIDENCE_COLUMNS[name]]
        assert (values.arg_max(), values[0]) == (row, 0), name
    assert pairs["suspicion"].arg_min() == 0
    assert pairs["suspicion_reason"][0] == "No signal or evidence stands out."
    assert pairs["suspicion_reason"][2].startswith("The rejected run gives much the same answer as the chosen run")


def test_scores_do_not_depend_on_row_order_or_names(import_dataset, run_cli):
    for name, step in (("first", 1), ("second", -1)):
        rows = [make_pair(*sides, task=f"{name}.Task{index}") for index, sides in enumerate(CASES.values())]
        import_dataset(rows[::step], name)
    first, second = (
        [pair["suspicion"] for pair in list_pairs(run_cli, "--dataset", name)] for name in ("first", "second")
    )

    assert first == second[::-1]
    assert len(set(first)) > 1


def test_an_answer_that_ends_many_tasks_is_no_evidence(workspace, import_dataset):
    done = make_answer("Task finished")
    rows = [make_pair(make_success(*START, done), make_failure(ELSEWHERE, done), f"app.T{index}") for index in range(3)]

    assert load_snapshot(workspace, import_dataset(rows)).pairs["evidence_same_answer"].to_list() == [0, 0, 0]


def test_a_pairing_uses_the_unpaired_runs_of_its_source_and_outlives_it(workspace, run_cli, tmp_path):
    runs = [
        make_text_run(100, 200),
        make_text_run(900, episode_return=0),
        make_text_run(100, 200, 300, episode_return=0.5),
    ]
    run_cli("import", write_runs(tmp_path / "source", runs), "--name", "source")
    assert run_cli("pair", "paired", "--dataset", "source").status == 0
    (before,) = list_pairs(run_cli, "--dataset", "paired")
    assert run_cli("remove", "--dataset", "source").status == 0

    pairs = load_snapshot(workspace, find_dataset(workspace, "paired")).pairs
    assert pairs["evidence_lone_success"].to_list() == [0.5]  # two failures, of which one is in no pair
    assert list_pairs(run_cli) == [before]
    assert workspace.fetch_rows("SELECT count(*) FROM evidence") == [(1,)]


def test_unpaired_runs_are_compared_with_the_nearest_run_of_the_opposite_outcome(run_cli, tmp_path):
    runs = [
        make_text_run(100, 200, 300),
        make_text_run(900, 900, 900, episode_return=0),
        make_text_run(100, 200, 300, 400, episode_return=0),
        make_text_run(100, episode_return=None),
        make_text_run(900, 900, task_id="clock.Crash", episode_return=0, checker_reason="Traceback: KeyError"),
    ]
    run_cli("import", write_runs(tmp_path / "source", runs))
    records = run_cli("runs", "--json").json
    reasons = [record["suspicion_reason"] for record in records]

    assert reasons[0].startswith("A failed run takes most of the actions of this run")
    assert reasons[2].startswith("This run takes most of the actions of a successful run")
    assert reasons[4].startswith("The checker's reason for this run names a crash")
    assert records[2]["suspicion"] > records[1]["suspicion"] > records[3]["suspicion"] == 0


@pytest.mark.parametrize("run_count", [100, 3000])
def test_comparisons_are_linear_in_the_size_of_a_task(monkeypatch, run_count):
    comparison_counts, cpdist = [], comparison.cpdist

    def count_comparisons(first, second, **options):
        comparison_counts.append(len(first))
        return cpdist(first, second, **options)

    monkeypatch.setattr(comparison, "cpdist", count_comparisons)
    records = [{"id": id, "identity": str(id), "task_id": "task", "episode_return": id % 2} for id in range(run_count)]
    trajectories = pl.DataFrame(records, comparison.TRAJECTORY_SCHEMA)
    evidence = comparison.compute_unpaired_evidence(trajectories, trajectories.select("id", row="id"))

    assert len(evidence) == run_count
    assert max(comparison_counts) <= 2 * comparison.MAX_PEER_COUNT * run_count
