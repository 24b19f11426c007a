"""What follows a 3xx answer, by RFC 9110, section 15.4. No write is lost or repeated on the way."""

from dataclasses import replace

import httpx

from queuety.steps.failures import BadResponse, answered
from queuety.steps.outgoing import OutgoingRequest, http_url

_FOLLOWED = (301, 302, 303, 307, 308)
_FOR_ANY_SITE = ("accept", "content-type", "idempotency-key", "user-agent")
_ABOUT_THE_BODY = ("content-", "digest", "last-modified", "transfer-encoding", "idempotency-key")
_CHANGING_A_WRITE = ("if-", "content-encoding", "content-range")


def is_redirect(request: OutgoingRequest, status: int) -> bool:
    """Whether it is any 3xx status other than a 304 that answers a read.

    A 304 to a write says that nothing was done, so it must not pass for a success.
    """
    return 300 <= status < 400 and not (status == 304 and request.method in ("GET", "HEAD"))


def redirected(request: OutgoingRequest, response: httpx.Response) -> OutgoingRequest:
    """The request to send next."""
    status = response.status_code
    if status not in _FOLLOWED:
        raise BadResponse(f"{answered(request, status)}, which is not a redirect to follow.")
    if (url := _location(request, response)) is None:
        raise BadResponse(f"{answered(request, status)}, with no HTTP address as its Location.")
    kept = _as_read(request) if status == 303 else request
    following = replace(kept, url=url, headers=_headers_for(url, kept))
    if following.is_write and (risk := _risk(request, following, status)):
        raise BadResponse(
            f"{answered(request, status)}, and {following} was not sent: {risk}. "
            "If the address has moved, change `url`."
        )
    return following


def _location(request: OutgoingRequest, response: httpx.Response) -> httpx.URL | None:
    locations = set(response.headers.get_list("location")) - {""}
    return http_url(locations.pop(), request.url) if len(locations) == 1 else None


def _as_read(request: OutgoingRequest) -> OutgoingRequest:
    """The request that follows a 303, which says that the write is done and where to read it."""
    dropped = (*_ABOUT_THE_BODY, "if-") if request.is_write else _ABOUT_THE_BODY
    headers = {name: it for name, it in request.headers.items() if not name.startswith(dropped)}
    return OutgoingRequest("HEAD" if request.method == "HEAD" else "GET", request.url, headers)


def _headers_for(url: httpx.URL, request: OutgoingRequest) -> dict[str, str]:
    if url.netloc == request.url.netloc and url.scheme in (request.url.scheme, "https"):
        return request.own_headers
    return {name: value for name, value in request.headers.items() if name in _FOR_ANY_SITE}


def _risk(write: OutgoingRequest, following: OutgoingRequest, status: int) -> str | None:
    if status == 302:  # servers use it both for "done, see there" and for "not done, ask there"
        return "a 302 doesn't say whether the write was made"
    if (write.url.scheme, following.url.scheme) == ("https", "http"):
        return "it would not be encrypted"
    for name in write.headers:
        if name.startswith(_CHANGING_A_WRITE) and name not in following.headers:
            return f"it would lack the header {name}, which another site doesn't get"
    return None
