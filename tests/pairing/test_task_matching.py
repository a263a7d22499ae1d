"""Matching differently spelled task ids, and pairing under them."""

import json

import polars as pl
import pytest

from pairsift.core.pairing.task_matching import match_task_ids
from pairsift.core.trajectories.models import Trajectory
from pairsift.core.trajectories.template_markers import CHATML
from support import data
from support.unpaired import make_scored_pool_row, write_pool

UUID = "030eeff7-b492-4218-b312-701ec99ee0cc"


def match_rows(*rows):
    """Each row is a task id, an instruction, a dataset id and a model."""
    return match_task_ids(pl.DataFrame(rows, ["task_id", "instruction", "dataset_id", "model"], orient="row"))


@pytest.mark.parametrize(
    ("first", "second", "is_match"),
    [
        ("AcceptMeetingTask", "accept_meeting_task", True),
        ("AcceptMeetingTask", "mobileworld/AcceptMeetingTask", True),
        ("wechat.Send", "wechat__send", True),
        ("webarena.171", "171", True),
        (f"chrome/{UUID}", f"osworld-{UUID.upper()}", True),
        ("osworld_chrome_030eeff7", UUID, True),
        ("perturb_osworld_chrome_030eeff7_0a1b2c3d", UUID, False),
        ("mail.Search", "shop.Search", False),
        ("Send", "SendAgain", False),
        ("Send", "hard_Send", False),
        ("task_1_23", "task_12_3", False),
        ("task1__23", "task12__3", False),
        ("1.2", "2", False),
    ],
)
def test_ids_match_only_if_they_are_spellings_of_one_name(first, second, is_match):
    assert match_rows((first, "Go", 1, "a"), (second, "Go", 2, "a")) == ({second: first} if is_match else {})


@pytest.mark.parametrize(
    "rows",
    [
        [("Send", "Greet Li", 1, "a"), ("app/Send", "Greet Bo", 2, "b")],
        [("Send", "", 1, "a"), ("app/Send", "", 2, "b")],
        [("Send", "Go", 1, "a"), ("hard/Send", "Go", 1, "a"), ("Send", "Go", 2, "b")],
        [("Send", "Go", 1, "a"), ("dark/Send", "Go", 2, "b"), ("light/Send", "Go", 3, "c")],
    ],
    ids=["other instruction", "no instruction", "one model has both", "ambiguous prefix"],
)
def test_doubtful_ids_stay_distinct(rows):
    assert match_rows(*rows) == {}


def test_matched_run_keeps_its_identity_and_never_meets_another_instruction(run_cli, import_dataset, tmp_path):
    failures = [
        make_scored_pool_row(2, 0.0, "student", "bench/clock_open"),
        make_scored_pool_row(3, 0.0, "student", "bench/clock_open", instruction="Open the timer"),
    ]
    import_dataset(write_pool(tmp_path / "a.parquet", [make_scored_pool_row(1, 1.0)]), "a")
    import_dataset(write_pool(tmp_path / "b.parquet", failures), "b")
    sources = "--dataset", "a", "--dataset", "b", "--json"
    assert run_cli("pair", "x", *sources, "--preview", "--exact-task-ids").json["pairs"] == 0
    summary = run_cli("pair", "x", *sources).json
    assert (summary["pairs"], summary["matched_tasks"]) == (1, {"bench/clock_open": "clock.Open"})

    assert run_cli("export", tmp_path / "out", "--dataset", "x").status == 0
    (row,) = data.read_export(tmp_path / "out")
    assert row["task_id"] == "clock.Open"
    assert json.loads(row["rejected_metadata"])["others"]["task_id"] == "bench/clock_open"
    import_dataset(tmp_path / "out", "reimported")
    expected_identity = run_cli("runs", "--dataset", "b", "--json").json[0]["identity"]
    for name in ("x", "reimported"):
        (pair,) = run_cli("list", "--dataset", name, "--json").json
        assert pair["rejected"]["identity"] == expected_identity


def test_paired_task_id_without_an_own_task_id_does_not_change_the_identity():
    metadata_text = json.dumps({"others": {"paired_task_id": "clock.Open"}})
    plain, annotated = (Trajectory("clock.Open", (), (), text, CHATML) for text in ("{}", metadata_text))
    assert annotated.identity == plain.identity
