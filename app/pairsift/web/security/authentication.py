"""Authentication: a loopback client by its OS user (peer uid), any other by Bearer token or session cookie."""

import secrets
import zlib

from fastapi import Request, Response

from pairsift.core.roles import User
from pairsift.store.team import find_user_by_token
from pairsift.web.security.config import SecurityConfig
from pairsift.web.security.peer_uid import is_process_uid

COOKIE_MAX_AGE_S = 90 * 24 * 3600


def authenticate_request(request: Request) -> User | None:
    state = request.app.state
    if not state.security.requires_login and is_process_uid(getattr(request.state, "peer_uid", None)):
        return User(state.settings.curator, "owner")
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    # The Authorization header may hold a proxy's Basic credentials, in addition to the cookie.
    token = bearer.strip() if scheme.lower() == "bearer" else request.cookies.get(_get_cookie_name(request))
    return authenticate_token(request, token) if token else None


def authenticate_token(request: Request, token: str) -> User | None:
    state = request.app.state
    if state.security.requires_login:
        return find_user_by_token(state.workspace, token)
    is_valid = secrets.compare_digest(token.encode(errors="replace"), state.security.session_token.encode())
    return User(state.settings.curator, "owner") if is_valid else None


def set_session_cookie(request: Request, response: Response, token: str | None) -> None:
    """A `token` of None deletes the cookie."""
    security: SecurityConfig = request.app.state.security
    response.set_cookie(
        _get_cookie_name(request),
        token or "",
        max_age=COOKIE_MAX_AGE_S if token else 0,
        path=security.root_path or "/",
        # Origin gives the browser's scheme, even behind a proxy.
        secure=request.headers.get("origin", security.public_url).startswith("https:"),
        httponly=True,
        # Not strict, so that links from other sites open signed in. SecurityMiddleware rejects cross-site writes.
        samesite="lax",
    )


def _get_cookie_name(request: Request) -> str:
    """Cookies ignore ports, so the name is unique to the workspace."""
    return f"pairsift-{zlib.crc32(bytes(request.app.state.workspace.root)):08x}"
