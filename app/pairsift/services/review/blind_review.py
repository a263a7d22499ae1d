"""What a blind review hides from a curator in the history, the decision file, bulk decisions and export previews."""

from dataclasses import dataclass, replace

from pairsift.core.decisions.ledger import Ledger
from pairsift.core.decisions.visibility import copy_visible_decisions, find_hidden_decision_ids
from pairsift.errors import ConflictError
from pairsift.services.review.assignment import QueueAssignment
from pairsift.services.step_filter import StepTable
from pairsift.store.datasets import list_datasets
from pairsift.store.decisions import lock_ledger
from pairsift.store.workspace import Workspace


@dataclass(frozen=True)
class BlindReview:
    workspace: Workspace
    curator: str
    is_team_member: bool

    def find_hidden_decision_ids(self) -> set[int]:
        identities = self._find_hidden_identities()
        with lock_ledger(self.workspace) as ledger:
            return find_hidden_decision_ids(ledger, self.curator, identities)

    def load_visible_ledger(self) -> Ledger | None:
        """Return None if nothing is hidden."""
        identities = self._find_hidden_identities()
        with lock_ledger(self.workspace) as ledger:
            return copy_visible_decisions(ledger, self.curator, identities) if identities else None

    def _find_hidden_identities(self) -> set[str]:
        assignments = [
            QueueAssignment(self.workspace, dataset, self.curator, "pair", self.is_team_member)
            for dataset in list_datasets(self.workspace)
            if dataset.rows or dataset.runs
        ]
        return {identity for assignment in assignments for identity in assignment.hidden_identities}


def require_visible_matches(assignment: QueueAssignment, where: str | None, is_step_filter: bool = False) -> None:
    """Raise `ConflictError` if `where` selects other rows or steps than the curator's list shows."""
    if _has_hidden_matches(assignment, where, is_step_filter):
        raise ConflictError(
            "The filter depends on decisions or the judge's opinions on pairs that await your blind review. "
            "Review those first, or use a filter without decisions, the judge and suspicion."
        )


def is_export_revealing(assignment: QueueAssignment, *filters: str) -> bool:
    """Whether the counts of an export with these `filters` can reveal a hidden decision or opinion."""
    return bool(assignment.hidden_identities) or any(_has_hidden_matches(assignment, where) for where in filters)


def _has_hidden_matches(assignment: QueueAssignment, where: str | None, is_step_filter: bool = False) -> bool:
    workspace, dataset = assignment.workspace, assignment.dataset
    if not (where and (assignment.hides_opinions or assignment.hidden_identities)):
        return False
    if is_step_filter:
        tables = StepTable(workspace, dataset, assignment=assignment), StepTable(workspace, dataset)
        visible, actual = (table.find_steps(where).select("id", "step").to_struct() for table in tables)
    else:
        unrestricted = replace(assignment, is_team_member=False)
        visible, actual = (other.load_queue_rows(where, "") for other in (assignment, unrestricted))
    return not visible.equals(actual)
