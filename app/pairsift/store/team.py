"""Team members, access tokens and review settings. A token has 256 random bits, so an unsalted hash is safe."""

import hashlib
import secrets
import unicodedata

from sqlmodel import Session, select

from pairsift.core.name_validation import validate_name
from pairsift.core.roles import ROLES, Role, User
from pairsift.errors import ConflictError, NotFoundError, UserError
from pairsift.store.models.base import get_timestamp
from pairsift.store.models.team import Member, ReviewSettings
from pairsift.store.workspace import Workspace


def list_members(workspace: Workspace) -> list[Member]:
    """Sorted by descending role, then by name, with revoked members last."""
    with workspace.open_read_session() as session:
        members = session.exec(select(Member)).all()
    return sorted(members, key=lambda row: (row.token_hash is None, ROLES[::-1].index(row.role), row.name.casefold()))


def find_user_by_token(workspace: Workspace, token: str) -> User | None:
    rows = workspace.fetch_rows("SELECT name, role FROM member WHERE token_hash = ?", _hash_token(token))
    return User(*rows[0]) if rows else None


def ensure_owner(workspace: Workspace, name: str) -> str | None:
    """Create the owner and return their token, or return None if an owner exists."""
    if workspace.fetch_rows("SELECT 1 FROM member WHERE role = 'owner'"):
        return None
    with workspace.open_write_session() as session:
        if session.exec(select(Member).where(Member.role == "owner")).first():
            return None
        owner = session.get(Member, name) or Member(name=name, role="owner")
        owner.role = "owner"
        return _issue_token(session, owner)


def add_member(workspace: Workspace, name: str, role: Role, owner_name: str) -> str:
    """Return the new member's token. A revoked member can be added again."""
    validate_name(name)
    if not name.isprintable():
        raise UserError(f"{name!a} contains non-printable characters. Retype the name.")
    with workspace.open_write_session() as session:
        members_by_name = {_normalize_name(member.name): member for member in session.exec(select(Member))}
        member = members_by_name.get(_normalize_name(name)) or Member(name=name, role=role)
        if member.token_hash:
            raise ConflictError(f"{member.name} is on the team already. Renew their link, or choose another name.")
        if _normalize_name(name) == _normalize_name(owner_name):
            raise ConflictError(f"{owner_name} is the owner's name. Choose another name.")
        member.role = role
        return _issue_token(session, member)


def renew_token(workspace: Workspace, name: str) -> str:
    """Return a new token, which invalidates the previous one."""
    with workspace.open_write_session() as session:
        return _issue_token(session, _get_active_member(session, name))


def revoke_member(workspace: Workspace, name: str) -> None:
    with workspace.open_write_session() as session:
        member = _get_active_member(session, name)
        if member.role == "owner":
            raise ConflictError("The owner cannot be revoked. Run `pairsift team link` to replace their link.")
        member.token_hash = None


def _get_active_member(session: Session, name: str) -> Member:
    member = session.get(Member, name)
    if member is None or member.token_hash is None:
        raise NotFoundError(f"{name} is not on the team.")
    return member


def _issue_token(session: Session, member: Member) -> str:
    token = secrets.token_urlsafe(32)
    member.token_hash, member.issued_at = _hash_token(token), get_timestamp()
    session.add(member)
    return token


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _normalize_name(name: str) -> str:
    """Normalize case and Unicode form, so that visually confusable names compare equal."""
    return unicodedata.normalize("NFKC", name).casefold()


def get_blind_fraction(workspace: Workspace) -> float:
    with workspace.open_read_session() as session:
        return (session.get(ReviewSettings, 1) or ReviewSettings()).blind_share


def set_blind_fraction(workspace: Workspace, fraction: float) -> None:
    with workspace.open_write_session() as session:
        session.merge(ReviewSettings(blind_share=fraction))
