"""Users and their roles on a server."""

from dataclasses import dataclass
from typing import Literal, get_args

Role = Literal["viewer", "curator", "owner"]
# In ascending order: each role has the permissions of those before it.
ROLES: tuple[Role, ...] = get_args(Role)


@dataclass(frozen=True)
class User:
    name: str
    role: Role

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    @property
    def is_owner(self) -> bool:
        return self.has_role("owner")

    @property
    def can_decide(self) -> bool:
        return self.has_role("curator")
