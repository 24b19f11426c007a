"""Errors as responses: a page for a browser, and JSON for everything else."""

from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from queuety.errors import DatabaseError, EventRefused, NotFound, Refused
from queuety.web import paths
from queuety.web.api.messages import Problem, Reason
from queuety.web.api.routing import Reply
from queuety.web.pages.rendering import render

_STATUSES = {NotFound: 404, Refused: 409, DatabaseError: 503}


def explain(request: Request, error: Exception) -> Response:
    status, reason = _describe(request, error)
    if "text/html" not in request.headers.get("accept", ""):
        response: Response = Reply(Problem(reason), status)
    elif status == 401:
        back = f"{paths.below_root(request)}?{request.url.query}" if request.method == "GET" else ""
        response = render(request, "sign_in.html", status, back=back.rstrip("?"))
    else:
        heading = HTTPStatus(status).phrase
        response = render(request, "problem.html", status, heading=heading, message=reason.message)
    response.headers.update(getattr(error, "headers", None) or {})
    if status == 405:
        response.headers["Allow"] = _allowed_methods(request)
    return response


def _allowed_methods(request: Request) -> str:
    """The methods of all routes that fit the path. Starlette gives only the first one's."""
    path, routes = paths.below_root(request), request.app.state.routes
    methods = {each for route in routes if route.path_regex.match(path) for each in route.methods}
    return ", ".join(sorted(methods)) or "GET"


def _describe(request: Request, error: Exception) -> tuple[int, Reason]:
    match error:
        case HTTPException():
            phrase, message = HTTPStatus(error.status_code).phrase, error.detail
            if message == phrase:  # Starlette raised it, with no message of ours
                asked = f"{request.method} {paths.below_root(request)}"
                message = f"There is no {asked}. The routes are listed at /api."
            return error.status_code, Reason(phrase.replace(" ", ""), message)
        case RequestValidationError():
            faults = (f"{each['loc'][-1]} is not valid. {each['msg']}." for each in error.errors())
            return 422, Reason("InvalidInput", " ".join(faults))
        case EventRefused():
            facts = error.current_state, error.available_events
            return 409, Reason("EventRefused", str(error), *facts)
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 422)
    return status, Reason(type(error).__name__, str(error))
