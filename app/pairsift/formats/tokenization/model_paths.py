"""Distinguishing a local model directory from a Hub id, and reporting a failure to load either."""

from contextlib import suppress
from pathlib import Path

lazy import httpx2
lazy from huggingface_hub import errors, model_info

from pairsift.errors import UserError

HUB_TIMEOUT_S = 5


def resolve_model_directory(id_or_directory: str, noun: str) -> Path | None:
    """Return None for a Hub id. A mistyped path raises `UserError`, so that it is not sent to the Hub."""
    path = Path(id_or_directory).expanduser()
    if path.is_dir():
        return path.resolve()
    has_local_parent = path.parent.name and path.parent.is_dir()
    if path.exists() or path.is_absolute() or id_or_directory.startswith(".") or has_local_parent:
        raise UserError(f"{id_or_directory} is not a directory. Pass a {noun}'s directory or its Hub id.")
    return None


def require_existing_model(id_or_directory: str, noun: str) -> None:
    """Raise `UserError` unless it is a directory or a model on the Hub. Offline, a well-formed id is accepted."""
    if resolve_model_directory(id_or_directory, noun):
        return
    with suppress(httpx2.HTTPError, ConnectionError):
        try:
            model_info(id_or_directory, timeout=HUB_TIMEOUT_S)
        except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
            message = f"The {noun} {id_or_directory} is not a directory and was not found on the Hub."
            raise UserError(f"{message} Check the spelling; for a private model set HF_TOKEN.") from error


def create_load_error(noun: str, id_or_directory: str, error: Exception) -> UserError:
    message = f"The {noun} {id_or_directory} could not be loaded ({summarize_error(error)})."
    return UserError(f"{message} Check the directory or id, the network and HF_TOKEN.")


def summarize_error(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
