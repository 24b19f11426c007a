"""How a request fails: what is worth another attempt, and a message with no credentials."""

import re
import time
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import unquote

import httpx

from queuety.errors import PermanentError

MAX_RETRY_AFTER = 86400.0


class HttpUnavailable(Exception):
    """No answer, or one that says to try again. The worker waits at least `retry_after`."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class HttpRejected(PermanentError):
    """The server refused the request, and would refuse it again."""


class BadResponse(PermanentError):
    """The answer is too large, is not text, or never stops redirecting."""


def describe(request: httpx.Request) -> str:
    """Without the path too, as a webhook's path is its secret."""
    return f"{request.method} {request.url.scheme}://{request.url.netloc.decode()}"


def status_error(request: httpx.Request, response: httpx.Response, body: bytes) -> Exception:
    status = response.status_code
    excerpt = " ".join(_masked(body[:65536].decode(errors="replace"), request).split())[:500]
    message = f"{describe(request)} answered {status} {httpx.codes.get_reason_phrase(status)}"
    message += f": {excerpt}" if excerpt else ""
    if status in (408, 429) or response.is_server_error:
        return HttpUnavailable(message, _retry_after(response.headers.get("retry-after", "")))
    return HttpRejected(message)


def _masked(text: str, request: httpx.Request) -> str:
    """Servers like to quote the key that they refuse."""
    url = request.url
    sent = " ".join([*request.headers.values(), url.userinfo.decode(), url.raw_path.decode()])
    words = {word for form in (sent, unquote(sent)) for word in re.split(r"[\s/?&=:;,]", form)}
    secrets = {word for word in words if len(word) >= 8} | {url.password}
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def _retry_after(header: str) -> float:
    try:
        moment = parsedate_tz(header)
        seconds = mktime_tz(moment) - time.time() if moment else float(header)
    except (ValueError, OverflowError):
        return 0.0
    return min(seconds, MAX_RETRY_AFTER) if seconds > 0 else 0.0
