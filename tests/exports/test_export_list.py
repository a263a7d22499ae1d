"""Exports whose directory was viewed, replaced or deleted."""

import re
import shutil

from support import data


def test_viewer_files_do_not_block_an_export_and_dead_exports_have_no_link(import_dataset, run_cli, client, tmp_path):
    def list_download_ids():
        return re.findall(r"/api/exports/(\d+)/download", client.get("/exports").text)

    import_dataset(data.make_pairs(1))
    output_directory = tmp_path / "out"
    run_cli("export", output_directory)
    (output_directory / ".ipynb_checkpoints").mkdir()
    for name in ("._README.md", "data/._train-00000-of-00001.parquet", ".ipynb_checkpoints/README-checkpoint.md"):
        (output_directory / name).write_text("metadata")
    assert run_cli("export", output_directory).status == 0
    assert list_download_ids() == ["2"]
    shutil.rmtree(output_directory)
    assert list_download_ids() == []
