"""Request and response models for team members and their sign-in links."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from pairsift.schemas.base import ResponseModel
from pairsift.store.models.team import Member


class NewMember(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    name: str = Field(description="The name that their decisions will bear.")
    role: Literal["curator", "viewer"] = "curator"


class MemberResponse(ResponseModel):
    name: str
    role: str
    issued_at: str
    revoked: bool

    @classmethod
    def from_member(cls, member: Member) -> Self:
        return cls(name=member.name, role=member.role, issued_at=member.issued_at, revoked=member.token_hash is None)


class MemberLink(ResponseModel):
    name: str
    token: str
    link: str


class RevokedMember(ResponseModel):
    revoked: str
