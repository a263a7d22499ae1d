"""API routes for the audit and for leaked evaluation tasks."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse

from pairsift.schemas.audit import AuditResponse, AuditScope
from pairsift.schemas.trajectory_audit import TrajectoryAudit
from pairsift.services.audit import build_audit, count_evaluation_tasks
from pairsift.services.trajectory_audit import build_trajectory_audit
from pairsift.store.datasets import require_pair_layout, require_ready_dataset
from pairsift.web.dependencies import CurrentSnapshot, PairAssignment

router = APIRouter(tags=["audit"])

ScopeQuery = Annotated[AuditScope, Query(description="All rows, or those in the default export.")]


@router.get("/datasets/{name}/audit", name="show_audit")
def get_audit(assignment: PairAssignment, scope: ScopeQuery = "all") -> AuditResponse | TrajectoryAudit:
    """Statistics, findings and charts. `partial` is true until the import and the screenshot scan have ended.

    For unpaired runs: success by model, task and app, failure tags, and the yield of a pairing.
    """
    if not assignment.dataset.has_pairs and scope == "all":
        return build_trajectory_audit(assignment.workspace, assignment.dataset, assignment.visible_ledger)
    require_pair_layout(assignment.dataset)
    return build_audit(assignment.load_visible_snapshot(), scope)


@router.get("/datasets/{name}/evaluation-tasks")
def list_evaluation_tasks(snapshot: CurrentSnapshot, scope: ScopeQuery = "all") -> dict[str, int]:
    """The pair count of each evaluation task that a training task derives from."""
    return count_evaluation_tasks(snapshot, scope)


@router.get("/datasets/{name}/evaluation-tasks.txt", response_class=PlainTextResponse)
def download_evaluation_tasks(snapshot: CurrentSnapshot, scope: ScopeQuery = "all") -> PlainTextResponse:
    """The same ids, one per line. Returns 409 until the import ends, since an incomplete list would hide leakage."""
    require_ready_dataset(snapshot.dataset)
    content = "".join(f"{task_id}\n" for task_id in count_evaluation_tasks(snapshot, scope))
    return PlainTextResponse(content, headers={"Content-Disposition": 'attachment; filename="evaluation-tasks.txt"'})
