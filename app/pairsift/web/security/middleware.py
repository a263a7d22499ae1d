"""Middleware for every request: CSRF and DNS rebinding checks, authentication, authorization, security headers."""

from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pairsift.web.errors import HANDLED_EXCEPTIONS, handle_exception
from pairsift.web.security import request_limits as limits
from pairsift.web.security.authentication import authenticate_request
from pairsift.web.security.config import SecurityConfig
from pairsift.web.security.permissions import SAFE_METHODS, get_required_role
from pairsift.web.sockets import is_loopback

# blob: is for the screenshots that the review page scales in the browser.
CSP = b"default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
SECURITY_HEADERS = [
    (b"content-security-policy", CSP),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]
PROXY_HEADERS = {"forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"}
LOGIN_REQUIRED_MESSAGE = "You are not signed in. Open your link, or send its token as a Bearer header."
UNIDENTIFIED_PEER_MESSAGE = (
    "This server admits only the OS user who started it, and this connection is not attributed to that user. "
    "If it is your server, send the token in the workspace's file token-PORT as a Bearer header."
)
ROLE_REQUIRED_MESSAGES = {
    "curator": "Your link only lets you read. Ask the owner for a curator's link.",
    "owner": "Only the owner may do this.",
}


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, security: SecurityConfig) -> None:
        self.app, self.security = app, security

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("Cache-Control", "private, no-cache")
                headers.raw.extend(SECURITY_HEADERS)
            await send(message)

        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        path = _apply_root_path(scope, self.security.root_path)
        request = Request(scope, receive)
        request.state.user = None
        try:
            receive = await self._authorize_request(request, path)
        except ClientDisconnect:
            return
        except HANDLED_EXCEPTIONS as error:
            await handle_exception(request, error)(scope, receive, send_with_headers)
        else:
            await self.app(scope, receive, send_with_headers)

    async def _authorize_request(self, request: Request, path: str) -> Receive:
        """Raise `HTTPException` if the request is not allowed. Return the `receive` callable for the route."""
        _require_same_site(request, self.security)
        if path.startswith("/static/"):  # static files contain no data, and the login page needs them
            return request.receive
        if not self.security.requires_login:
            _require_direct_loopback(request)
        user = request.state.user = authenticate_request(request)
        if required_role := get_required_role(request.method, path):
            if user is None:
                message = LOGIN_REQUIRED_MESSAGE if self.security.requires_login else UNIDENTIFIED_PEER_MESSAGE
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
            if not user.has_role(required_role):
                raise HTTPException(403, ROLE_REQUIRED_MESSAGES[required_role])
        if request.method == "PUT" and path.startswith("/api/uploads/"):
            return limits.limit_body_size(request, limits.MAX_UPLOAD_BYTES)
        receive = limits.limit_body_size(request, limits.MAX_BODY_BYTES if user else limits.MAX_ANONYMOUS_BODY_BYTES)
        fields: list[tuple[str, object]] = [*request.query_params.multi_items()]
        if request.method not in SAFE_METHODS:
            limited_request = Request(request.scope, receive)
            fields += await limits.parse_body_fields(limited_request)
            receive = limits.replay_body(await limited_request.body(), request.receive)
        if user and (names := limits.find_model_names(fields)):
            workspace, allowed_directories = request.app.state.workspace, self.security.allowed_directories
            await run_in_threadpool(limits.authorize_model_names, workspace, user, names, allowed_directories)
        return receive


def _apply_root_path(scope: Scope, root: str) -> str:
    """Mount the request under `root`, whether or not the proxy stripped it, and return the path without it."""
    path: str = scope["path"]
    if root:
        path = (path.removeprefix(root) or "/") if f"{path}/".startswith(f"{root}/") else path
        scope["root_path"], scope["path"] = root, root + path
    return path


def _require_direct_loopback(request: Request) -> None:
    """A proxy or a browser that runs under the owner's uid must not lend that uid to other clients."""
    # A default nginx adds no header and rewrites Host, but it uses HTTP/1.0, which no browser does.
    if not PROXY_HEADERS.isdisjoint(request.headers) or request.scope.get("http_version") == "1.0":
        raise HTTPException(403, "This came through a proxy, and the server has no login. Start it with --public-url.")
    try:
        name = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name):  # DNS rebinding
        raise HTTPException(403, "Open pairsift as localhost or 127.0.0.1. To share it, use --host or --public-url.")


def _require_same_site(request: Request, security: SecurityConfig) -> None:
    """Allow other origins, including other ports of this host, only top-level navigation."""
    headers = request.headers
    host, origin = headers.get("host", ""), headers.get("origin")
    is_cross_site = origin not in (None, f"http://{host}", f"https://{host}") and not (
        security.public_url and origin == security.public_origin
    )
    is_cross_site |= headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if is_cross_site and not (request.method in SAFE_METHODS and headers.get("sec-fetch-mode") == "navigate"):
        raise HTTPException(403, "Requests from other sites are refused. Behind a proxy, check --public-url.")
