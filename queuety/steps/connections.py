"""One HTTP client for each event loop, so that steps share connections and nothing else."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx

_clients: dict[asyncio.AbstractEventLoop, tuple[httpx.AsyncClient, AsyncIterator[None]]] = {}
_unlogged = ContextVar("unlogged", default=False)
logging.getLogger("httpx").addFilter(lambda record: not _unlogged.get())


async def shared_client() -> httpx.AsyncClient:
    loop = asyncio.get_running_loop()
    if loop not in _clients:
        client = httpx.AsyncClient(
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),  # or runs would share them
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
            timeout=None,  # each request has one deadline for the whole of it
        )
        _clients[loop] = client, (closer := _close_with(loop))
        await anext(closer)
    return _clients[loop][0]


async def _close_with(loop: asyncio.AbstractEventLoop) -> AsyncIterator[None]:
    """A loop has no shutdown hook, but it does finish its suspended generators."""
    try:
        yield
    finally:
        client, _ = _clients.pop(loop)
        await client.aclose()


@contextmanager
def urls_unlogged() -> Iterator[None]:
    """httpx logs each URL in full, which would put its tokens in the run's log."""
    token = _unlogged.set(True)
    try:
        yield
    finally:
        _unlogged.reset(token)
