"""A torch `Dataset` of the pairs in an export."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import xxhash
from torch.utils.data import Dataset

from pairsift.core.trajectories.models import SIDES, Pair
from pairsift.core.trajectories.responses import Ending, classify_ending
from pairsift.core.trajectories.validation import validate_pair
from pairsift.errors import UserError
from pairsift.formats.arrow.pairs import RowContent, Screenshots, SideContent, SourcePair
from pairsift.formats.arrow.scoring_steps import extract_scoring_steps
from pairsift.formats.arrow.steps import deserialize_steps, serialize_steps
from pairsift.formats.images import ImageReader
from pairsift.formats.sources.discovery import find_splits
from pairsift.formats.sources.split import Split
from pairsift.store.screenshot_files import ScreenshotFiles
from pairsift.training.encoding import Encoder, ModelStep


@dataclass(frozen=True)
class TrainingPair:
    row: int
    task_id: str
    chosen: list[ModelStep]
    rejected: list[ModelStep]
    # For each chosen step, whether it ends the task: by terminating, answering or replying in prose.
    chosen_ends: list[bool]

    @property
    def steps(self) -> list[ModelStep]:
        return self.chosen + self.rejected


class PairDataset(Dataset[TrainingPair]):
    """Reads `source` once. Raises `UserError` for a malformed row, or for tokens that `encoder` does not produce.

    Text stays in memory, compressed. Each distinct screenshot is written to `scratch`, by default a temporary
    directory, because parquet has no efficient random access.
    """

    def __init__(self, source: str | Path | Split, encoder: Encoder, scratch: Path | None = None) -> None:
        split = source if isinstance(source, Split) else find_training_split(find_splits(Path(source)))
        if not split.importer.has_pairs:
            raise UserError(
                "The source holds runs, not pairs. Import it, run `pairsift pair`, and export the pairs. "
                "Runs without tokens need `pairsift export --system-prompt FILE` or `--like DATASET`."
            )
        if scratch is None:
            self._temporary = TemporaryDirectory(prefix="pairsift-")
            scratch = Path(self._temporary.name)
        scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._encoder, self._files = encoder, ScreenshotFiles(scratch)
        self._rows: list[tuple[str, list[tuple[bytes, Screenshots]], list[bool]]] = []
        self._digest = xxhash.xxh3_128()
        for source_row in split.read_rows(ImageReader(self._files.save_file)):
            if isinstance(source_row, SourcePair):
                self._append_pair(*source_row)

    @property
    def fingerprint(self) -> str:
        """A hash of all steps, in their order."""
        return self._digest.hexdigest()

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: int) -> TrainingPair:
        task_id, sides, chosen_ends = self._rows[row]
        chosen, rejected = (
            [
                ModelStep(step, self._encoder, self._get_screenshot_path, f"row {row}, {side} step {number}")
                for number, step in enumerate(extract_scoring_steps(SideContent(deserialize_steps(steps), images)), 1)
            ]
            for side, (steps, images) in zip(SIDES, sides, strict=True)
        )
        return TrainingPair(row, task_id, chosen, rejected, chosen_ends)

    def _get_screenshot_path(self, key: str) -> Path:
        """A method, so that a step keeps this dataset, and with it the temporary directory, alive."""
        return self._files.get_path(key)

    def _append_pair(self, pair: Pair, content: RowContent) -> None:
        row = len(self)
        if problem := next((problem for problem in validate_pair(pair) if problem.is_malformed), None):
            raise UserError(f"Row {row} is malformed: {problem.message}. `pairsift export` excludes such rows.")
        sides = [(serialize_steps(side.steps), side.screenshots) for side in (content.chosen, content.rejected)]
        ends = [classify_ending(response) is not Ending.action for response in pair.chosen.responses]
        self._rows.append((pair.task_id or "", sides, ends))
        self._digest.update(f"{row}:{len(pair.chosen.steps)}".encode())
        for step in self[row].steps:
            self._digest.update(step.key.encode())
            self._encoder.check_step(step.content, step.location)


def find_training_split(splits: list[Split]) -> Split:
    if matches := [split for split in splits if split.name in ("", "train")]:
        return matches[0]
    names = ", ".join(split.name for split in splits)
    raise UserError(f"The source has no train split, only {names}. Pass the files of one split.")
