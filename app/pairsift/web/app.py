"""The FastAPI application factory."""

import importlib
import pkgutil
from collections.abc import Iterator
from types import ModuleType

from fastapi import APIRouter, FastAPI
from fastapi.staticfiles import StaticFiles

from pairsift.jobs.manager import JobManager
from pairsift.paths import ASSETS_DIRECTORY
from pairsift.schemas.base import ResponseModel
from pairsift.settings import Settings
from pairsift.store.workspace import Workspace
from pairsift.web import api, pages
from pairsift.web.errors import register_error_handlers
from pairsift.web.security.config import SecurityConfig
from pairsift.web.security.middleware import SecurityMiddleware

DESCRIPTION = (
    "An invalid request returns a 4xx status with one line under `detail`. Rows and steps count from 0. "
    "On a shared server, send your link's token as `Authorization: Bearer TOKEN`."
)


class HealthResponse(ResponseModel):
    status: str = "ok"


def create_app(workspace: Workspace, job_manager: JobManager, security: SecurityConfig | None = None) -> FastAPI:
    # FastAPI's docs load from a CDN, so pages/api_docs.py replaces them. Slash redirects would name a proxy's upstream.
    app = FastAPI(
        title="pairsift", description=DESCRIPTION, version="1", docs_url=None, redoc_url=None, redirect_slashes=False
    )
    app.state.security = security or SecurityConfig()
    app.state.workspace, app.state.job_manager, app.state.settings = workspace, job_manager, Settings()
    # Routers are matched in order, and a prefix lets page requests skip the API routers quickly.
    for router in _discover_routers(api):
        app.include_router(router, prefix="/api")
    for router in _discover_routers(pages):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=ASSETS_DIRECTORY / "static"))
    register_error_handlers(app)
    app.add_middleware(SecurityMiddleware, security=app.state.security)

    @app.get("/healthz", name="health", tags=["server"])
    async def check_health() -> HealthResponse:
        """Answers while the server is up."""
        return HealthResponse()

    return app


def _discover_routers(package: ModuleType) -> Iterator[APIRouter]:
    for module in pkgutil.iter_modules(package.__path__):
        yield importlib.import_module(f"{package.__name__}.{module.name}").router
