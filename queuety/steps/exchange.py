"""One request and its answer, within a deadline and a size."""

import asyncio
import json
import logging
from collections.abc import Collection
from contextlib import aclosing, suppress
from typing import Any

import httpx

from queuety.errors import BadArgument
from queuety.steps.connections import shared_client, urls_unlogged
from queuety.steps.failures import BadResponse, HttpUnavailable, describe, status_error
from queuety.times import format_duration
from queuety.values import Json

MAX_BODY_BYTES = 10 * 1024 * 1024
MAX_REDIRECTS = 10

log = logging.getLogger("queuety.steps.http")


async def exchange(
    method: str, url: str, params: Any, headers: dict[str, str], timeout: float, **body: Any
) -> tuple[int, dict[str, str], Json]:
    """The status, headers and body of a successful answer."""
    client = await shared_client()
    request = client.build_request(method, _url(url, params), headers=headers, **body)
    try:
        async with asyncio.timeout(timeout):
            response, content = await _follow(client, request, headers)
    except TimeoutError:
        raise HttpUnavailable(
            f"{describe(request)} took over {format_duration(timeout)}. "
            "If it needs longer, raise `timeout` in the step's `with`."
        ) from None
    except httpx.RequestError as error:
        raise HttpUnavailable(f"{describe(request)} failed: {error!r}") from None
    log.info("%s answered %d", describe(request), response.status_code)
    if response.is_error:
        raise status_error(request, response, content)
    return response.status_code, dict(response.headers), _decode(response, content)


def _url(text: str, params: Any) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 65536:
            return url.copy_merge_params(params) if params else url
    raise BadArgument("`url` is not an HTTP address. Write it as https://host/path.")


async def _follow(
    client: httpx.AsyncClient, request: httpx.Request, own_headers: Collection[str]
) -> tuple[httpx.Response, bytes]:
    """httpx would read a redirect's body with no limit, and pass API keys to other hosts."""
    for _ in range(MAX_REDIRECTS + 1):
        with urls_unlogged():
            response = await client.send(request, stream=True)
        async with aclosing(response):
            content = await _read(response)
        if response.next_request is None:
            return response, content
        if not _is_same_site(request.url, response.next_request.url):
            for name in set(own_headers) - {"accept", "content-type", "user-agent", "host"}:
                response.next_request.headers.pop(name, None)
        request = response.next_request
    raise BadResponse(f"{describe(request)} redirected over {MAX_REDIRECTS} times.")


def _is_same_site(old: httpx.URL, new: httpx.URL) -> bool:
    return old.netloc == new.netloc and new.scheme in (old.scheme, "https")


async def _read(response: httpx.Response) -> bytes:
    # httpx unpacks each chunk whole, so layers would multiply its size before it is counted.
    if "," in response.headers.get("content-encoding", ""):
        raise BadResponse(
            f"{describe(response.request)} answered with a body packed twice or more."
        )
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > MAX_BODY_BYTES:
            raise BadResponse(
                f"{describe(response.request)} answered with over {MAX_BODY_BYTES >> 20} MiB. "
                "Ask for it in pages, or download it with a handler of your own."
            )
    return bytes(content)


def _decode(response: httpx.Response, content: bytes) -> Json:
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        if content and media_type.endswith(("/json", "+json")):
            return json.loads(content)
        return content.decode(response.encoding or "utf-8").removeprefix("\ufeff")
    except (ValueError, LookupError, RecursionError) as error:
        raise BadResponse(
            f"{describe(response.request)} answered {response.status_code}, but its body is "
            f"neither JSON nor text of the type it states ({media_type or 'none'}): {error}"
        ) from None
