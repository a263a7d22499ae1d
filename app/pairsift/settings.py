"""Settings from PAIRSIFT_* environment variables."""

import getpass
from pathlib import Path

import platformdirs
from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

# The Dockerfile's PAIRSIFT_CURATOR.
CONTAINER_CURATOR = "owner"


def _get_system_username() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return "curator"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PAIRSIFT_", env_ignore_empty=True)

    workspace: Path = Field(default_factory=lambda: platformdirs.user_data_path("pairsift", appauthor=False))
    curator: str = Field(default_factory=_get_system_username)
    judge_api_key: SecretStr | None = None

    def get_default_curators(self) -> set[str]:
        """Return the curator names that are defaults, which other people's machines may use too."""
        configured_names = {self.curator} if "curator" in self.model_fields_set else set()
        return ({_get_system_username()} - configured_names) | {CONTAINER_CURATOR}
