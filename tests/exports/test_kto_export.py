import json

import numpy as np
import pytest

from pairsift.formats.exports.shuffle import compute_stratified_order
from support import data
from support.data import DONE, make_pair, make_tap, make_trajectory
from support.unpaired import make_pool_row, write_pool

A, B, C, D = (make_tap(200 * index, 100, name) for index, name in enumerate("ABCD"))


@pytest.fixture
def export_kto(run_cli, tmp_path):
    """Return the records with their manifest entries, and the summary, which must equal the preview."""

    def export(*options):
        arguments = "export", tmp_path / "out", "--format", "trl-kto", "--json", *options
        summary = run_cli(*arguments).json
        assert run_cli(*arguments, "--dry-run").json.items() <= summary.items()
        manifest = json.loads((tmp_path / "out/pairs.json").read_text())
        records = list(zip(data.read_export(tmp_path / "out"), manifest, strict=True))
        assert all((row["task_id"], row["step"]) == (entry["task_id"], entry["step"]) for row, entry in records)
        return [row | entry for row, entry in records], summary

    return export


def list_labels(records):
    return sorted((row["step"], row["completion"].split("\n")[0][8:], row["label"]) for row in records)


def test_step_shared_with_any_chosen_run_is_not_labelled_false(import_dataset, export_kto):
    rejected = make_trajectory(make_tap(1, 101, "Reworded A"), C, score=0)
    import_dataset([make_pair(make_trajectory(D), rejected), make_pair(make_trajectory(A, B), rejected)])
    assert list_labels(export_kto()[0]) == [(0, "A", True), (0, "D", True), (1, "B", True), (1, "C", False)]


def test_run_on_both_sides_has_one_label(import_dataset, export_kto):
    middle = make_trajectory(B, score=0.5)
    import_dataset([make_pair(make_trajectory(A), middle), make_pair(middle, make_trajectory(C, score=0))])
    assert list_labels(export_kto("--all")[0]) == [(0, "A", True), (0, "B", True), (0, "C", False)]


def test_error_mark_decides_the_label_of_equal_steps(import_dataset, export_kto, run_cli, tmp_path):
    runs = [make_trajectory(A, B, DONE), make_trajectory(A, score=0)]
    runs += [make_trajectory(*steps, score=0) for steps in ((C, B, D), (C, D))]
    import_dataset(write_pool(tmp_path / "pool.parquet", list(map(make_pool_row, runs))))
    assert run_cli("mark-error", "--row", 2, "--step", 1).status == 0
    records, summary = export_kto()
    assert summary["left_out"] == {"no_label": 1}
    expected = [(0, "A", True), (1, "B", False), (1, "D", False), (2, "D", False), (2, "Finished.", True)]
    assert list_labels(records) == expected


def test_order_is_seeded_and_mixes_labels_in_each_split(import_dataset, export_kto):
    def create_run(y, score, index):
        responses = (make_tap(100 * step, y) for step in range(8))
        return make_trajectory(*responses, score=score, size=None, instruction=f"Task {index}")

    import_dataset([make_pair(create_run(1, 1, n), create_run(900, 0, n), f"app.Task{n}") for n in range(4)])
    records = export_kto("--validation", 0.5)[0]
    assert [row["split"] for row in records] == ["train"] * 32 + ["validation"] * 32
    assert all(row["label"] == (row["side"] == "chosen") for row in records)
    assert all(len({row["label"] for row in records[start : start + 8]}) == 2 for start in range(0, 64, 8))
    assert export_kto()[0] == export_kto()[0] != export_kto("--seed", 1)[0]


@pytest.mark.parametrize("true_count", [120, 200, 500, 870])
def test_rare_label_is_in_nearly_every_batch(true_count):
    labels = np.arange(1000) < true_count
    order = compute_stratified_order(labels, seed=0)
    assert sorted(order) == list(range(1000))
    assert np.isin(labels[order].reshape(-1, 8).sum(axis=1), (0, 8)).mean() < 0.05
