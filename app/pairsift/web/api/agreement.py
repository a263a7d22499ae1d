"""API route for the agreement between curators."""

from fastapi import APIRouter

from pairsift.schemas.agreement import AgreementReport
from pairsift.services.decisions.agreement import build_agreement_report
from pairsift.web.dependencies import CurrentWorkspace

router = APIRouter(tags=["team"])


@router.get("/team/agreement", name="agreement")
def get_agreement(workspace: CurrentWorkspace) -> AgreementReport:
    """The open disagreements, Krippendorff's alpha on pairs and on chosen runs, and activity per curator."""
    return build_agreement_report(workspace)
