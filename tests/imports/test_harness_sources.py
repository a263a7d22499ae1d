"""Reading the directories and files of OSWorld, MobileWorld, MobileGym and ATIF."""

import shutil

import pytest

from pairsift.errors import UserError
from support.harnesses import (
    ATIF_IMAGES,
    TASK_IDS,
    get_screenshot_key,
    make_atif_document,
    make_mobileworld_entry,
    make_png,
    read_runs,
    write_files,
    write_osworld_run,
)

CLICK_SOURCE = "pyautogui.click(50, 50)"
TAP = {"action_type": "click", "x": 50, "y": 50}
ANSWER = {"action_type": "answer", "text": "9"}


def list_screenshot_keys(run):
    screenshots = [*(step.screenshot for step in run.steps), run.final_screenshot]
    return [screenshot and screenshot.key for screenshot in screenshots]


def test_osworld_step_gets_the_last_screenshot_of_the_previous_turn(tmp_path):
    write_osworld_run(tmp_path, TASK_IDS[0], [(1, CLICK_SOURCE), (1, "WAIT"), (2, CLICK_SOURCE), (3, "DONE")], "1.0\n")
    (run,), skipped = read_runs(tmp_path)

    assert list_screenshot_keys(run) == [None, *map(get_screenshot_key, (2, 3, 4))]
    assert [len(step.actions) for step in run.steps] == [2, 1, 1]
    assert (run.steps[1].text, run.steps[1].raw_action) == ("Turn 2.", CLICK_SOURCE)
    assert (run.instruction, run.model, run.fields) == ("Open the menu", "owner/model", {"app": "chrome"})
    assert (run.episode_return, run.truncated, skipped) == (1, False, {})


def test_osworld_reruns_crashes_and_missing_files(tmp_path):
    crash = {"Error": "VM lost"}
    write_osworld_run(tmp_path, TASK_IDS[0], [(1, "WAIT"), (2, "WAIT"), crash, (1, CLICK_SOURCE)], "0")
    write_osworld_run(tmp_path, TASK_IDS[1], [(1, "DONE"), (1, "WAIT"), crash], "1")
    write_osworld_run(tmp_path, TASK_IDS[2], [(1, "WAIT")])
    write_osworld_run(tmp_path, TASK_IDS[3], [crash])
    (write_osworld_run(tmp_path, TASK_IDS[4], []) / "traj.jsonl").unlink()
    directory = write_osworld_run(tmp_path, TASK_IDS[5], [(1, "WAIT")], "1")
    (directory / "1.png").write_bytes(b"")
    runs, skipped = read_runs(tmp_path)

    assert [(len(run.steps), run.episode_return) for run in runs] == [(2, None), (1, 0), *[(1, None)] * 3]
    assert (runs[0].fields["error"], runs[1].truncated) == ("VM lost", True)
    assert runs[4].fields["unscored_cause"] == "result.txt is missing"
    for reason, expected in zip(skipped.values(), ("VM lost", "traj.jsonl is missing", "not an image"), strict=True):
        assert expected in reason


def test_osworld_subdirectory_and_task_files(tmp_path, monkeypatch):
    directory = write_osworld_run(tmp_path, TASK_IDS[0], [(1, "DONE")], "1")
    monkeypatch.chdir(directory.parent)
    for source in (directory, directory / "traj.jsonl", type(directory)()):
        assert [run.model for run in read_runs(source)[0]] == ["owner/model"]

    tasks = shutil.move(tmp_path / "evaluation_examples", tmp_path / "tasks")
    with pytest.raises(UserError, match=r"hold no instructions.*--tasks"):
        read_runs(directory)
    assert [run.model for run in read_runs(directory, tasks=tasks, model="mine")[0]] == ["mine"]


def test_symlinked_runs_are_read_once_and_files_stay_inside_the_source(tmp_path):
    root = tmp_path / "source"
    directory = write_osworld_run(root, TASK_IDS[0], [(1, "DONE")], "1", model="z")
    models = directory.parents[2]
    (models / "latest").symlink_to(models / "z")
    external = write_osworld_run(tmp_path / "disk", TASK_IDS[0], [(1, "FAIL")], "0")
    (models / "linked").symlink_to(external.parents[1])
    escaping = write_osworld_run(root, TASK_IDS[1], [(1, "DONE")], "1", model="z")
    (escaping / "1.png").unlink()
    (escaping / "1.png").symlink_to(external / "1.png")
    runs, skipped = read_runs(root)

    assert [run.model for run in runs] == ["z", "linked"]
    assert ["outside the source" in reason for reason in skipped.values()] == [True]


def test_mobileworld_directory_with_backups(tmp_path):
    entry, files = {"0": make_mobileworld_entry(TAP, ANSWER)}, {}
    for directory, suffix in (("a/Call", ""), ("a/Call", "_backup_20250101_1"), ("b/Call_backup_20250101_2", "")):
        files[f"{directory}/traj{suffix}.json"] = entry
        files |= {f"{directory}/screenshots{suffix}/Call-0-{step}.png": make_png(step) for step in (1, 2)}
    files |= {"a/Call/result.txt": "\ufeffscore: 0.0\r\nreason: wrong\ntime", "b/Empty/traj.json": {}}
    runs, skipped = read_runs(write_files(tmp_path, files))

    assert [(run.task_id, run.model, run.episode_return, run.fields.get("backup")) for run in runs] == [
        ("Call", "a", None, "20250101_1"),
        ("Call", "a", 0, None),
        ("Call", "b", None, "20250101_2"),
    ]
    assert list_screenshot_keys(runs[1]) == [get_screenshot_key(1), get_screenshot_key(2), None]
    assert (runs[1].checker_reason, [step.observation for step in runs[1].steps]) == ("wrong\ntime", ["At 9", ""])
    assert skipped == {"b/Empty/traj.json": "it has no steps"}


def test_mobileworld_bundles(tmp_path):
    bundle = {"Call": make_mobileworld_entry(TAP, result="score: 1.0\nreason: ok"), "Empty": make_mobileworld_entry()}
    bundle["_meta"] = {"original_width": 100, "original_height": 200}
    write_files(tmp_path, {"gpt-5.5.json.gz": bundle, "other.json": bundle, "models.json": {}})
    runs, skipped = read_runs(tmp_path)

    assert [(run.model, run.screen_size, run.truncated) for run in runs] == [
        (model, (100, 200), True) for model in ("gpt-5.5", "other")
    ]
    assert list(skipped) == ["gpt-5.5.json.gz#Empty", "other.json#Empty"]
    assert read_runs(tmp_path / "gpt-5.5.json.gz")[0] == runs[:1]


@pytest.mark.parametrize(
    ("meta", "point", "expected"),
    [
        ({}, [250, 500], ("grid", [250, 500])),
        ({"coord_space": "norm_0_1"}, [0.25, 0.5], ("grid", [250, 500])),
        ({"coord_space": "physical", "screenshot_scale": 0.5}, [100, 100], ("pixels", [50, 50])),
    ],
)
def test_mobilegym_episodes_are_joined_to_results_by_their_meta(tmp_path, meta, point, expected):
    step = {"action_type": "CLICK", "action_data": {"point": point}, "thought": "Go", "screenshot": "1.png"}
    issues = [{"field": "dark", "expected": True, "actual": False, "passed": False}, {"field": "x", "passed": True}]
    results = [
        {"id": "app.Dark", "trial_id": 0, "is_success": False, "judge": {"issues": issues}},
        {"id": "app.Dark", "trial_id": 1, "is_success": True},
        {"id": "app.Dark", "trial_id": 2, "is_success": False, "is_error": True, "execution": {"error": "timeout"}},
        {"id": "app.Setup", "is_success": False, "is_error": True, "execution": {"error": "no browser"}},
    ]
    files = {"meta.json": {"model_name": "m"} | meta, "results.jsonl": results}
    for name, trial in zip("abcd", (1, 0, 2, 3), strict=True):
        files[f"trajectory/{name}/meta.json"] = {"task_id": "app.Dark", "task_name": "Go dark", "trial_id": trial}
        files |= {f"trajectory/{name}/trajectory.json": [step], f"trajectory/{name}/1.png": make_png(1)}
    directory = write_files(tmp_path / "runs" / "20250101", files)
    runs, skipped = read_runs(tmp_path)

    assert [run.episode_return for run in runs] == [1, 0, None, None]
    assert runs[1].checker_reason == 'field="dark", expected=true, actual=false'
    assert (runs[0].coordinates, runs[0].steps[0].actions[0]["coordinate"]) == expected
    assert list(skipped.values()) == ["it has no recorded steps (no browser)"]
    assert read_runs(directory / "trajectory" / "b") == (runs[1:2], {})
    assert read_runs(directory / "results.jsonl")[0] == runs


def test_atif_in_harbor_trials(tmp_path):
    document = make_atif_document()
    continuation = document | {"steps": [document["steps"][1] | {"is_copied_context": True}, document["steps"][-1]]}
    agent_files = ATIF_IMAGES | {"trajectory.cont-1.json": continuation}
    write_files(tmp_path / "a/agent", agent_files | {"trajectory.json": document})
    document["continued_trajectory_ref"] = "trajectory.cont-1.json"
    write_files(tmp_path / "b/agent", agent_files | {"trajectory.json": document})
    files = {
        "a/result.json": {"task_name": "menu", "verifier_result": {"rewards": {"reward": 1, "speed": 0.5}}},
        "b/config.json": {"task": {"path": "tasks/menu"}},
        "b/verifier/reward.txt": "0\n",
        "c/agent/setup.log": "",
        "c/result.json": {"exception_info": {"exception_type": "BuildError", "exception_message": "no image"}},
    }
    runs, skipped = read_runs(write_files(tmp_path, files))

    assert [(run.task_id, run.episode_return, len(run.steps)) for run in runs] == [("menu", 1, 2), ("menu", 0, 3)]
    assert list_screenshot_keys(runs[0]) == [get_screenshot_key(1), get_screenshot_key(2), None]
    assert (runs[0].instruction, runs[0].steps[0].observation) == ("Open the menu", "Clicked")
    assert (runs[0].fields["reward_speed"], runs[0].fields["scripted_step_count"]) == (0.5, 1)
    assert "BuildError: no image" in skipped["c/agent/trajectory.json"]


def test_atif_with_a_table_of_fields(tmp_path):
    files = ATIF_IMAGES | {f"{name}.json": make_atif_document(name) for name in "ab"}
    (scored, unscored), skipped = read_runs(
        write_files(tmp_path, files | {"fields.csv": "run_id;task_id;return;seed\na;007;1;3\nc;007;0;4"})
    )

    assert skipped == {"run_id c": "it is in the table of fields, but matches no trajectory"}
    assert (scored.task_id, scored.episode_return, scored.fields["seed"]) == ("007", 1, 3)
    assert (unscored.task_id[:12], unscored.episode_return) == ("instruction-", None)
