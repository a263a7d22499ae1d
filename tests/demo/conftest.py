from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import pytest

from pairsift.demo import write_demo


@pytest.fixture(scope="session")
def demo_output_directory(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("written") / "new directory"
    write_demo(directory)
    return directory


@pytest.fixture(scope="session")
def demo_records(demo_output_directory: Path) -> list[dict[str, Any]]:
    return pq.read_table(demo_output_directory / "train-00000-of-00001.parquet").to_pylist()
