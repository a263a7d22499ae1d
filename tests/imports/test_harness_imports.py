"""Importing a harness's output through the command line, the API and the form."""

import shutil
import time

import pytest

from pairsift.store.datasets import list_datasets
from support.harnesses import (
    ATIF_IMAGES,
    TASK_IDS,
    make_atif_document,
    make_mobileworld_entry,
    write_files,
    write_osworld_run,
)

BUNDLE = {"Call": make_mobileworld_entry({"action_type": "wait"}, result="score: 0.0\nreason: no call")}


@pytest.fixture
def source(tmp_path):
    """OSWorld's results and a MobileWorld bundle."""
    write_osworld_run(tmp_path / "source", TASK_IDS[0], [(1, "pyautogui.click(50, 50)"), (2, "DONE")], "1")
    return write_files(tmp_path / "source", {"bundles/gpt-5.5.json.gz": BUNDLE})


def test_zip_of_several_layouts_needs_the_layout_option(run_cli, source):
    write_files(source, {"__MACOSX/bundles/._gpt-5.5.json.gz": b"\0", "bundles/.DS_Store": b"\0"})
    archive = shutil.make_archive(source, "zip", source)

    assert "several layouts (mobileworld, osworld)" in run_cli("import", archive).err
    assert "nothing in the layout atif" in run_cli("import", archive, "--layout", "atif").err
    assert "only to OSWorld" in run_cli("import", archive, "--layout", "mobileworld", "--tasks", source).err
    assert run_cli("import", archive, "--layout", "osworld", "--model", "mine").status == 0
    (run,) = run_cli("runs", "--json").json
    assert (run["task_id"], run["model"], run["app"], run["return"]) == (TASK_IDS[0], "mine", "chrome", 1)


def test_unknown_source_lists_its_files_and_points_to_runs_jsonl(run_cli, tmp_path):
    source = write_files(tmp_path / "source", {"a/episode.pkl.gz": b"", "b/traj.json": {"plan": []}})

    error = " ".join(run_cli("import", source).err.split())
    for expected in ("2 files", "a/episode.pkl.gz", "b/traj.json", "never opens a pickle", "runs.jsonl"):
        assert expected in error
    assert "is a pickle" in run_cli("import", source / "a/episode.pkl.gz").err


def test_coordinates_option_gives_the_units_of_atif(run_cli, tmp_path):
    source = write_files(tmp_path / "source", ATIF_IMAGES | {"run.json": make_atif_document()})
    identities = []
    for options in ((), ("--coordinates", "pixels"), ("--coordinates", "grid")):
        assert "1 run unscored" in run_cli("import", source, *options).out
        identities.append(run_cli("runs", "--json").json[0]["identity"])

    assert identities[0] == identities[1] != identities[2]


def test_api_reads_task_files_only_from_allowed_directories(client, source):
    response = client.post("/api/imports", json={"upload": "upload-1", "tasks_directory": str(source)})

    assert (response.status_code, "PAIRSIFT_ALLOW" in response.json()["detail"]) == (403, True)


def test_form_imports_an_uploaded_directory(page, source, workspace, run_cli):
    page.goto("/")
    page.set_input_files("input[name=folder]", source)
    page.click("details.layouts summary")
    page.select_option("select[name=layout]", "mobileworld")
    page.fill("input[name=model_id]", "mine")
    page.click("#import .primary")
    deadline = time.monotonic() + 60
    while [dataset.state for dataset in list_datasets(workspace)] != ["ready"]:
        assert time.monotonic() < deadline
        page.wait_for_timeout(50)

    (run,) = run_cli("runs", "--json", "--workspace", workspace.root).json
    assert (run["model"], run["checker_reason"]) == ("mine", "no call")
