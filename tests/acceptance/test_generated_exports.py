"""Exports of full generated sets. PAIRSIFT_SETS names a directory with each set and its NAME.expected.json."""

import json
import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

DATASETS_DIRECTORY = Path(os.environ.get("PAIRSIFT_SETS", "no-sets"))


def iterate_rows(paths):
    for path in sorted(paths):
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(4, [group]):
                    yield from (pa.Table.from_batches([batch[index : index + 1]]) for index in range(len(batch)))


@pytest.mark.parametrize("name", ["mobileworld", "mobilegym", "liteos"])
def test_export_all_equals_source_and_default_export_excludes_only_injected_defects(
    import_dataset, run_cli, tmp_path, name
):
    if not (DATASETS_DIRECTORY / name).exists():
        pytest.skip("set PAIRSIFT_SETS")
    import_dataset(DATASETS_DIRECTORY / name)
    run_cli("export", tmp_path / "out", "--all")
    shards = list(tmp_path.glob("out/data/*.parquet"))
    for exported_row, source_row in zip(
        iterate_rows(shards), iterate_rows((DATASETS_DIRECTORY / name).glob("*.parquet")), strict=True
    ):
        assert exported_row.equals(source_row.cast(exported_row.schema))
    for shard in map(pq.read_metadata, shards):
        for group in map(shard.row_group, range(shard.num_row_groups)):
            assert sum(group.column(index).total_compressed_size for index in range(group.num_columns)) < 100e6

    if name == "mobilegym":
        run_cli("export", tmp_path / "out")
        defect_rows = json.loads((DATASETS_DIRECTORY / f"{name}.expected.json").read_text())["rows"]
        excluded_rows = {entry["source_row"] for entry in json.loads((tmp_path / "out" / "left_out.json").read_text())}
        assert excluded_rows == {*defect_rows["duplicate"], *defect_rows["instruction_mismatch"]}
