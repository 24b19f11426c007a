"""What every request passes through, and what every response is given."""

from fastapi import HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from queuety.web import paths
from queuety.web.access import Access
from queuety.web.bodies import check_declared_size
from queuety.web.problems import explain

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request({**scope, "path": paths.for_routing(scope)})
        path = paths.below_root(request)
        is_static = path.startswith("/static/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"Cache-Control": "no-cache" if is_static else "no-store"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        answer = self.app
        try:
            self._check(request, is_public=is_static or path == "/sign-in")
        except HTTPException as refusal:
            answer = explain(request, refusal)
        return await answer(request.scope, receive, send_with_headers)

    def _check(self, request: Request, is_public: bool) -> None:
        self.access.check_source(request)
        if not (is_public or self.access.admits(request)):
            message = "This needs the server's token, sent as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        check_declared_size(request)
