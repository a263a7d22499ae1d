"""Security configuration: single-user on loopback, or token login for a team, optionally behind a proxy."""

import re
import secrets
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from pairsift.errors import UserError
from pairsift.store.workspace import PUBLIC_URL_FILE
from pairsift.utils.files import replace_atomically

URL_PATTERN = re.compile(r"https?://(?:[\w.-]+|\[[0-9a-f:]+\])(?::\d{1,5})?(?:/[\w~-][\w.~-]*)*", re.ASCII | re.I)
# The URL of the last shared server, for the links that the `team` commands print.
SERVER_URL_FILE = "last-address"


@dataclass(frozen=True)
class SecurityConfig:
    requires_login: bool = False
    # The server's URL behind a reverse proxy.
    public_url: str = ""
    # The directories from which a request may load a tokenizer or model.
    allowed_directories: tuple[Path, ...] = ()
    # Without `requires_login`, authenticates the owner if the peer uid does not. Regenerated at each start.
    session_token: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)

    @cached_property
    def root_path(self) -> str:
        return urlsplit(self.public_url).path

    @cached_property
    def public_origin(self) -> str:
        """`public_url` as an Origin header: lowercase, with no default port."""
        parts = urlsplit(self.public_url)
        return f"{parts.scheme}://{parts.netloc.lower()}".removesuffix(":443" if parts.scheme == "https" else ":80")


def validate_public_url(text: str) -> str:
    url = text.strip().rstrip("/")
    if not URL_PATTERN.fullmatch(url):
        raise UserError(f"--public-url {text!r} is not a valid URL. Write it as https://lab.example.org/pairsift.")
    return url


def resolve_security_config(
    workspace_root: Path, on_loopback: bool, login: bool | None, public_url: str | None, allowed_paths: list[Path]
) -> SecurityConfig:
    """`login` is None if neither --login nor --no-login was passed. False also deletes the saved public URL."""
    if login is False and (public_url or not on_loopback):
        raise UserError("A non-loopback --host or a --public-url requires the login. Remove --no-login.")
    public_url_path = workspace_root / PUBLIC_URL_FILE
    if login is False:
        public_url_path.unlink(missing_ok=True)
    elif public_url:
        _write_if_changed(public_url_path, validate_public_url(public_url))
    url = validate_public_url(public_url_path.read_text("utf-8")) if public_url_path.exists() else ""
    requires_login = bool(login or url or not on_loopback)
    resolved_directories = [path.expanduser().resolve() for path in allowed_paths]
    if not requires_login and not resolved_directories and Path.cwd().parent != Path.cwd():
        resolved_directories = [Path.cwd().resolve()]
    return SecurityConfig(requires_login, url, tuple(resolved_directories))


def save_server_url(workspace_root: Path, server_url: str) -> None:
    _write_if_changed(workspace_root / SERVER_URL_FILE, server_url)


def load_server_url(workspace_root: Path) -> str | None:
    path = workspace_root / SERVER_URL_FILE
    return path.read_text("utf-8") if path.exists() else None


def build_login_url(server_url: str, token: str) -> str:
    """The token is in the URL fragment, which browsers do not send, so it appears in no server or proxy log."""
    return f"{server_url}/login#token={token}"


def _write_if_changed(path: Path, text: str) -> None:
    """Skip an unnecessary write, so that the server can start on a full disk."""
    if not (path.exists() and path.read_text("utf-8") == text):
        with replace_atomically(path) as temporary_path:
            temporary_path.write_text(text, "utf-8")
