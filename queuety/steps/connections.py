"""Connection pools for each event loop, so that steps share connections and nothing else.

They are httpx's transports. Its client would also keep cookies, log each URL with its tokens, and
turn redirected writes into reads.
"""

import asyncio
from collections.abc import AsyncIterator
from urllib.request import getproxies

import httpx

from queuety.steps.proxies import proxy_for

_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)


class _Pools:
    def __init__(self) -> None:
        self._proxies = getproxies()
        self._by_proxy: dict[str | None, httpx.AsyncHTTPTransport] = {}

    def pool_for(self, url: httpx.URL) -> httpx.AsyncHTTPTransport:
        proxy = proxy_for(url, self._proxies)
        if proxy not in self._by_proxy:
            self._by_proxy[proxy] = _open_pool(proxy)
        return self._by_proxy[proxy]

    async def close(self) -> None:
        for pool in self._by_proxy.values():
            await pool.aclose()


_pools: dict[asyncio.AbstractEventLoop, tuple[_Pools, AsyncIterator[None]]] = {}


async def send(request: httpx.Request) -> httpx.Response:
    """Sends a request through the loop's pool. The caller reads and closes the response."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        _pools[loop] = _Pools(), (closer := _close_with(loop))
        await anext(closer)
    response = await _pools[loop][0].pool_for(request.url).handle_async_request(request)
    response.request = request
    return response


def _open_pool(proxy: str | None) -> httpx.AsyncHTTPTransport:
    try:
        return httpx.AsyncHTTPTransport(proxy=proxy, limits=_LIMITS)
    except (httpx.InvalidURL, ValueError):  # their text may quote the proxy's password
        raise httpx.ProxyError(
            "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY can't be read. Write it as http://host:port."
        ) from None
    except OSError as error:
        raise httpx.ConnectError(f"SSL_CERT_FILE can't be read: {error}") from None


async def _close_with(loop: asyncio.AbstractEventLoop) -> AsyncIterator[None]:
    """Closes the pools when the loop shuts down.

    A loop has no shutdown hook, but it does finish its suspended generators.
    """
    try:
        yield
    finally:
        pools, _ = _pools.pop(loop)
        await pools.close()
