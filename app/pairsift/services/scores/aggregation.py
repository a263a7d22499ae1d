"""Aggregating step scores into pair scores, without a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

from pairsift.core.dpo import Logps, PairScores, score_pair
from pairsift.formats.arrow.scoring_steps import ScoringStep, extract_scoring_steps
from pairsift.store.models.datasets import Dataset
from pairsift.store.models.scores import Scoring
from pairsift.store.pairs import StoredPair, load_pairs
from pairsift.store.scores import get_scoring, load_step_scores, prune_step_scores, save_pair_scores
from pairsift.store.workspace import Workspace

BATCH_SIZE = 128


@dataclass(frozen=True, slots=True)
class PairKeys:
    row: int
    task_id: str
    chosen: list[str]
    rejected: list[str]

    @property
    def keys(self) -> list[str]:
        return self.chosen + self.rejected


@dataclass(frozen=True)
class StepScores:
    """Step log-probabilities under the model and the reference of `scoring`."""

    scoring: Scoring
    policy: Logps
    reference: Logps | None

    def has_all_steps(self, pair: PairKeys) -> bool:
        return all(key in self.policy and (self.reference is None or key in self.reference) for key in pair.keys)

    def compute_pair_scores(self, pair: PairKeys) -> PairScores:
        return score_pair(pair.chosen, pair.rejected, self.policy, self.reference, self.scoring.beta)


def extract_pair_steps(stored: StoredPair) -> tuple[PairKeys, list[ScoringStep]]:
    chosen, rejected = extract_scoring_steps(stored.chosen.content), extract_scoring_steps(stored.rejected.content)
    keys = [step.key for step in chosen], [step.key for step in rejected]
    return PairKeys(stored.record.row, stored.record.task_id, *keys), chosen + rejected


def iterate_pair_steps(
    workspace: Workspace, dataset: Dataset, rows: Sequence[int]
) -> Iterator[tuple[PairKeys, list[ScoringStep]]]:
    """Skips malformed rows."""
    for batch in batched(rows, BATCH_SIZE, strict=False):
        for stored in load_pairs(workspace, dataset, batch):
            if not stored.record.malformed:
                yield extract_pair_steps(stored)


def list_pair_keys(workspace: Workspace, dataset: Dataset) -> list[PairKeys]:
    return [pair for pair, _ in iterate_pair_steps(workspace, dataset, range(dataset.rows))]


def collect_step_keys(pairs: Sequence[PairKeys]) -> set[str]:
    return {key for pair in pairs for key in pair.keys}


def load_scores(workspace: Workspace, dataset: Dataset, scoring: Scoring, pairs: Sequence[PairKeys]) -> StepScores:
    keys = collect_step_keys(pairs)
    reference = load_step_scores(workspace, dataset, scoring.reference, keys) if scoring.reference else None
    return StepScores(scoring, load_step_scores(workspace, dataset, scoring.model, keys), reference)


def aggregate_pair_scores(
    workspace: Workspace, dataset: Dataset, scoring: Scoring, pairs: Sequence[PairKeys]
) -> StepScores:
    """Save the scores of the `pairs` whose steps are all scored."""
    scores = load_scores(workspace, dataset, scoring, pairs)
    scores_by_row = {pair.row: scores.compute_pair_scores(pair) for pair in pairs if scores.has_all_steps(pair)}
    save_pair_scores(workspace, dataset, scoring, scores_by_row)
    return scores


def aggregate_inherited_scores(workspace: Workspace, dataset: Dataset) -> None:
    """After `dataset` replaces a scored dataset, restore the scores of the pairs whose steps are unchanged."""
    if scoring := get_scoring(workspace, dataset):
        pairs = list_pair_keys(workspace, dataset)
        prune_step_scores(workspace, dataset, collect_step_keys(pairs))
        aggregate_pair_scores(workspace, dataset, scoring, pairs)
