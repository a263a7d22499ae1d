"""Truncating a rejected trajectory's trailing loop at export."""

import pytest

from pairsift.core.trajectories.loops import compute_truncated_step_count
from pairsift.core.trajectories.responses import parse_response
from pairsift.jobs import cache_warmup
from pairsift.services.exports.transforms import loop_truncation
from support.data import DONE, make_pair, make_tap, make_trajectory
from support.trajectories import make_good_trajectory, make_looping_trajectory

A, B, C = make_tap(100, 100), make_tap(500, 500), make_tap(900, 900)


@pytest.mark.parametrize(
    ("responses", "repeat_count", "expected_step_count"),
    [
        ([A, B, B, B, B, B], 2, 3),
        ([A, B, B, B], 3, 4),
        ([A, B, B, B], 9, 4),
        ([C, A, B, A, B, A, B, A], 2, 5),
        ([C, A, B, A, B, A, B, C], 2, 8),
        ([A, A, A, A, B, C, C, C], 1, 6),
        ([B, B, B, B, DONE], 1, 5),
        ([A, B, B], 1, 3),
        ([], 1, 0),
    ],
)
def test_only_a_trailing_loop_is_truncated(responses, repeat_count, expected_step_count):
    assert compute_truncated_step_count(list(map(parse_response, responses)), repeat_count) == expected_step_count


def test_truncation_preserves_remaining_steps(import_dataset, build_plan, get_causes, export_rows, tmp_path):
    source = make_pair(make_good_trajectory(0), make_looping_trajectory(A, *[B] * 12))
    import_dataset([source])
    assert get_causes(recipe={"max_length_ratio": 2}) == ["max_length_ratio"]
    (exported,), (entry,) = export_rows(recipe="cut_loops = 2\nmax_length_ratio = 2")
    assert exported["steps"] == source["steps"][:6]
    assert exported["processed_images"] == source["processed_images"][:6]
    assert entry["changes"] == [{"change": "cut_loop", "steps_before": 13, "steps": 3}]
    assert entry["rejected"]["steps"] == 3
    tokens = sum(len(step["response_tokens"]) for step in exported["steps"][3:])
    assert build_plan(recipe={"cut_loops": 2}).pairs["rejected_tokens"].to_list() == [tokens]
    assert "| steps, median | 3 | 3 |" in (tmp_path / "out" / "README.md").read_text()


def test_rejected_trajectory_is_not_truncated_to_a_prefix_of_chosen(import_dataset, build_plan):
    import_dataset([make_pair(make_trajectory(A, B, B, B, DONE), make_looping_trajectory(A, *[B] * 6))])
    assert build_plan(recipe={"cut_loops": 3}).count_changes() == {}
    assert build_plan(recipe={"cut_loops": 4}).count_changes() == {"cut_loop": 1}


def test_trajectories_that_differ_only_in_loop_length_are_exported_once(import_dataset, get_causes):
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_looping_trajectory(A, *[B] * loop_length))
            for loop_length in (5, 7, 2)
        ]
    )
    assert get_causes(recipe={"cut_loops": 2}) == [None, "cut_loops", "cut_loops"]


def test_reimported_truncated_trajectory_inherits_parent_decisions(
    import_dataset, make_decision, get_causes, export_rows, tmp_path
):
    import_dataset(
        [
            make_pair(make_good_trajectory(0), make_looping_trajectory(A, *[B] * 6)),
            make_pair(make_good_trajectory(1), make_looping_trajectory(A, *[C] * 6)),
        ]
    )
    exported, _ = export_rows(recipe="cut_loops = 2")
    make_decision("veto", 0)
    make_decision("flag", 1, side="rejected")
    import_dataset(tmp_path / "out", "again")
    assert get_causes("again") == ["vetoed", "rejected_flagged"]
    exported[0]["steps"][-1]["response"] = f"{C}<|im_end|>\n"
    import_dataset(exported, "edited")
    assert get_causes("edited") == [None, "rejected_flagged"]


def test_warmed_truncations_are_read_from_disk_cache(workspace, import_dataset, run_cli, monkeypatch, tmp_path):
    monkeypatch.setattr(cache_warmup, "MIN_CACHED_ROW_COUNT", 1)
    dataset = import_dataset(
        [
            make_pair(make_good_trajectory(0), make_looping_trajectory(A, *[B] * 6)),
            make_pair(make_good_trajectory(1), make_looping_trajectory(A, B, B, B, B, C, DONE)),
        ]
    )
    assert not cache_warmup.is_disk_cache_warm(workspace, dataset)
    cache_warmup.warm_disk_cache(workspace, dataset, lambda *_: None)
    assert cache_warmup.is_disk_cache_warm(workspace, dataset)
    monkeypatch.delattr(loop_truncation, "load_trajectories")
    (tmp_path / "recipe.toml").write_text("cut_loops = 2")
    plan = run_cli("export", tmp_path / "out", "--recipe", tmp_path / "recipe.toml", "--dry-run", "--json").json
    assert (plan["rows"], plan["changed"]) == (2, {"cut_loop": 1})
