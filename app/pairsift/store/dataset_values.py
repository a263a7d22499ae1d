"""The distinct values of a filter field over all datasets of a workspace."""

from pairsift.core.trajectories.metadata import parse_evaluation_task_id
from pairsift.store.workspace import Workspace

_COLUMNS = ("task_id", "app", "model", "tags", "platform", "environment")


def load_workspace_values(workspace: Workspace, subject: str) -> list[str]:
    """Return the distinct values of `subject` over all trajectories; none for an identity or a gate."""
    if subject == "evaluation_task":
        return list(set(map(parse_evaluation_task_id, load_workspace_values(workspace, "task_id"))))
    if subject not in _COLUMNS:
        return []
    query = f"SELECT DISTINCT {subject} FROM trajectory WHERE dataset_id IN (SELECT id FROM dataset WHERE name NOTNULL)"
    return [value for (value,) in workspace.fetch_rows(query)]
