"""Login and logout: a token is exchanged for a session cookie."""

from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from pairsift.web.security.authentication import authenticate_token, set_session_cookie
from pairsift.web.templating import render_template
from pairsift.web.urls import create_redirect

router = APIRouter()


@router.get("/login")
def show_login_page(request: Request) -> Response:
    return render_template(request, "team/sign_in.html")


@router.post("/login")
def log_in_user(request: Request, token: Annotated[str, Body(embed=True)]) -> Response:
    if request.state.user and not request.app.state.security.requires_login:
        return JSONResponse({"name": request.state.user.name})
    user = authenticate_token(request, token)
    if user is None:
        raise HTTPException(401, "This link was revoked, replaced or cut short. Ask the owner for a new one.")
    response = JSONResponse({"name": user.name})
    set_session_cookie(request, response, token)
    return response


@router.post("/logout")
def log_out_user(request: Request) -> Response:
    response = create_redirect(request, "/login")
    set_session_cookie(request, response, None)
    response.headers["Clear-Site-Data"] = '"cache"'  # the browser cache contains screenshots
    return response
