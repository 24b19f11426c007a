"""The OpenAPI document, and a page that lists its routes."""

from functools import cache
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from fastapi.openapi.utils import get_openapi

from queuety.values import JsonObject
from queuety.web.api import inspecting, operating, steering
from queuety.web.api.routing import SCHEMAS, Reply
from queuety.web.pages.rendering import render
from queuety.web.paths import root

router = APIRouter(include_in_schema=False)


@router.get("/openapi.json")
@router.get("/api/openapi.json")
def openapi(request: Request) -> Reply:
    """The document, with the prefix and the need for a token of this application."""
    security: list[JsonObject] = [{"token": []}] if request.app.state.access.token else []
    return Reply({**_document(), "servers": [{"url": root(request) or "/"}], "security": security})


@router.get("/api")
def reference(request: Request) -> Response:
    operations = [
        {**operation, "method": method.upper(), "path": path, "tag": operation["tags"][0]}
        for path, methods in sorted(_document()["paths"].items())
        for method, operation in methods.items()
    ]
    return render(request, "api.html", operations=operations, schemas=SCHEMAS)


@cache
def _document() -> JsonObject:
    document = get_openapi(
        title="queuety",
        version=version("queuety"),
        description="Start, steer and inspect durable workflows and state machines.",
        routes=[*steering.router.routes, *inspecting.router.routes, *operating.router.routes],
    )
    for methods in document["paths"].values():
        for operation in methods.values():
            for parameter in operation.get("parameters", ()):
                _drop_null(parameter["schema"])
    token = {"type": "http", "scheme": "bearer"}
    return {**document, "components": {"schemas": SCHEMAS, "securitySchemes": {"token": token}}}


def _drop_null(schema: JsonObject) -> None:
    """Remove `null` from an optional parameter's schema, since a URL can't say null."""
    if choices := schema.pop("anyOf", None):
        schema.update(choices[0])
