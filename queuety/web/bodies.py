"""Reads requests' bodies, up to a limit."""

from typing import Annotated, TypeVar
from urllib.parse import parse_qsl

import msgspec
from fastapi import Depends, HTTPException, Request

from queuety.errors import InvalidInput
from queuety.values import Json, loads

S = TypeVar("S", bound=msgspec.Struct)

MAX_BODY_BYTES = 8 * 1024 * 1024
_MOST_FIELDS = 1000


def check_declared_size(request: Request) -> None:
    if (declared := request.headers.get("content-length", "")).isdecimal():
        _check_size(request, float(declared))


def _check_size(request: Request, size: float) -> None:
    if size > (limit := request.app.state.max_body_bytes):
        raise HTTPException(413, f"The body is over the limit of {limit:,} bytes.")


async def _text(request: Request) -> str:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        _check_size(request, len(body))
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"The body is not UTF-8, from byte {error.start} on.") from None


Text = Annotated[str, Depends(_text)]


def parse(text: str, what: str) -> Json:
    """Parse JSON. Empty text stands for `{}`."""
    try:
        return loads(text.strip() or "{}")
    except msgspec.DecodeError as error:
        raise InvalidInput(f"{what} is not JSON. {error}.") from None
    except RecursionError:
        raise InvalidInput(f"{what} is nested too deeply.") from None


def parse_as(text: str, shape: type[S]) -> S:
    body = parse(text, "The body")
    if isinstance(body, dict):  # JSON Schema counts 7.0 as an integer, and msgspec doesn't
        body |= {k: int(v) for k, v in body.items() if isinstance(v, float) and v.is_integer()}
    try:
        return msgspec.convert(body, shape)
    except msgspec.ValidationError as error:
        fields = ", ".join(shape.__struct_fields__)
        raise InvalidInput(f"The body is not valid: {error!s:.300}. It takes: {fields}.") from None


def _form(text: Text) -> dict[str, str]:
    try:
        fields = parse_qsl(text, keep_blank_values=True, max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise InvalidInput(f"A form may have up to {_MOST_FIELDS:,} fields.") from None
    return dict(fields)


Form = Annotated[dict[str, str], Depends(_form)]
