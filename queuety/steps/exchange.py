"""One request and its answer, within a deadline and a size."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

import httpx

from queuety.errors import NotJson
from queuety.masking import union
from queuety.steps.connections import send
from queuety.steps.failures import BadResponse, HttpUnavailable, credentials_mask, status_error
from queuety.steps.options import mask_of
from queuety.steps.outgoing import OutgoingRequest
from queuety.steps.redirects import is_redirect, redirected
from queuety.steps.unpacking import UNPACK_ERRORS, UNPACKERS
from queuety.times import format_duration
from queuety.values import Json, to_json

MAX_BODY_BYTES = 10 * 1024 * 1024
MAX_REDIRECTS = 10
_MOST_QUOTED = 65_536

log = logging.getLogger("queuety.steps.http")

Answer = tuple[int, dict[str, str], Json]


class Exchange:
    def __init__(self, request: OutgoingRequest, ctx: Any) -> None:
        self._requests = [request]  # the first request, then each redirect's
        self._ctx = ctx

    async def run(self, timeout: float) -> Answer:
        """The status, headers and body of a successful answer."""
        try:
            async with asyncio.timeout(timeout):
                return await self._follow()
        except TimeoutError:
            raise HttpUnavailable(
                f"{self._request} took over {format_duration(timeout)}. "
                "If it needs longer, raise `timeout` in the step's `with`."
            ) from None
        except httpx.RequestError as error:
            raise HttpUnavailable(
                f"{self._request} failed: {self._quotable(repr(error))}"
            ) from None

    @property
    def _request(self) -> OutgoingRequest:
        return self._requests[-1]

    async def _follow(self) -> Answer:
        while True:
            async with aclosing(await send(self._request.build())) as response:
                log.info("%s answered %d", self._request, response.status_code)
                if not is_redirect(self._request, response.status_code):
                    return await self._answer(response)
            if len(self._requests) > MAX_REDIRECTS:
                raise BadResponse(f"{self._requests[0]} redirected over {MAX_REDIRECTS} times.")
            self._requests.append(redirected(self._request, response))

    async def _answer(self, response: httpx.Response) -> Answer:
        if not 200 <= response.status_code < 400:
            body = self._quotable(await _error_text(self._request, response))
            is_retry = self._ctx is not None and self._ctx._is_repeat
            raise status_error(self._request, response, body, is_retry)
        content = await _read(self._request, response)
        return (
            response.status_code,
            dict(response.headers),
            _decode(self._request, response, content),
        )

    def _quotable(self, text: str) -> str:
        """The start of a text from the server, as an error may quote it."""
        mask = union([mask_of(self._ctx), *map(credentials_mask, self._requests)])
        return mask.message(mask.head(text, _MOST_QUOTED))


async def _read(request: OutgoingRequest, response: httpx.Response) -> bytes:
    has_body = request.method != "HEAD" and response.status_code not in (204, 304)
    coding = response.headers.get("content-encoding", "").lower()
    # Httpx unpacks each chunk whole, so stacked encodings could exhaust memory before any check.
    if has_body and "," in coding:
        raise BadResponse(f"{request} answered with a body packed twice or more.")
    try:
        if coding not in UNPACKERS:
            return await _collect(request, response.aiter_bytes())
        packed = await _collect(request, response.aiter_raw())
        content = UNPACKERS[coding](packed, MAX_BODY_BYTES + 1) if packed else b""
    except (httpx.DecodingError, *UNPACK_ERRORS) as error:
        raise BadResponse(f"{request} answered with a body that won't unpack: {error}") from None
    _check_size(request, len(content))
    return content


async def _collect(request: OutgoingRequest, chunks: AsyncIterator[bytes]) -> bytes:
    content = bytearray()
    async for chunk in chunks:
        content += chunk
        _check_size(request, len(content))
    return bytes(content)


def _check_size(request: OutgoingRequest, size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise BadResponse(
            f"{request} answered with over {MAX_BODY_BYTES >> 20} MiB. "
            "Ask for it in pages, or download it with a handler of your own."
        )


async def _error_text(request: OutgoingRequest, response: httpx.Response) -> str:
    """An error response's body, or nothing if it is unreadable, so that the status still counts."""
    try:
        return (await _read(request, response)).decode(response.encoding or "utf-8", "replace")
    except (BadResponse, httpx.RequestError, LookupError, ValueError):
        return ""


def _decode(request: OutgoingRequest, response: httpx.Response, content: bytes) -> Json:
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        if content and media_type.endswith(("/json", "+json")):
            return to_json(json.loads(content), "the body")
        return content.decode(response.encoding or "utf-8").removeprefix("\ufeff")
    except (ValueError, LookupError, RecursionError, NotJson) as error:
        raise BadResponse(
            f"{request} answered {response.status_code}, but its body is "
            f"neither JSON nor text of the type it states ({media_type or 'none'}): {error}"
        ) from None
