import runpy
from io import BytesIO
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import Image

BENCHMARKS_DIRECTORY = Path(__file__).parents[2] / "benchmarks"
generator = runpy.run_path(str(BENCHMARKS_DIRECTORY / "generator.py"))


@pytest.mark.parametrize(("kind", "row_count", "copy_size"), [("desktop", 8, 6), ("tiny", 50, 24)])
def test_generated_dataset_imports_with_new_tasks_in_each_copy(kind, row_count, copy_size, tmp_path, run_cli):
    source = tmp_path / "source"
    generator["generate_dataset"](source, kind, row_count)
    records = pq.read_table(source).to_pylist()
    first, copy = (Image.open(BytesIO(records[row]["processed_images"][0])) for row in (0, copy_size))

    assert len(records) == row_count
    assert records[0]["steps"] == records[copy_size]["steps"]
    assert records[0]["task_id"] != records[copy_size]["task_id"]
    assert first.size == copy.size == generator["SCREENSHOT_SIZES"][kind]
    assert (first.tobytes() == copy.tobytes()) == (kind == "tiny")
    assert run_cli("import", source).status == 0
    assert run_cli("list", "--where", "is:malformed", "--json").json == []


def test_generated_results_import_and_pair(tmp_path, run_cli, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS_DIRECTORY)
    runpy.run_path(str(BENCHMARKS_DIRECTORY / "results_generator.py"))["generate_results"](tmp_path / "in", "tiny", 15)

    assert run_cli("import", tmp_path / "in").status == 0
    runs = run_cli("runs", "--json").json
    assert (len(runs), len({run["task_id"] for run in runs}), len({run["model"] for run in runs})) == (15, 3, 5)
    assert run_cli("pair", "pairs").status == 0
