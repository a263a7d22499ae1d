"""The options that determine how a source is read."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class SourceOptions:
    # The name of an importer. By default the layout is detected.
    layout: str | None = None
    # The directory of OSWorld's task files.
    tasks: Path | None = None
    # Replaces the model id of every run.
    model: str | None = None
    # "grid" or "pixels", for an importer that `accepts_coordinates`. The import sets it from its own options.
    coordinates: str | None = None


NO_OPTIONS = SourceOptions()
