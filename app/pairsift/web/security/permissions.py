"""Route permissions. Any authenticated user may read; a write route requires the owner unless it is listed here."""

import re

from pairsift.core.roles import Role

SAFE_METHODS = ("GET", "HEAD")

PUBLIC_ROUTES = ["GET /healthz", "GET /login", "POST /login"]
# POST routes that do not modify the workspace.
VIEWER_ROUTES = [
    "POST /logout",
    "POST /api/pairings/preview",
    "POST /api/datasets/{name}/corrections/preview",
    "POST /datasets/{name}/corrections/preview",
    "POST /api/comparisons",
    "POST /comparisons",
    "POST /api/datasets/{name}/exports/preview",
    "POST /datasets/{name}/export/preview",
    "POST /datasets/{name}/export/rules",
    "POST /datasets/{name}/export/recipe",
]
CURATOR_ROUTES = [
    "POST /api/datasets/{name}/queue/next",
    "POST /api/datasets/{name}/decisions",
    "POST /datasets/{name}/decide",
    "POST /api/decisions/file",
    "POST /history/file",
    "POST /history/{decision_id}/undo",
    "POST /api/datasets/{name}/exports",
    "POST /datasets/{name}/export",
    "POST /api/datasets/{name}/views",
    "DELETE /api/views/{view}",
    "PUT /api/datasets/{name}/task-lists/{task_list}",
    "DELETE /api/task-lists/{task_list}",
    "PUT /api/datasets/{name}/fields",
    "DELETE /api/fields/{field}",
    "POST /api/exports/{export_id}/cancel",
]


def get_required_role(method: str, path: str) -> Role | None:
    """Return None for a public route."""
    route = f"{'GET' if method in SAFE_METHODS else method} {path}"
    if route in PUBLIC_ROUTES:
        return None
    if method in SAFE_METHODS or _matches_route(VIEWER_ROUTES, route):
        return "viewer"
    return "curator" if _matches_route(CURATOR_ROUTES, route) else "owner"


def _matches_route(templates: list[str], route: str) -> bool:
    return re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", "|".join(templates)), route) is not None
