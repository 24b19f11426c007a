"""The `http` handler: its options and its result."""

import re
from typing import Any, TypedDict
from uuid import NAMESPACE_URL, uuid5

from queuety.errors import BadArgument, InvalidInput
from queuety.steps.options import Fields, Scalar, checked, text_mapping, with_only
from queuety.times import parse_duration
from queuety.values import Json

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NOT_GIVEN: Any = object()  # marks an absent option, since a template may give null


class HttpResult(TypedDict):
    status: int
    headers: dict[str, str]
    body: Any


@with_only
async def http(
    url: str,
    method: str | None = None,
    params: Fields | None = None,
    headers: dict[str, Scalar] | None = None,
    json: Json = _NOT_GIVEN,
    form: Fields | None = _NOT_GIVEN,
    body: str | None = _NOT_GIVEN,
    timeout: str | float = "30s",
    ctx: Any = None,
) -> HttpResult:
    """Send one request. Faults that may pass fail the attempt, and the others fail the step."""
    from queuety.steps.body import TYPE_HEADERS, body_option, encoded  # httpx is slow to import
    from queuety.steps.exchange import Exchange
    from queuety.steps.outgoing import OutgoingRequest, target

    bodies = {"json": json, "form": form, "body": body}
    given = {name: value for name, value in bodies.items() if value is not _NOT_GIVEN}
    method = _method(method) if method else None
    sent_headers, payload = _headers(headers), None
    if option := body_option(given, method):
        sent_headers = TYPE_HEADERS.get(option, {}) | sent_headers
        payload = encoded(option, given[option], sent_headers.get("content-type", ""))
    method = method or ("POST" if option else "GET")
    request = OutgoingRequest(
        method,
        target(checked("url", url, str), checked("params", params, Fields | None)),
        sent_headers,
        payload,
        _idempotency_key(method, ctx),
    )
    status, response_headers, content = await Exchange(request, ctx).run(_seconds(timeout))
    return HttpResult(status=status, headers=response_headers, body=content)


def _method(method: object) -> str:
    if not isinstance(method, str) or not _TOKEN.fullmatch(method):
        raise BadArgument(f"`method` is {method!r}. Write one word, such as GET or POST.")
    return method.upper()


def _headers(given: object) -> dict[str, str]:
    written = text_mapping("headers", given)
    headers = {name.lower(): value.strip() for name, value in written.items()}
    if len(headers) < len(written):
        raise BadArgument("Two names in `headers` differ only in case. Join their values in one.")
    for name, value in headers.items():
        if not _TOKEN.fullmatch(name):
            raise BadArgument("A name in `headers` is not one word. Write each as Name: value.")
        if not (value.isascii() and value.isprintable()):
            raise BadArgument(f"The header {name} must be one line of ASCII. Percent-encode it.")
    return headers


def _idempotency_key(method: str, ctx: Any) -> str | None:
    """Lets a server that knows the header tell a retry from a second request."""
    if ctx is None or method not in ("POST", "PATCH"):
        return None
    return str(uuid5(NAMESPACE_URL, ctx.key))


def _seconds(timeout: object) -> float:
    try:
        return parse_duration(timeout)
    except InvalidInput as error:
        raise BadArgument(f"`timeout`: {error}") from None
