"""`Split`: the part of a source that becomes one dataset."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, cast

import pyarrow as pa

from pairsift.formats.arrow.schema import conform_batch, unify_shard_schemas
from pairsift.formats.images import ImageReader, compute_content_hash
from pairsift.formats.importers.base import Importer, TableImporter
from pairsift.formats.sources.archives import ExtractedArchive
from pairsift.formats.sources.dataset_card import SourceCard, read_manifest, read_source_card
from pairsift.formats.sources.features import apply_feature_types, cast_to_features, collect_features
from pairsift.formats.sources.options import NO_OPTIONS, SourceOptions
from pairsift.formats.sources.shard_readers import ShardReader


@dataclass(frozen=True)
class Split:
    """Has `shards` if `importer` is a `TableImporter`, and otherwise `files`."""

    importer: Importer[Any]
    # Empty if the source has one split.
    name: str
    # The directory of README.md and pairs.json.
    directory: Path
    # The files or directories that the importer opens itself.
    files: Sequence[Path] = ()
    shards: Sequence[ShardReader] = ()
    # The card's `dataset_info.features` by column, as JSON.
    card_features: dict[str, Any] = field(default_factory=dict)
    # The `split` of its entries in pairs.json, if the source is one file of a directory with several splits.
    manifest_split: str = ""
    # Keeps the extracted files of a zip source alive.
    archive: ExtractedArchive | None = None
    options: SourceOptions = NO_OPTIONS
    # The files with the instructions and scores of `files`. They need not exist.
    metadata_files: Sequence[Path] = ()
    # The name that the user gave `directory`, if the importer derives model ids from directory names.
    directory_name: str = ""
    # Set if `files` can hold several rows each.
    estimated_row_count: int = 0

    @property
    def row_count(self) -> int:
        """Exact for `shards`; for `files`, an estimate, by default one row per file."""
        return self.estimated_row_count or len(self.files) or sum(shard.row_count for shard in self.shards)

    @cached_property
    def schema(self) -> pa.Schema:
        schemas = {str(shard.path): shard.schema for shard in self.shards if shard.row_count}
        return apply_feature_types(unify_shard_schemas(schemas, self._base_schema), self._extra_card_features)

    @cached_property
    def features(self) -> dict[str, Any]:
        """The declared features of the extra columns, as JSON for `add_feature_metadata`."""
        shards = [shard for shard in self.shards if shard.row_count]
        return collect_features(shards, self.card_features, self.schema, self._base_schema.names) if shards else {}

    @cached_property
    def card(self) -> SourceCard:
        return read_source_card(self.directory)

    @cached_property
    def manifest(self) -> list[Any] | None:
        return read_manifest(self.directory, self.row_count, self.manifest_split or self.name) if self.shards else None

    @property
    def source_fingerprint(self) -> str:
        """A hash of the files' paths, sizes and modification times, and of the options that change their content."""
        paths = [shard.path for shard in self.shards]
        paths += [self.directory / "README.md", self.directory / "pairs.json", *self.files]
        paths += [file for path in paths if path.is_dir() for file in sorted(path.iterdir())]
        paths = [self.archive.path] if self.archive else [*paths, *self.metadata_files]
        stats = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths if path.is_file()]
        return compute_content_hash(f"{stats!r}{self.options.model or ''}".encode(errors="replace"))

    def read_row_batches(self, images: ImageReader) -> Generator[Sequence[Any]]:
        return self.importer.read_row_batches(self, images)

    def read_rows(self, images: ImageReader) -> Iterator[Any]:
        """Yield the importer's row type, and `SkippedRow`."""
        return chain.from_iterable(self.read_row_batches(images))

    def read_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the record batches of `shards`, cast to `schema`."""
        for shard in self.shards:
            for batch in filter(len, shard.read_batches()):
                yield conform_batch(cast_to_features(batch, self._extra_card_features), self.schema)

    @property
    def _base_schema(self) -> pa.Schema:
        return cast("TableImporter[Any]", self.importer).schema

    @cached_property
    def _extra_card_features(self) -> dict[str, Any]:
        return {name: feature for name, feature in self.card_features.items() if name not in self._base_schema.names}
