"""The form, the API preview, --dry-run, the list of exports, the card and `load_dataset` give the same counts."""

import json
import random
import re

import datasets
import pytest

from pairsift.services.exports.exporters import EXPORTERS
from support.data import DONE, make_pair, make_pairs, make_png, make_tap, make_trajectory

FORM_PREVIEW, API_PREVIEW = "/datasets/set/export/preview", "/api/datasets/set/exports/preview"


def generate_rows(seed):
    """Pairs with shared trajectories, duplicates, reversed steps, loops, different screenshots and malformed rows."""
    generator = random.Random(seed)
    actions = [make_tap(100, 100), make_tap(500, 500), make_tap(900, 900)]

    def generate_run(score):
        responses = generator.choices(actions, k=generator.randint(1, 2))
        responses += [DONE] if score else [make_tap(300, 700)] * generator.choice([0, 1, 6])
        return make_trajectory(
            *responses, score=score, screenshots=[make_png(generator.choice([0, 0, 0, 2]))] * len(responses)
        )

    pairs = []
    for task_index in range(6):
        chosen_runs, rejected_runs = ([generate_run(score) for _ in range(3)] for score in (1.0, 0.0))
        for _ in range(5):
            pair = make_pair(generator.choice(chosen_runs), generator.choice(rejected_runs), f"app.Task{task_index}")
            pairs.append(pair | ({"margin": 9.0} if generator.random() < 0.1 else {}))
    generator.shuffle(pairs)
    return pairs


def extract_text(html):
    return " ".join(re.sub(r"<[^>]+>", "", html).split())


@pytest.mark.parametrize("format_name", list(EXPORTERS))
@pytest.mark.parametrize("seed", [1, 2])
def test_every_preview_equals_the_loaded_records(import_dataset, run_cli, client, tmp_path, format_name, seed):
    import_dataset(generate_rows(seed))
    for row_index in range(3):
        run_cli("flag", "--row", row_index)
    assert run_cli("repair", "--all").status == 0
    run_cli("correct", "--row", 4, "--side", "rejected", "--return", 0.5)
    (tmp_path / "recipe.toml").write_text("cut_loops = 2")
    include_all = seed == 2
    request = {"format": format_name, "validation": 0.4, "seed": seed}
    options = [argument for name, value in request.items() for argument in (f"--{name}", value)]
    options += ["--recipe", tmp_path / "recipe.toml", *["--all"] * include_all]
    output_directory = tmp_path / "out"

    preview = client.post(API_PREVIEW, json=request | {"all": include_all, "recipe": {"cut_loops": 2}}).json()
    form = client.post(FORM_PREVIEW, data=request | {"cut_loops": 2} | ({"all": "on"} if include_all else {})).text
    dry_run = run_cli("export", output_directory, *options, "--dry-run", "--json").json
    summary = run_cli("export", output_directory, *options, "--json").json
    loaded = datasets.load_dataset(str(output_directory), cache_dir=str(tmp_path / "cache"))

    assert preview == dry_run | {"problem": None}
    assert dry_run.items() <= summary.items()
    assert summary["records"] == loaded.num_rows
    train_count, validation_count = loaded.num_rows["train"], loaded.num_rows["validation"]
    split_counts = f"{train_count} in train, {validation_count} in validation"
    assert split_counts in form and f"<strong>{train_count + validation_count}</strong>" in form
    export_list = client.get("/exports").text
    assert split_counts in export_list and f'"number">{train_count + validation_count}<' in export_list
    card = (output_directory / "README.md").read_text()
    assert f"| train | {train_count} |" in card and f"| validation | {validation_count} |" in card
    form_causes = re.findall(r'data-cause="(\w+)">\s*<td class="number lead">(\d+)', form)
    assert {cause: int(count) for cause, count in form_causes} == summary["left_out"]

    manifest = json.loads((output_directory / "pairs.json").read_text())
    assert summary["rows"] == len({entry["source_row"] for entry in manifest})
    changes = {(entry["source_row"], change["change"]) for entry in manifest for change in entry["changes"]}
    assert sum(summary["changed"].values()) == len(changes)
    train_tasks, validation_tasks = (
        {entry["task_id"] for entry in manifest if entry["split"] == split} for split in loaded
    )
    assert not train_tasks & validation_tasks


def test_step_pairs_are_counted_in_full_before_the_screenshot_scan(import_dataset, client):
    import_dataset(make_pairs(30))
    assert client.post(API_PREVIEW, json={"format": "trl-dpo"}).json()["records"] == {"train": 30}
    assert "30 records from 30 of 30 pairs" in extract_text(client.post(FORM_PREVIEW, data={"format": "trl-dpo"}).text)


def test_an_empty_split_is_reported_before_the_export(import_dataset, run_cli, client, tmp_path):
    import_dataset(
        [
            make_pair(task="a.Diverges"),
            make_pair(make_trajectory(make_tap(1, 1), DONE), make_trajectory(make_tap(1, 1), score=0), task="a.Prefix"),
        ]
    )
    request = {"format": "trl-dpo", "validation": 0.5}
    problem = client.post(API_PREVIEW, json=request).json()["problem"]
    assert problem.startswith("No record would go into the")
    form = client.post(FORM_PREVIEW, data=request).text
    assert problem in form and "data-nothing" in form
    for options in (["--dry-run"], []):
        result = run_cli("export", tmp_path / "out", "--format", "trl-dpo", "--validation", 0.5, *options)
        assert problem.partition(".")[0] in result.error_line
    assert not (tmp_path / "out").exists()


def test_the_api_preview_scans_screenshots_that_its_filter_needs(import_dataset, run_cli, client, tmp_path):
    import_dataset(make_pairs(2))
    preview = client.post(API_PREVIEW, json={"where": "signal:same_ending"}).json()
    assert (
        preview["rows"]
        == run_cli("export", tmp_path / "out", "--where", "signal:same_ending", "--json").json["rows"]
        == 2
    )


def test_a_misspelled_exclusion_is_an_error(import_dataset, client):
    import_dataset([make_pair(task="webarena.1"), make_pair(task="workarena.1")])
    form = client.post(FORM_PREVIEW, data={"where": "-app:webarna"}).text
    assert 'role="alert"' in form and "webarena" in form and "data-nothing" in form
    for url in (API_PREVIEW, "/api/datasets/set/exports"):
        response = client.post(url, json={"recipe": {"where": "-app:webarna"}})
        assert response.is_client_error and "webarena" in response.text


def test_an_exclusion_without_effect_gives_a_notice(import_dataset, client):
    import_dataset([make_pair(task="webarena.1")])
    (notice,) = client.post(API_PREVIEW, json={"where": "-app:calendar"}).json()["notices"]
    assert "excludes nothing" in notice
    assert "excludes nothing" in client.post(FORM_PREVIEW, data={"where": "-app:calendar"}).text
