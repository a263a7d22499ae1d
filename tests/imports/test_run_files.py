"""Discovery and parsing of runs.jsonl."""

import gzip
import json
import re
import runpy
from pathlib import Path

import pytest

from pairsift.formats.sources.discovery import find_splits
from support import data
from support.runs import make_run, write_runs

DOCS = Path(__file__).parents[2] / "docs/import.md"


def list_identities(run_cli, source):
    assert run_cli("import", source, "--name", "set", "--json").json[0]["skipped"] == []
    return [(run["identity"], run["return"]) for run in run_cli("runs", "--json").json]


def test_equivalent_files_give_equal_runs(run_cli, tmp_path):
    directory = write_runs(tmp_path / "clean", [make_run(), make_run(500, None)])
    expected = list_identities(run_cli, directory)
    assert [episode_return for _, episode_return in expected] == [1, None]
    content = (directory / "runs.jsonl").read_bytes()
    (directory / "runs.jsonl.gz").write_bytes(gzip.compress(content))
    assert "both runs.jsonl and runs.jsonl.gz" in run_cli("import", directory).error_line
    assert list_identities(run_cli, directory / "runs.jsonl.gz") == expected
    assert [find_splits(directory / name)[0].row_count for name in ("runs.jsonl", "runs.jsonl.gz")] == [2, 2]
    for old, new in {b"\n": b"\r\n\r\n", b"images/": b"images\\\\", b'"return"': b'"Return"', b"null": b"NaN"}.items():
        content = content.replace(old, new)
    (directory / "Teacher.JSONL").write_bytes(b"\xef\xbb\xbf" + content.replace(b"mobile", b"Mobile"))
    assert list_identities(run_cli, directory / "Teacher.JSONL") == expected


@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        (lambda content: gzip.compress(content)[:-20], "truncated or damaged gzip"),
        (lambda content: content.decode().encode("utf-16"), "not UTF-8"),
        (lambda content: json.dumps([json.loads(content)], indent=1).encode(), "one run per line"),
        (lambda content: b"", "No run can be imported"),
    ],
)
def test_unreadable_file_is_rejected(run_cli, tmp_path, convert, cause):
    file = write_runs(tmp_path / "source", [make_run()]) / "runs.jsonl"
    file.write_bytes(convert(file.read_bytes()))
    assert cause in run_cli("import", file).error_line


def test_quoted_numbers_in_fields_are_numbers(run_cli, tmp_path):
    fields = {"cost": "0.5", "version": "1.10", "seed_id": "7"}
    run_cli("import", write_runs(tmp_path / "source", [make_run(fields=fields), make_run(500, fields={"cost": 0})]))
    (run,) = run_cli("runs", "--where", "field.cost>0.1", "--json").json
    assert run["fields"] == fields | {"cost": 0.5}


def test_invalid_runs_are_reported_and_outside_files_are_not_read(run_cli, workspace, tmp_path):
    (tmp_path / "outside.png").write_bytes(outside := data.make_png(77))
    click = {"action": "click", "coordinate": [5, 5]}
    invalid_runs = [
        ("it has no steps", make_run(steps=[])),
        ("it has no instruction", make_run(instruction=None)),
        ("its return is 'high'", make_run(episode_return="high")),
        ("its platform is 'watch'", make_run(platform="watch")),
        ("no screen_size", make_run(coordinates="pixels", steps=[{"actions": [click]}])),
        ("fractions of the screen", make_run(steps=[{"actions": [click | {"coordinate": [0.5, 1]}]}])),
        ("the key 'action', but no 'actions'", make_run(steps=[{"action": click}])),
        ('needs the key "action"', make_run(steps=[{"actions": [{"type": "click"}]}])),
        ("'gone.png' is missing", make_run(final_screenshot="gone.png")),
        ("not an image", make_run(final_screenshot="runs.jsonl")),
        ("leads outside", make_run(final_screenshot="../outside.png")),
        ("leads outside", make_run(final_screenshot=str(tmp_path / "outside.png"))),
        ("leads outside", make_run(final_screenshot="link.png")),
        ("not a JSON object", "[1]"),
        ("not valid JSON", json.dumps(make_run())[:50]),
    ]
    directory = write_runs(tmp_path / "source", [make_run(), make_run(), *(run for _, run in invalid_runs)])
    (directory / "link.png").symlink_to(tmp_path / "outside.png")
    (imported,) = run_cli("import", directory, "--json").json
    assert (imported["runs"], imported["malformed"], imported["has_tokens"]) == (2, 0, False)
    for line_number, (skipped, (cause, _)) in enumerate(zip(imported["skipped"], invalid_runs, strict=True), 3):
        assert skipped["file"] == f"runs.jsonl:{line_number}" and cause in skipped["reason"], skipped
    assert outside not in [path.read_bytes() for path in workspace.screenshots.list_files()]
    assert len(run_cli("runs", "--where", "is:duplicate", "--json").json) == 1
    assert '"coordinates": "pixels"' in run_cli("import", directory, "--coordinates", "pixels").error_line


def test_file_names_give_splits_and_parquet_data_is_not_shadowed(run_cli, tmp_path):
    write_runs(tmp_path / "splits", [make_run(), make_run(300)], "train.jsonl")
    directory = write_runs(tmp_path / "splits", [make_run(500)], "validation.jsonl")
    counts = {entry["name"]: entry["runs"] for entry in run_cli("import", directory, "--json").json}
    assert counts == {"splits-train": 2, "splits-validation": 1}
    data.write_pairs(tmp_path / "pairs/train.parquet", data.make_pairs(1))
    write_runs(tmp_path / "pairs/logs", [make_run()])
    assert run_cli("import", tmp_path / "pairs", "--json").json[0]["layout"] == "pairs"


def test_documented_converter_writes_importable_runs(run_cli, tmp_path, monkeypatch):
    episode_text, converter = re.findall(
        r"```(?:json|python)\n(.*?)```", DOCS.read_text().split("### Convert")[1], re.S
    )[:2]
    (tmp_path / "results/0001").mkdir(parents=True)
    (tmp_path / "results/0001/episode.json").write_text(episode_text)
    for index in range(2):
        (tmp_path / f"results/0001/{index}.png").write_bytes(data.make_png(index, (540, 1200)))
    (tmp_path / "convert.py").write_text(converter)
    monkeypatch.chdir(tmp_path)
    runpy.run_path("convert.py")
    assert [episode_return for _, episode_return in list_identities(run_cli, "results")] == [1]
