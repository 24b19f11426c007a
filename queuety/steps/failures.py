"""How a request fails: what is worth another attempt, and a message with no credentials."""

import re
import time
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import unquote, unquote_plus

import httpx

from queuety.errors import PermanentError
from queuety.masking import SHORTEST_UNIQUE, Mask, secret_mask, union
from queuety.steps.outgoing import OutgoingRequest

MAX_RETRY_AFTER = 86400.0
_EXCERPT = 500
_PUBLIC_HEADERS = ("accept", "accept-encoding", "content-type", "user-agent")
# A credential may itself hold a separator, so text is split into words in each of these ways.
_SEPARATORS = (r"\s", r"[\s?&;,]\w+=|[\s?&;,]|^\w+=", r"[\s/?&]", r"[\s/?&=:;,]")


class HttpUnavailable(Exception):
    """No answer, or one that says to try again. The worker waits at least `retry_after`."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class HttpRejected(PermanentError):
    """The server refused the request, and would refuse it again."""


class BadResponse(PermanentError):
    """The answer is too large, is not text, or is a redirect that can't be followed."""


def answered(request: OutgoingRequest, status: int) -> str:
    return f"{request} answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()


def status_error(
    request: OutgoingRequest, response: httpx.Response, masked_body: str, is_retry: bool
) -> Exception:
    status = response.status_code
    excerpt = " ".join(masked_body.split())[:_EXCERPT]
    message = answered(request, status) + (f": {excerpt}" if excerpt else "")
    # By the Idempotency-Key draft, a 409 says that the earlier attempt is still being handled.
    is_pending = status == 409 and is_retry and request.has_our_key
    if status in (408, 429) or not 400 <= status < 500 or is_pending:
        return HttpUnavailable(message, _retry_after(response.headers.get("retry-after", "")))
    return HttpRejected(message)


def credentials_mask(request: OutgoingRequest) -> Mask:
    """Masks a request's credentials, since servers often quote the key that they refuse."""
    headers, path = request.own_headers, request.url.raw_path.decode()
    texts = [value for name, value in headers.items() if name not in _PUBLIC_HEADERS]
    words = {word for text in (*texts, path, request.url.username) for word in _words(text)}
    long_words = (word for word in words if len(word) >= SHORTEST_UNIQUE)
    return union(map(secret_mask, (*long_words, _basic_password(headers))))


def _words(text: str) -> Iterator[str]:
    for separator in _SEPARATORS:
        for word in re.split(separator, text):
            if not word.startswith("/"):
                # A whole path is no credential, though its segments may be.
                yield from (word, unquote(word), unquote_plus(word))


def _basic_password(headers: dict[str, str]) -> str:
    scheme, _, encoded = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = b64decode(encoded).decode().partition(":")
            return password or user  # some APIs take their key as the user's name
    return ""


def _retry_after(header: str) -> float:
    try:
        moment = parsedate_tz(header)
        seconds = mktime_tz(moment) - time.time() if moment else float(header)
    except (ValueError, OverflowError):
        return 0.0
    return min(seconds, MAX_RETRY_AFTER) if seconds > 0 else 0.0
