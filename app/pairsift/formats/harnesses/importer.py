"""The base class of the importers whose sources are found by `find_harness_files`."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

lazy from pydantic import ValidationError

from pairsift.formats.importers.base import RUN_BATCH_SIZE, RunImporter, SkippedRow, SourceRun
lazy from pairsift.core.rollouts.tool_calls import RolloutParseError
lazy from pairsift.core.runs.models import Run
lazy from pairsift.core.trajectories.metadata import replace_surrogates
lazy from pairsift.formats.images import ImageReader
lazy from pairsift.formats.run_records import describe_validation_error
lazy from pairsift.formats.sources.file_listing import is_inside_source
lazy from pairsift.formats.sources.split import Split

# The field that says why a run has no return.
UNSCORED_FIELD = "unscored_cause"
# More threads spend longer waiting for the GIL than they save.
THREAD_COUNT = 2
# What reading JSON of another structure raises.
_STRUCTURE_ERRORS = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)

# A run's name within its file, or "" if it is the only one, and the thread-safe function that builds it.
type PendingRun = tuple[str, Callable[[], Run]]


class HarnessImporter(RunImporter):
    # Matches the first bytes of a run file.
    signature: re.Pattern[bytes]
    # If True, any JSON file that matches `signature` is a run file.
    accepts_any_file_name = False

    @abstractmethod
    def list_run_files(self, directory: Path, names: Sequence[str]) -> list[Path]:
        """Return the run files of `directory`, whose entries are `names`, including one that a crash left unwritten."""

    @abstractmethod
    def create_reader(self, split: Split, images: ImageReader) -> Callable[[Path], Iterable[PendingRun]]:
        """Return the function that reads one of `split.files`. It may raise `RolloutParseError`, as may each run."""

    def complete_split(self, split: Split) -> Split:
        """Add the `metadata_files` of `split`, and raise `UserError` if it cannot be imported."""
        return split

    def find_splits(self, path: Path) -> list[Split]:
        """The source is traversed once for all harness importers."""
        return []

    def read_runs(self, split: Split, images: ImageReader) -> Iterator[SourceRun | SkippedRow]:
        return build_runs(split, self.create_reader(split, images))


def build_runs(split: Split, read_file: Callable[[Path], Iterable[PendingRun]]) -> Iterator[SourceRun | SkippedRow]:
    """Reading, hashing and saving screenshots releases the GIL, so the runs are built in threads."""
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        yield from executor.map(_build_row, _list_pending_runs(split, read_file), buffersize=2 * RUN_BATCH_SIZE)


def _list_pending_runs(
    split: Split, read_file: Callable[[Path], Iterable[PendingRun]]
) -> Iterator[PendingRun | SkippedRow]:
    """Yield each run with its origin."""
    for file in split.files:
        origin = str(file).removeprefix(f"{split.directory}/")
        try:
            for name, build_run in read_file(file):
                yield replace_surrogates(f"{origin}#{name}" if name else origin), build_run
        except (RolloutParseError, *_STRUCTURE_ERRORS) as error:
            yield SkippedRow(replace_surrogates(origin), _describe_error(error))


def _build_row(pending_run: PendingRun | SkippedRow) -> SourceRun | SkippedRow:
    if isinstance(pending_run, SkippedRow):
        return pending_run
    origin, build_run = pending_run
    try:
        return SourceRun(origin, build_run())
    except (RolloutParseError, *_STRUCTURE_ERRORS) as error:
        return SkippedRow(origin, _describe_error(error))


def get_file_root(directory: Path, split: Split) -> Path:
    """Return the directory that must contain the files of the run in `directory`, which may be a symlink's target."""
    return split.directory if is_inside_source(directory, split.directory) else directory


def _describe_error(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return describe_validation_error(error)
    if isinstance(error, KeyError):
        return f"it lacks the key {error}"
    message = replace_surrogates(str(error))
    return message if isinstance(error, RolloutParseError) else f"it has an unexpected structure ({message[:120]})"
