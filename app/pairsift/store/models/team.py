"""Team members and review settings."""

from sqlmodel import Field, SQLModel

from pairsift.store.models.base import get_timestamp


class Member(SQLModel, table=True):
    """A revoked member's row stays, since decisions refer to the name."""

    name: str = Field(primary_key=True)
    # owner, curator or viewer
    role: str
    # Null once revoked.
    token_hash: str | None = Field(default=None, unique=True)
    issued_at: str = Field(default_factory=get_timestamp)


class ReviewSettings(SQLModel, table=True):
    """A single row: like decisions, the settings apply to the entire workspace."""

    __tablename__ = "review_settings"

    id: int = Field(default=1, primary_key=True)
    blind_share: float = 0
