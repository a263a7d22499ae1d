"""The `team` commands. Anyone who can open the workspace directory acts as its owner."""

from typing import Annotated, Literal

import typer

from pairsift.cli import options
from pairsift.cli.options import JsonOption, WorkspaceOption, app, get_curator_name, open_existing_workspace
from pairsift.cli.output import print_json, print_line, print_table
lazy from pairsift.schemas.members import MemberLink, MemberResponse, RevokedMember
lazy from pairsift.store.team import add_member, ensure_owner, list_members, renew_token, revoke_member
lazy from pairsift.store.workspace import Workspace
lazy from pairsift.web.security.config import build_login_url, load_server_url

team_app = typer.Typer(help="Add, list and revoke the people who share a server.", no_args_is_help=True)
app.add_typer(team_app, name="team")

NameArgument = Annotated[str, typer.Argument(metavar="NAME")]


@team_app.command("list")
def print_members(workspace: WorkspaceOption = None, json: JsonOption = False) -> None:
    """List everyone who has or had a link."""
    members = [MemberResponse.from_member(member) for member in list_members(open_existing_workspace(workspace))]
    rows = [(member.name, member.role, "revoked" if member.revoked else member.issued_at[:10]) for member in members]
    print_json(members) if json else print_table(("name", "role", "link"), rows)


@team_app.command("add")
def add_team_member(
    name: NameArgument,
    role: Annotated[Literal["curator", "viewer"], typer.Option(help="A viewer only reads.")] = "curator",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> None:
    """Add a member and print their sign-in link."""
    opened_workspace = options.open_workspace(workspace)
    _print_link(opened_workspace, name, add_member(opened_workspace, name, role, get_curator_name()), json)


@team_app.command("link")
def renew_link(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="By default the owner.")] = None,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> None:
    """Print a new sign-in link for a member, and invalidate the previous one."""
    opened_workspace = open_existing_workspace(workspace)
    if name is None:
        ensure_owner(opened_workspace, get_curator_name())
        name = list_members(opened_workspace)[0].name
    _print_link(opened_workspace, name, renew_token(opened_workspace, name), json)


@team_app.command("revoke")
def revoke_team_member(name: NameArgument, workspace: WorkspaceOption = None, json: JsonOption = False) -> None:
    """Revoke a member's access immediately. Their decisions are preserved."""
    revoke_member(open_existing_workspace(workspace), name)
    print_json(RevokedMember(revoked=name)) if json else print_line(f"{name} is revoked; decisions stay.")


def _print_link(workspace: Workspace, name: str, token: str, json: bool) -> None:
    link = build_login_url(load_server_url(workspace.root) or "http://SERVER:PORT", token)
    if json:
        print_json(MemberLink(name=name, token=token, link=link))
    else:
        print_line(f"The link of {name}, shown this once: {link}")
