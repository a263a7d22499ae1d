"""URL building and redirects."""

from urllib.parse import quote, urlencode

from fastapi import Request, Response


def add_query_string(path: str, /, **query: object) -> str:
    parameters = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(parameters, doseq=True, safe=':,')}" if parameters else path


def build_dataset_path(name: str | None, suffix: str = "", /, **query: object) -> str:
    return add_query_string(f"/datasets/{quote(name or '', safe='')}{suffix}", **query)


def get_root_path(request: Request) -> str:
    """Return the URL prefix under which a reverse proxy serves the app, or ""."""
    return str(request.scope.get("root_path", ""))


def create_redirect(request: Request, path: str) -> Response:
    """Redirect the full page, also for an htmx request."""
    if "hx-request" in request.headers:
        return Response(headers={"HX-Redirect": get_root_path(request) + path})
    return Response(status_code=303, headers={"Location": get_root_path(request) + path})
