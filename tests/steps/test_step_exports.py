"""Masks, error marks and corrections in each export format."""

import json

import pytest

from pairsift.core.decisions.merge import DecisionEntry
from pairsift.formats.decision_files import serialize_decision_file
from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.import_export import import_decision_file
from pairsift.services.decisions.service import record_decision
from pairsift.services.exports.request import ExportRequest
from pairsift.services.exports.service import ExportJob, preview_export
from pairsift.services.imports.sources import open_local_source
from pairsift.services.imports.verification import verify_source
from pairsift.services.snapshots import load_snapshot
from pairsift.utils.progress import ignore_progress
from support import data, runs
from support.unpaired import make_pool_row, write_pool

TAPS = [data.make_tap(100 * index, 100, f"Tap {index}.") for index in range(10)]
CHOSEN = data.make_trajectory(TAPS[0], TAPS[1], TAPS[2], data.DONE)
REJECTED = data.make_trajectory(TAPS[0], TAPS[5], TAPS[6], TAPS[7], model="student", score=0.0)
CLICK = {"kind": "tap", "point": (0.9, 0.1), "description": "Tap 9."}


@pytest.fixture
def decide(workspace):
    return lambda dataset, action, **values: record_decision(
        workspace, dataset, "ann", DecisionRequest(action=action, **values)
    )


@pytest.fixture
def export(workspace, tmp_path):
    """Export to a new directory, check that the preview counts what is written, and return the directory."""

    def export(dataset, **options):
        request, directory = ExportRequest(**options), tmp_path / f"export{len(list(tmp_path.glob('export*')))}"
        preview = preview_export(workspace, dataset, request, ignore_progress)
        summary = ExportJob(workspace, dataset, request, directory).run(ignore_progress).summary
        assert (preview.records, preview.left_out) == (summary["records"], summary["left_out"])
        assert preview.record_count == len(json.loads((directory / "pairs.json").read_text()))
        return directory

    return export


def resolve_steps(row):
    images = row["processed_images"]
    return [step | {"image_indices": [images[index] for index in step["image_indices"]]} for step in row["steps"]]


def list_labels(directory):
    return sorted((row["completion"].split("\n")[0][8:], row["label"]) for row in data.read_export(directory))


def test_masked_step_leaves_alone_and_stays_masked_after_reimport(workspace, import_dataset, decide, export):
    pair = data.make_pair(CHOSEN, REJECTED)
    dataset, steps = import_dataset([pair]), resolve_steps(pair)
    decide(dataset, "mask", row=0, step=1)
    decide(dataset, "mask", row=0, side="rejected", step=0)
    decide(dataset, "mark_error", row=0, step=2, correction=CLICK)
    directory = export(dataset)
    (row,) = data.read_export(directory)
    assert (resolve_steps(row), row["n_chosen_steps"]) == ([steps[index] for index in (0, 2, 3, 5, 6, 7)], 3)
    assert not verify_source(open_local_source(directory)).problems
    (entry,) = json.loads((directory / "pairs.json").read_text())
    assert {"change": "mask", "side": "chosen", "steps": [1]} in entry["changes"]
    assert entry["rejected"]["errors"][0]["response"] == TAPS[9]
    assert "`mask`" in (directory / "README.md").read_text()
    assert data.read_export(export(dataset, all=True)) == [pair]
    assert len(json.loads((export(dataset, format="runs") / "runs.jsonl").read_text().splitlines()[0])["steps"]) == 4
    assert resolve_steps(data.read_export(export(dataset, format="pool"))[0]) == [steps[0], *steps[2:4]]

    child = import_dataset(directory, "child")
    assert data.read_export(export(child)) == [row]
    (record,) = data.read_export(export(child, format="trl-dpo"))
    assert (record["prompt"], record["chosen"]) == (steps[6]["prompt"], f"{TAPS[9]}<|im_end|>\n")
    # The child's step 1 is its parent's step 2.
    decide(child, "mask", row=0, step=1)
    for source in dataset, child, import_dataset(export(child), "grandchild"):
        assert resolve_steps(data.read_export(export(source))[0])[:2] == [steps[0], steps[3]]


def test_correction_is_a_step_pair_in_each_step_format(import_dataset, decide, export):
    other_chosen = data.make_trajectory(TAPS[0], TAPS[3], data.DONE)
    dataset = import_dataset([data.make_pair(CHOSEN, REJECTED), data.make_pair(other_chosen, REJECTED)])
    decide(dataset, "mark_error", row=0, step=2, correction=CLICK)
    decide(dataset, "mark_error", row=0, side="chosen", step=1, response=TAPS[8])
    expected = [(1, TAPS[8], TAPS[1]), (2, TAPS[9], TAPS[6]), (1, TAPS[3], TAPS[5])]
    records = data.read_export(export(dataset, format="trl-dpo"))
    assert [(row["step"], row["chosen"][:-11], row["rejected"][:-11]) for row in records] == expected
    assert records[1]["images"][0]["bytes"] == REJECTED["screens"][2]
    lines = (export(dataset, format="sharegpt") / "data/train.jsonl").read_text().splitlines()
    assert [
        (row["step"], row["chosen"]["value"], row["rejected"]["value"]) for row in map(json.loads, lines)
    ] == expected
    assert list_labels(export(dataset, format="trl-kto", where="row:0")) == [
        *(("Finished.", True), ("Tap 0.", True), ("Tap 1.", False), ("Tap 2.", True)),
        *(("Tap 6.", False), ("Tap 7.", False), ("Tap 8.", True), ("Tap 9.", True)),
    ]
    decide(dataset, "mask", row=1, step=1)
    assert len(data.read_export(export(dataset, format="trl-dpo"))) == 2


def test_masks_apply_to_the_replacement_of_a_repair(import_dataset, decide, export):
    other_rejected = data.make_trajectory(TAPS[4], data.DONE, score=0.0)
    flagged = data.make_trajectory(TAPS[8], TAPS[9], data.DONE)
    dataset = import_dataset([data.make_pair(flagged, REJECTED), data.make_pair(CHOSEN, other_rejected)])
    decide(dataset, "mask", row=0, step=0)
    decide(dataset, "mask", row=1, step=2)
    decide(dataset, "flag", row=0)
    decide(dataset, "repair", row=0)
    for row in data.read_export(export(dataset)):
        assert [step["response"][:-11] for step in row["steps"][:3]] == [TAPS[0], TAPS[1], data.DONE]


def test_no_side_is_exported_without_a_step(workspace, import_dataset, decide, export):
    looping = data.make_trajectory(*[TAPS[5]] * 6, score=0.0)
    dataset = import_dataset([data.make_pair(CHOSEN, looping), data.make_pair(task="a.B"), data.make_pair(task="a.C")])
    decide(dataset, "mask", where="row:0 side:rejected step<3")
    identity = load_snapshot(workspace, dataset).pairs["chosen_identity"][1]
    entries = [DecisionEntry(identity, "mask", f"curator{step}", step=step) for step in (0, 1, 2, 99)]
    entries.append(DecisionEntry(identity, "mark_error", "bob", step=0, response=data.make_tap(5000, 0)))
    import_decision_file(workspace, serialize_decision_file(entries, "jsonl"), "ann")
    left_out = json.loads((export(dataset, recipe={"cut_loops": 3}) / "left_out.json").read_text())
    assert [(entry["source_row"], entry["cause"]) for entry in left_out] == [(0, "all_masked"), (1, "all_masked")]
    assert len(data.read_export(export(dataset, recipe={"cut_loops": 4}))[0]["steps"]) == 4 + 1
    preview = preview_export(workspace, dataset, ExportRequest(format="trl-dpo"), ignore_progress)
    assert "row 1 cannot be exported: it has a point outside the screen" in preview.notices[0]


def test_unpaired_runs_are_masked_and_corrected(import_dataset, decide, export, tmp_path):
    dataset = import_dataset(write_pool(tmp_path / "pool.parquet", list(map(make_pool_row, (CHOSEN, REJECTED)))))
    decide(dataset, "mask", row=0, step=1)
    decide(dataset, "mark_error", row=1, step=3, correction=CLICK)
    directory = export(dataset)
    assert data.read_export(export(import_dataset(directory, "child"))) == data.read_export(directory)
    assert list_labels(export(dataset, format="trl-kto")) == [
        *(("Finished.", True), ("Tap 0.", True), ("Tap 2.", True), ("Tap 7.", False), ("Tap 9.", True))
    ]


def test_correction_of_a_run_without_tokens_is_rendered(import_dataset, decide, export, tmp_path):
    dataset = import_dataset(runs.write_runs(tmp_path / "runs", [runs.make_run(episode_return=0), runs.make_run(200)]))
    decide(dataset, "mark_error", row=0, step=1, correction={"kind": "type", "text": "7:30"})
    directory = export(dataset, format="sharegpt", system_prompt="Operate the phone.")
    (record,) = map(json.loads, (directory / "data/train.jsonl").read_text().splitlines())
    assert record["chosen"]["value"] == data.make_tool_call("type", "Type “7:30”.", text="7:30")
    assert (record["system"], len(record["images"])) == ("Operate the phone.", 2)
