"""Templates, and how they write values. All that they write is escaped."""

from collections.abc import Iterable
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import msgspec
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from queuety.times import format_duration, iso, parse_timestamp
from queuety.values import Json, dumps, encode, printable
from queuety.web import paths


def render(request: Request, template: str, code: int = 200, /, **values: Any) -> HTMLResponse:
    page = _templates.get_template(template).render(
        root=paths.root(request),
        here=paths.below_root(request),
        has_token=request.app.state.access.token is not None,
        **values,
    )
    return HTMLResponse(printable(page), code)


def redirect(request: Request, path: str) -> RedirectResponse:
    return RedirectResponse(paths.root(request) + path, HTTPStatus.SEE_OTHER)


def query(parameters: dict[str, Any], **changes: Any) -> str:
    return "?" + urlencode({k: v for k, v in (parameters | changes).items() if v not in (None, "")})


def pretty(value: Json) -> str:
    return msgspec.json.format(encode(value), indent=2).decode()


def as_stream(chunks: Iterable[Json]) -> str:
    """Pieces of text run together, as a model's tokens should. Anything else gets a line."""
    return "".join(each if isinstance(each, str) else f"{dumps(each)}\n" for each in chunks)


def relative(time: str) -> str:
    seconds = parse_timestamp(time) - datetime.now(UTC).timestamp()
    if abs(seconds) < 1:
        return "just now"
    span = format_duration(round(abs(seconds)))
    return f"in {span}" if seconds > 0 else f"{span} ago"


_templates = Environment(
    loader=PackageLoader("queuety.web"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "as_stream": as_stream,
    "duration": lambda seconds: format_duration(round(max(seconds, 0), 4)),
    "iso": iso,
    "number": "{:,}".format,
    "pretty": pretty,
    "query": query,
    "relative": relative,
    "seconds": parse_timestamp,
    "segment": paths.segment,
}
