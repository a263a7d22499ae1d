"""Exception handlers. An error is returned as JSON, an HTML page or an htmx notice, as the request asks."""

import sqlite3

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException
from starlette.middleware.errors import ServerErrorMiddleware

from pairsift.core.trajectories.metadata import replace_surrogates
from pairsift.errors import ConflictError, NotFoundError, UserError
from pairsift.store.datasets import UnpairedDatasetError, find_ready_dataset
from pairsift.utils.error_messages import DISK_FULL_MESSAGE, format_expected_error
from pairsift.web.security.path_redaction import redact_text
from pairsift.web.templating import is_fragment_request, render_template
from pairsift.web.urls import build_dataset_path, create_redirect

NOT_FOUND_MESSAGE = "There is nothing at this address."
INTERNAL_ERROR_MESSAGE = "This is a bug in pairsift. The server's log says where, and nothing that was saved is lost."
STATUS_CODES: dict[type[Exception], int] = {NotFoundError: 404, ConflictError: 409, UserError: 400}
STATUS_CODES |= {RequestValidationError: 422, ValidationError: 422}
HANDLED_EXCEPTIONS: tuple[type[Exception], ...] = (*STATUS_CODES, HTTPException, OSError, DBAPIError, sqlite3.Error)


def register_error_handlers(app: FastAPI) -> None:
    for error_type in HANDLED_EXCEPTIONS:
        app.add_exception_handler(error_type, handle_exception)
    # FastAPI's default one runs outside SecurityMiddleware, whose headers every response needs.
    app.add_middleware(ServerErrorMiddleware, handler=_handle_internal_error)


def _handle_internal_error(request: Request, error: Exception) -> Response:
    """The exception text may be sensitive, so it appears only in the log, which Starlette writes."""
    return _create_error_response(request, 500, INTERNAL_ERROR_MESSAGE, {})


def handle_exception(request: Request, error: Exception) -> Response:
    if isinstance(error, UnpairedDatasetError) and _accepts_html(request) and request.method == "GET":
        return create_redirect(request, build_dataset_path(error.name, "/runs"))
    headers = {}
    if isinstance(error, HTTPException):
        status, headers = error.status_code, dict(error.headers or {})
        message = NOT_FOUND_MESSAGE if status == 404 else error.detail
    elif _accepts_html(request) and _is_path_parameter_error(error):
        status, message = 404, NOT_FOUND_MESSAGE
    elif explanation := format_expected_error(error):
        default_status = 507 if explanation == DISK_FULL_MESSAGE else 503
        status = next((code for base, code in STATUS_CODES.items() if isinstance(error, base)), default_status)
        message = redact_text(request.state.user, replace_surrogates(explanation))
    else:
        raise error
    return _create_error_response(request, status, message, headers)


def _create_error_response(request: Request, status: int, message: str, headers: dict[str, str]) -> Response:
    if is_fragment_request(request):
        headers |= {"HX-Retarget": "#notices", "HX-Reswap": "innerHTML", "HX-Push-Url": "false"}
        return render_template(request, "parts/notice.html", status, headers, message=message)
    if _accepts_html(request):
        # The base layout needs a user.
        template = "error.html" if request.state.user else "team/sign_in.html"
        # Show the dataset's tabs after an invalid row or filter.
        name = request.state.user and status < 500 and request.path_params.get("name")
        dataset = find_ready_dataset(request.app.state.workspace, name) if name else None
        return render_template(request, template, status, headers, message=message, code=status, dataset=dataset)
    return JSONResponse({"detail": message}, status, headers)


def _accepts_html(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def _is_path_parameter_error(error: Exception) -> bool:
    return isinstance(error, RequestValidationError) and any(detail["loc"][0] == "path" for detail in error.errors())
