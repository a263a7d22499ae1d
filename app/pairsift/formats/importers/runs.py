"""The importer for `runs.jsonl`: one JSON object per run, from any harness."""

from collections.abc import Iterator
from pathlib import Path

from pairsift.formats.importers.base import RunImporter, SkippedRow, SourceRun, register_importer
lazy from pairsift.formats.images import ImageReader
lazy from pairsift.formats.run_files import estimate_run_count, find_run_files, read_run_file
lazy from pairsift.formats.sources.split import Split


@register_importer
class RunsImporter(RunImporter):
    name = "runs"
    description = "runs.jsonl, plain or gzipped: one JSON object per run, from any harness"
    download_patterns = ("*.jsonl", "*.jsonl.gz", "*.png", "*.jpg", "*.jpeg", "*.webp")

    def find_splits(self, path: Path) -> list[Split]:
        directory = path.parent if path.is_file() else path
        return [
            Split(self, name, directory, files, estimated_row_count=sum(map(estimate_run_count, files)))
            for name, files in find_run_files(path).items()
        ]

    def read_runs(self, split: Split, images: ImageReader) -> Iterator[SourceRun | SkippedRow]:
        for file in split.files:
            yield from read_run_file(file, split.directory, images)
