"""A request as the step means it, from which each request of a chain of redirects is made."""

from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx

from queuety.errors import BadArgument

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE")
_DEFAULT_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "gzip, deflate",
    "user-agent": f"python-httpx/{httpx.__version__}",
}


@dataclass(frozen=True)
class OutgoingRequest:
    method: str
    url: httpx.URL
    headers: dict[str, str]  # the step's own, with names in lower case
    body: bytes | None = None
    idempotency_key: str | None = None  # sent unless `headers` has one

    def __str__(self) -> str:
        """The method and the host. The path is left out, as a webhook's path is its secret."""
        return f"{self.method} {self.url.scheme}://{self.url.netloc.decode()}"

    @property
    def is_write(self) -> bool:
        return self.method not in _SAFE_METHODS

    @property
    def has_our_key(self) -> bool:
        return self.idempotency_key is not None and "idempotency-key" not in self.headers

    @property
    def own_headers(self) -> dict[str, str]:
        """The step's headers, and the one that `user:password@` in the URL stands for."""
        if not self.url.userinfo:
            return self.headers
        credentials = b64encode(f"{self.url.username}:{self.url.password}".encode()).decode()
        return self.headers | {"authorization": f"Basic {credentials}"}

    def build(self) -> httpx.Request:
        key = {"idempotency-key": self.idempotency_key} if self.idempotency_key else {}
        headers = _DEFAULT_HEADERS | key | self.own_headers
        request = httpx.Request(self.method, self.url, headers=headers, content=self.body)
        if headers.get("content-length") not in (None, str(size := len(request.read()))):
            raise BadArgument(f"The body is {size} bytes. Leave Content-Length out of `headers`.")
        return request


def http_url(text: str, base: httpx.URL | None = None) -> httpx.URL | None:
    """The HTTP address that the text gives, relative to `base`, or None if it gives none."""
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text.strip())
        url = base.join(url) if base and not url.scheme else url
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 65536:
            return url
    return None


def target(text: str, params: Any) -> httpx.URL:
    """The URL with `params` added. Its own query stays as written, since it may be signed."""
    if (url := http_url(text)) is None:
        raise BadArgument("`url` is not an HTTP address. Write it as https://host/path.")
    if not (added := str(httpx.QueryParams(params)).encode()):
        return url
    try:
        return url.copy_with(query=b"&".join(filter(None, (url.query, added))))
    except httpx.InvalidURL:
        raise BadArgument("`params` are too long for a URL. Send them as the body.") from None
