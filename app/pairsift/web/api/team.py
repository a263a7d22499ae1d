"""API routes for team members and their sign-in links."""

from fastapi import APIRouter, Request, Response

from pairsift.core.roles import User
from pairsift.schemas.decisions import DecisionRequest, DecisionResultResponse
from pairsift.schemas.members import MemberLink, MemberResponse, NewMember, RevokedMember
from pairsift.services.decisions.revoked_curators import clear_revoked_decision
from pairsift.store import team
from pairsift.web.dependencies import CurrentDataset, CurrentUser, CurrentWorkspace
from pairsift.web.security.authentication import set_session_cookie
from pairsift.web.security.config import build_login_url

router = APIRouter(tags=["team"])


@router.get("/me", name="show_visitor")
def get_current_user(user: CurrentUser) -> User:
    """Your name and role."""
    return user


@router.get("/members")
def list_members(workspace: CurrentWorkspace) -> list[MemberResponse]:
    """Everyone who has or had a link."""
    return [MemberResponse.from_member(member) for member in team.list_members(workspace)]


@router.post("/members", status_code=201)
def add_member(request: Request, workspace: CurrentWorkspace, owner: CurrentUser, new: NewMember) -> MemberLink:
    """Add a curator or a viewer. Their token is shown this once."""
    return _build_member_link(request, new.name, team.add_member(workspace, new.name, new.role, owner.name))


@router.post("/members/{member}/link")
def renew_link(
    request: Request, response: Response, workspace: CurrentWorkspace, owner: CurrentUser, member: str
) -> MemberLink:
    """Make a new link. The old one stops working."""
    token = team.renew_token(workspace, member)
    if member == owner.name:
        set_session_cookie(request, response, token)
    return _build_member_link(request, member, token)


@router.delete("/members/{member}")
def revoke_member(workspace: CurrentWorkspace, member: str) -> RevokedMember:
    """End a member's access at once. Their decisions stay."""
    team.revoke_member(workspace, member)
    return RevokedMember(revoked=member)


@router.post("/datasets/{name}/lift")
def lift_decision(
    workspace: CurrentWorkspace, dataset: CurrentDataset, owner: CurrentUser, curator: str, decision: DecisionRequest
) -> DecisionResultResponse:
    """Record a `clear` or `unflag` for the revoked member `curator`."""
    return clear_revoked_decision(workspace, dataset, owner.name, curator, decision).to_response()


def _build_member_link(request: Request, name: str, token: str) -> MemberLink:
    public_url = request.app.state.security.public_url
    server_url = public_url or request.headers.get("origin") or str(request.base_url).rstrip("/")
    return MemberLink(name=name, token=token, link=build_login_url(server_url, token))
