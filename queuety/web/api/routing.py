"""Joins FastAPI's routes to msgspec, which encodes the client's results and has their schemas."""

from collections.abc import Generator
from functools import cache
from itertools import chain
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from queuety.errors import InvalidInput, did_you_mean
from queuety.values import JsonObject, encode
from queuety.web.api.messages import Problem

Run = Annotated[str, Path(description="A run's id, or NAME:KEY.")]
Name = Annotated[str, Path(description="The name of a workflow or a machine.")]
JSON = "application/json"
SCHEMAS: JsonObject = {}  # by name, each JSON Schema that a route refers to

_PROBLEMS = {
    401: "The token is missing or wrong.",
    403: "The host, the origin or the machine is not allowed.",
    404: "There is no such thing.",
    422: "The request is not valid.",
    503: "The database can't be reached.",
}
_PROBLEMS_OF_CHANGES = {
    409: "The run is in no state for it, or two keys disagree.",
    413: "The body is too large.",
}


class Reply(Response):
    media_type = JSON

    def render(self, content: Any) -> bytes:
        return encode(content)


class StreamedReply(StreamingResponse):
    """JSON that is sent as it is made."""

    def __init__(self, chunks: Generator[bytes, None, None], headers: dict[str, str]) -> None:
        self._chunks = chunks
        first = next(chunks)  # before the headers are sent, an error can still have its status
        super().__init__(chain([first], chunks), headers=headers, media_type=JSON)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._chunks.close()  # gives back what it has borrowed, even if the client has left


def new_router(tag: str) -> APIRouter:
    return APIRouter(
        prefix="/api",
        tags=[tag],
        dependencies=[Depends(_refuse_unknown_parameters)],
        generate_unique_id_function=lambda route: route.name,
    )


def reads(result: Any, *media_types: str) -> dict[str, Any]:
    """A route's options, for the document. With `media_types`, the result comes as one of those."""
    return _options(200, result, media_types or (JSON,), _PROBLEMS)


def changes(result: Any, body: Any = None, status: int = 200) -> dict[str, Any]:
    options = _options(status, result, (JSON,), _PROBLEMS | _PROBLEMS_OF_CHANGES)
    if body is not None:
        required = hasattr(body, "__struct_fields__") and any(
            field.required for field in msgspec.structs.fields(body)
        )
        content = {JSON: {"schema": _schema(body)}}
        options["openapi_extra"] = {"requestBody": {"required": required, "content": content}}
    return options


def _options(
    status: int, result: Any, media_types: tuple[str, ...], problems: dict[int, str]
) -> dict[str, Any]:
    responses = {status: {"content": {each: {"schema": _schema(result)} for each in media_types}}}
    problem = {"content": {JSON: {"schema": _schema(Problem)}}}
    refusals = {code: {"description": why, **problem} for code, why in problems.items()}
    return {"status_code": status, "response_class": Response, "responses": responses | refusals}


@cache
def _schema(shape: Any) -> JsonObject:
    (schema,), components = msgspec.json.schema_components(
        [shape], schema_hook=_record_schema, ref_template="#/components/schemas/{name}"
    )
    SCHEMAS.update(components)
    return schema


def _record_schema(_: type) -> JsonObject:
    return {"type": "object", "required": ["kind"], "properties": {"kind": {"type": "string"}}}


async def _refuse_unknown_parameters(request: Request) -> None:
    """FastAPI ignores unknown parameters, so a misspelt filter would give every run."""
    known = [field.alias for field in request.scope["route"].dependant.query_params]
    for name in request.query_params:
        if name not in known:
            hint = did_you_mean(name, known) or f" It takes: {', '.join(known) or 'none'}."
            raise InvalidInput(f"This route has no parameter {name!r}.{hint}")
        if len(request.query_params.getlist(name)) > 1:
            raise InvalidInput(f"The parameter {name!r} is given more than once.")
