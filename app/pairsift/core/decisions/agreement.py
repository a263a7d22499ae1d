"""Inter-annotator agreement (Krippendorff's alpha) and disagreements between curators."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

lazy from nltk.metrics.agreement import AnnotationTask

from pairsift.core.decisions.ledger import Decision, Ledger, SubjectKey

# The ratings of one pair or trajectory, by curator.
type Ratings = Mapping[str, object]


@dataclass(frozen=True)
class Agreement:
    """Of the `shared` subjects that several curators rated, `agreed` got equal ratings."""

    shared: int
    agreed: int
    # None if no subject is shared or all ratings are equal.
    alpha: float | None


def compute_agreement(units: Iterable[Ratings]) -> Agreement:
    """Compute Krippendorff's alpha for nominal ratings and any number of curators."""
    shared = [ratings for ratings in units if len(ratings) > 1]
    agreed_count = sum(len(set(ratings.values())) == 1 for ratings in shared)
    annotations = [(curator, unit, value) for unit, ratings in enumerate(shared) for curator, value in ratings.items()]
    is_defined = len({value for _, _, value in annotations}) > 1
    return Agreement(len(shared), agreed_count, float(AnnotationTask(annotations).alpha()) if is_defined else None)


def get_first_ratings(ledger: Ledger, subjects: Sequence[SubjectKey]) -> Ratings:
    """Return whether each curator's first decision on `subjects` that was not undone is a veto or flag.

    Later decisions are ignored so that resolving a disagreement cannot raise alpha. A bulk decision is not a review.
    """
    ratings: dict[str, bool] = {}
    for decision in sorted(_collect_decisions(subjects, ledger.get_history), key=Decision.get_time_order):
        if decision.id not in ledger.undo_times and not ledger.is_bulk(decision):
            ratings.setdefault(decision.curator, decision.is_exclusion)
    return ratings


def find_conflicting_decisions(ledger: Ledger, subjects: Sequence[SubjectKey]) -> list[Decision]:
    """Return the active decisions on `subjects`, vetoes and flags first, if curators disagree; otherwise [].

    Curators disagree if one vetoes or flags and another does not, or if their corrected returns differ.
    """
    decisions = _collect_decisions(subjects, ledger.get_active_decisions)
    excluding_curators = {decision.curator for decision in decisions if decision.is_exclusion}
    is_disputed = excluding_curators and any(decision.curator not in excluding_curators for decision in decisions)
    if is_disputed or len({decision.value for decision in decisions}) > 1:
        return sorted(decisions, key=lambda decision: (not decision.is_exclusion, decision.id))
    return []


def _collect_decisions(
    subjects: Sequence[SubjectKey], get_decisions: Callable[..., Sequence[Decision]]
) -> list[Decision]:
    """`subjects` is a trajectory, or a pair followed by its sides. A flag on a side counts against the pair."""
    subject, *sides = subjects
    flags = [decision for side in sides for decision in get_decisions(*side) if decision.action == "flag"]
    return [decision for decision in get_decisions(*subject) if not decision.is_clearing] + flags
