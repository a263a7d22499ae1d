"""Results of `backup`, `restore` and `doctor`. The lists hold screenshot keys."""

from dataclasses import dataclass, field

from pydantic import Field

from pairsift.schemas.base import ResponseModel


@dataclass
class BackupResult:
    folder: str
    datasets: int
    decisions: int
    screenshots: int = 0
    # Screenshots that rows use and that were not copied.
    missing: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    has_screenshots: bool = True
    is_database_changed: bool = False


class IntegrityReport(ResponseModel):
    checked: int
    missing: list[str]
    damaged: list[str]
    mended: list[str]
    unmended: list[str]
    notes: list[str]
    # The datasets that use an `unmended` screenshot.
    incomplete_datasets: list[str] = Field(exclude=True)
