"""Puts the application together."""

from collections.abc import Iterable
from pathlib import Path

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from queuety.client import Queuety
from queuety.client.debugging import Debugger
from queuety.errors import QueuetyError
from queuety.web import prometheus
from queuety.web.access import Access
from queuety.web.api import document, inspecting, operating, steering
from queuety.web.bodies import MAX_BODY_BYTES
from queuety.web.gate import Gate
from queuety.web.pages import actions, debugger, lists, sign_in
from queuety.web.problems import explain

_ROUTES = (steering, inspecting, operating, document, prometheus, lists, debugger, actions, sign_in)


def create_app(
    q: Queuety,
    token: str | None = None,
    *,
    allowed_hosts: Iterable[str] = (),
    external_auth: bool = False,
    max_body_bytes: int = MAX_BODY_BYTES,
) -> FastAPI:
    """An ASGI application, to serve as it is or to mount under any prefix.

    Without a `token` it answers only this machine, unless `external_auth` says that whatever
    stands in front of it checks who is asking. `allowed_hosts` are the names by which it is
    reached, besides `localhost`.
    """
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.client, app.state.debugger = q, Debugger(q.histories)
    app.state.access = access = Access(token, allowed_hosts, external_auth)
    app.state.max_body_bytes = max_body_bytes
    app.state.routes = [route for module in _ROUTES for route in module.router.routes]
    for module in _ROUTES:
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (QueuetyError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, explain)
    app.add_middleware(Gate, access=access)
    return app
