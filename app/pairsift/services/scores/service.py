"""Scoring a dataset's pairs with a model, or importing scores from a score file."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path

lazy from transformers.utils import logging

from pairsift.core.dpo import DEFAULT_BETA
from pairsift.errors import UserError
from pairsift.formats.arrow.scoring_steps import ScoringStep
from pairsift.formats.score_file import ScoreFile, ScoreFileHeader, read_score_file, write_score_file
from pairsift.schemas.scores import ScoredPair
from pairsift.services.scores.aggregation import (
    PairKeys,
    StepScores,
    aggregate_pair_scores,
    collect_step_keys,
    iterate_pair_steps,
    list_pair_keys,
)
from pairsift.store.models.datasets import Dataset
from pairsift.store.models.scores import Scoring
from pairsift.store.scores import load_step_scores, save_step_scores
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback, ignore_progress
lazy from pairsift.training.encoding import ModelStep
lazy from pairsift.training.scorer import Scorer

# A killed process loses at most this much work.
SAVE_INTERVAL_SECONDS = 2


@dataclass(frozen=True)
class ScoreRequest:
    model: str
    reference: str | None = None
    beta: float = DEFAULT_BETA
    device: str | None = None
    dtype: str | None = None


@dataclass(frozen=True)
class ScoringResult:
    step_scores: StepScores
    pairs: list[PairKeys]
    # The number of steps that were not cached.
    computed_count: int = 0

    def list_scored_pairs(self) -> list[ScoredPair]:
        policy, reference = self.step_scores.policy, self.step_scores.reference
        return [
            ScoredPair(
                row=pair.row,
                task_id=pair.task_id,
                **asdict(scores := self.step_scores.compute_pair_scores(pair)),
                correct=None if scores.reward_margin is None else scores.reward_margin > 0,
                chosen_step_logps=[policy[key] for key in pair.chosen],
                rejected_step_logps=[policy[key] for key in pair.rejected],
                chosen_reference_step_logps=[reference[key] for key in pair.chosen] if reference else None,
                rejected_reference_step_logps=[reference[key] for key in pair.rejected] if reference else None,
            )
            for pair in self.pairs
        ]

    def write_file(self, path: Path) -> None:
        scores = self.step_scores
        header = ScoreFileHeader.model_validate(scores.scoring.model_dump())
        write_score_file(path, ScoreFile(header, scores.policy, scores.reference), collect_step_keys(self.pairs))


def require_training_extra() -> None:
    if missing := [name for name in ("torch", "accelerate", "peft") if find_spec(name) is None]:
        raise UserError(f"Running a model requires {', '.join(missing)}. Run: pip install 'pairsift[train]'.")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]


def score_rows(
    workspace: Workspace,
    dataset: Dataset,
    rows: Sequence[int],
    request: ScoreRequest,
    on_progress: ProgressCallback = ignore_progress,
) -> ScoringResult:
    """Reuses the workspace's step scores of the same model, so an interrupted call resumes."""
    _require_tokens(dataset)
    require_training_extra()
    policy = Scorer(request.model, request.device, request.dtype)
    reference = Scorer(request.reference, request.device, request.dtype) if request.reference else None
    scorers = [policy, reference] if reference else [policy]
    pairs, checked_keys = [], set()
    for pair, steps in iterate_pair_steps(workspace, dataset, rows):
        for location, step in _locate_steps(pair, steps):
            for scorer in scorers if step.key not in checked_keys else ():
                scorer.checkpoint.encoder.check_step(step, location)
            checked_keys.add(step.key)
        pairs.append(pair)
        on_progress("Checking tokens (pairs)", len(pairs), len(rows))
    if not pairs:
        raise UserError(
            "No pair matches --where, apart from malformed rows, which cannot be scored. Change the filter."
        )
    computed_count = sum(_score_missing_steps(workspace, dataset, pairs, scorer, on_progress) for scorer in scorers)
    scoring = Scoring(
        dataset_id=dataset.id,
        model=policy.fingerprint,
        model_name=policy.checkpoint.name,
        reference=reference.fingerprint if reference else None,
        reference_name=reference.checkpoint.name if reference else None,
        beta=request.beta,
    )
    return ScoringResult(aggregate_pair_scores(workspace, dataset, scoring, pairs), pairs, computed_count)


def import_scores(workspace: Workspace, dataset: Dataset, path: Path) -> ScoringResult:
    """Steps are matched by content, so the file may come from an export with other rows in another order."""
    _require_tokens(dataset)
    file = read_score_file(path)
    scoring = Scoring(dataset_id=dataset.id, **file.header.model_dump(exclude={"format"}))
    pairs = list_pair_keys(workspace, dataset)
    if not any(map(StepScores(scoring, file.policy, file.reference).has_all_steps, pairs)):
        reason = "scores are matched by exact prompts, screenshots and tokens"
        raise UserError(f"{path} scores no pair of {dataset.name}: {reason}. Import the data that was scored.")
    keys = collect_step_keys(pairs) & file.policy.keys()
    for model, logps in ((scoring.model, file.policy), (scoring.reference, file.reference)):
        if model and logps:
            save_step_scores(workspace, dataset, model, {key: logps[key] for key in keys})
    step_scores = aggregate_pair_scores(workspace, dataset, scoring, pairs)
    return ScoringResult(step_scores, list(filter(step_scores.has_all_steps, pairs)))


def _require_tokens(dataset: Dataset) -> None:
    if not dataset.has_tokens:
        raise UserError(
            f"{dataset.name} has no prompts or tokens to score. "
            "Export it with --system-prompt FILE or --like DATASET, then import and score the export."
        )


def _score_missing_steps(
    workspace: Workspace, dataset: Dataset, pairs: list[PairKeys], scorer: Scorer, on_progress: ProgressCallback
) -> int:
    keys = collect_step_keys(pairs)
    cached = load_step_scores(workspace, None, scorer.fingerprint, keys)
    save_step_scores(workspace, dataset, scorer.fingerprint, cached)
    if not (missing := keys - cached.keys()):
        return 0
    rows = [pair.row for pair in pairs if not missing.isdisjoint(pair.keys)]
    stage, unsaved, saved_at = f"Scoring with {scorer.checkpoint.name} (steps)", {}, time.monotonic()
    on_progress(stage, len(cached), len(keys))
    with closing(scorer.score_steps(_iterate_missing_steps(workspace, dataset, rows, set(missing), scorer))) as logps:
        try:
            for done_count, (key, logp) in enumerate(logps, len(cached) + 1):
                unsaved[key] = logp
                if time.monotonic() - saved_at >= SAVE_INTERVAL_SECONDS:
                    save_step_scores(workspace, dataset, scorer.fingerprint, unsaved)
                    unsaved, saved_at = {}, time.monotonic()
                on_progress(stage, done_count, len(keys))
        finally:
            save_step_scores(workspace, dataset, scorer.fingerprint, unsaved)
    return len(missing)


def _iterate_missing_steps(
    workspace: Workspace, dataset: Dataset, rows: list[int], missing_keys: set[str], scorer: Scorer
) -> Iterator[list[ModelStep]]:
    """Yield a list for each pair, since its steps share prefixes and screenshots."""
    for pair, steps in iterate_pair_steps(workspace, dataset, rows):
        yield [
            ModelStep(content, scorer.checkpoint.encoder, workspace.screenshots.get_path, location)
            for location, content in _locate_steps(pair, steps)
            if content.key in missing_keys
        ]
        missing_keys.difference_update(pair.keys)


def _locate_steps(pair: PairKeys, steps: list[ScoringStep]) -> Iterator[tuple[str, ScoringStep]]:
    for side, side_steps in (("chosen", steps[: len(pair.chosen)]), ("rejected", steps[len(pair.chosen) :])):
        for number, step in enumerate(side_steps, 1):
            yield f"row {pair.row}, {side} step {number}", step
