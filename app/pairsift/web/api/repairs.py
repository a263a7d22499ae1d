"""API route that lists possible repairs. A repair itself is a decision."""

from fastapi import APIRouter

from pairsift.schemas.repairs import RepairCaseResponse
from pairsift.services.decisions.repairs import list_repair_responses
from pairsift.web.dependencies import CurrentSnapshot

router = APIRouter(tags=["decisions"])


@router.get("/datasets/{name}/repairs", name="repairs")
def list_repairs(snapshot: CurrentSnapshot, q: str = "", row: int | None = None) -> list[RepairCaseResponse]:
    """The pairs whose chosen run is flagged, each with the runs that could replace it, best first.

    The list has the best 20 runs of each pair, out of `offer_count`. With `row`, it has them all.
    """
    return list_repair_responses(snapshot, q, row)
