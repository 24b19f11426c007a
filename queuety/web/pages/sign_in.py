"""Trades the token for a cookie."""

from fastapi import APIRouter, Request, Response

from queuety.web.access import COOKIE, SESSION_SECONDS, Access
from queuety.web.bodies import Form
from queuety.web.pages.rendering import redirect, render
from queuety.web.paths import root

router = APIRouter()


@router.get("/sign-in")
def ask(request: Request) -> Response:
    if request.app.state.access.admits(request):
        return redirect(request, "/")
    return render(request, "sign_in.html", back="")


@router.post("/sign-in")
def sign_in(request: Request, form: Form) -> Response:
    access: Access = request.app.state.access
    back = form.get("back", "")
    if not access.is_token(form.get("token", "").encode()):
        return render(request, "sign_in.html", 401, back=back, wrong=True)
    stays_here = back.startswith("/") and back[1:2].isalpha()
    response = redirect(request, back if stays_here else "/")
    response.set_cookie(
        COOKIE,
        access.new_session(),
        SESSION_SECONDS,
        path=root(request) or "/",
        secure=request.url.scheme == "https",
        httponly=True,
        samesite="lax",  # so that a link to a run works from a chat or a mail
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = redirect(request, "/sign-in")
    response.delete_cookie(COOKIE, path=root(request) or "/")
    return response
