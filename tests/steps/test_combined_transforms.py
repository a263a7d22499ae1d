"""Step decisions together with the other transforms of an export, on runs without tokens."""

import json

from support import data
from support.models import write_tokenizer
from support.runs import TERMINATE, make_run, write_runs


def make_steps(*actions):
    return [
        {"screenshot": f"images/{index % 3}.png", "text": "Go on.", "actions": [action]}
        for index, action in enumerate(actions)
    ]


def test_a_matched_masked_and_truncated_pair_retains_its_identity_and_decisions(run_cli, tmp_path):
    taps = [{"action": "click", "coordinate": [100 * index, 100]} for index in range(6)]
    chosen_steps, rejected_steps = make_steps(*taps[:3], TERMINATE), make_steps(taps[0], taps[4], *[taps[5]] * 9)
    del chosen_steps[0]["screenshot"]
    runs = make_run(steps=chosen_steps), make_run(episode_return=0, steps=rejected_steps, task_id="Clock.Open")
    (tmp_path / "system.txt").write_text("Operate the device.")
    (tmp_path / "recipe.toml").write_text("cut_loops = 3")
    options = "--system-prompt", tmp_path / "system.txt", "--tokenizer", write_tokenizer(tmp_path / "qwen3-vl")
    for arguments in (
        *(("import", write_runs(tmp_path / f"model{index}", [run])) for index, run in enumerate(runs)),
        ("pair", "parent"),
        ("mask", "--dataset", "parent", "--row", 0, "--step", 2),
        ("mask", "--dataset", "parent", "--row", 0, "--side", "rejected", "--step", 1),
        ("export", tmp_path / "first", "--dataset", "parent", "--recipe", tmp_path / "recipe.toml", *options),
        ("export", tmp_path / "pool", "--dataset", "parent", "--format", "pool", *options),
        ("verify", tmp_path / "first"),
        ("import", tmp_path / "first", "--name", "child"),
        ("import", tmp_path / "pool", "--name", "pool"),
        ("export", tmp_path / "second", "--dataset", "child"),
        ("export", tmp_path / "second_pool", "--dataset", "pool", "--format", "pool"),
    ):
        result = run_cli(*arguments)
        assert result.status == 0, (arguments, result.err)

    first, second, pool = (
        json.loads((tmp_path / name / "pairs.json").read_text())[0] for name in ("first", "second", "second_pool")
    )
    assert {change["change"] for change in first["changes"]} == {"cut_loop", "omit_steps", "mask"}
    assert (second["identity"], second["changes"]) == (first["identity"], [])
    assert second["rejected"]["masks"] == first["rejected"]["masks"]
    assert pool["identity"] == first["chosen"]["identity"]
    (row,) = data.read_export(tmp_path / "first")
    assert (row["n_chosen_steps"], data.read_export(tmp_path / "second")) == (2, [row])


def test_a_correction_is_exported_although_the_divergence_step_has_no_screenshot(run_cli, tmp_path):
    runs = [make_run(), make_run(x=800, episode_return=0)]
    for run in runs:
        del run["steps"][0]["screenshot"]
    (tmp_path / "system.txt").write_text("Operate the device.")
    run_cli("import", write_runs(tmp_path / "runs", runs))
    run_cli("pair", "paired")
    run_cli("mark-error", "--dataset", "paired", "--row", 0, "--step", 1, "--response", data.make_tap(500, 500))
    options = "--dataset", "paired", "--format", "sharegpt", "--system-prompt", tmp_path / "system.txt"
    assert run_cli("export", tmp_path / "export", *options, "--json").json["records"] == {"train": 1}
    (entry,) = json.loads((tmp_path / "export" / "pairs.json").read_text())
    assert (entry["step"], entry["correction"]) == (1, True)
