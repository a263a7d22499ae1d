"""Removing or replacing a dataset, with a check for the repairs and scores that depend on it."""

from dataclasses import dataclass

from pairsift.errors import ConflictError
from pairsift.store import datasets
from pairsift.store.dependents import count_cancelled_repairs, count_exclusive_step_scores
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.text import format_count


@dataclass(frozen=True)
class RemovalLoss:
    """The work that is lost with a dataset."""

    # By the name of the dataset that holds the repaired pairs.
    repair_counts: dict[str, int]
    step_score_count: int = 0

    def describe_effects(self) -> str:
        """Return the clause that follows "Removing NAME would", or "" if nothing is lost."""
        effects = []
        if self.repair_counts:
            repairs = (f"{format_count(count, 'repair')} in {name}" for name, count in self.repair_counts.items())
            effects.append(f"cancel {', '.join(repairs)} (no other dataset has the replacement runs)")
        if self.step_score_count:
            effects.append(f"delete the model scores of {format_count(self.step_score_count, 'step')}")
        return " and ".join(effects)


def compute_removal_loss(workspace: Workspace, dataset: Dataset) -> RemovalLoss:
    return RemovalLoss(count_cancelled_repairs(workspace, dataset), count_exclusive_step_scores(workspace, dataset))


def remove_dataset(workspace: Workspace, dataset: Dataset, force: bool = False) -> None:
    """Raises `ConflictError` if repairs or scores would be lost, unless `force` is set."""
    if not force and (effects := compute_removal_loss(workspace, dataset).describe_effects()):
        raise ConflictError(
            f"Removing {dataset.name} would {effects}. Nothing was removed. "
            "To remove it anyway, pass --force (API: force=true) or reload its settings page."
        )
    datasets.mark_dataset_removed(workspace, dataset)


def require_repairs_preserved(workspace: Workspace, successor: Dataset) -> None:
    """Raise `ConflictError` if replacing dataset `successor.replaces` would cancel repairs.

    Call it after all rows of `successor` are stored and before it takes the name. Scores pass to `successor`.
    """
    replaced = datasets.find_dataset_by_id(workspace, successor.replaces) if successor.replaces else None
    if replaced is None or replaced.name is None:
        return
    if effects := RemovalLoss(count_cancelled_repairs(workspace, replaced, successor)).describe_effects():
        raise ConflictError(
            f"Replacing {replaced.name} would {effects}, so it is unchanged. Use another name, or first clear these "
            "repairs (`pairsift repair --clear`) or remove the dataset (`pairsift remove --force`)."
        )
