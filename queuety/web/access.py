"""Who may ask: the rules for hosts, origins and the token."""

import hmac
import time
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address

from fastapi import HTTPException, Request

from queuety.errors import InvalidInput

COOKIE = "queuety_session"
SESSION_SECONDS = 7 * 24 * 3600
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")


class Access:
    def __init__(
        self, token: str | None, allowed_hosts: Iterable[str], external_auth: bool
    ) -> None:
        self.token = token.strip() if token else None
        if self.token is not None and not (self.token and self.token.isprintable()):
            raise InvalidInput("A token must be one line of printable text, and not blank.")
        names = [allowed_hosts] if isinstance(allowed_hosts, str) else allowed_hosts
        self.hosts = {_without_port(name) for name in names}
        self.local_only = not (token or external_auth)

    def check_source(self, request: Request) -> None:
        """Refuse an unknown host, another site or a remote peer, whatever token it shows."""
        if not self._knows_host(request):
            raise HTTPException(
                403,
                f"This server doesn't answer to the host {request.headers.get('host', '')!r}. "
                "If that name is yours, add it with --allowed-host, or to `allowed_hosts`.",
            )
        if _is_from_another_origin(request):
            raise HTTPException(403, "Requests from another site's pages are refused.")
        if self.local_only and not _is_from_this_machine(request):
            raise HTTPException(
                403, "Without a token, only this machine is served, and not through a proxy."
            )

    def admits(self, request: Request) -> bool:
        if self.token is None:
            return True
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.is_token(given.encode("latin-1"))
        session = request.cookies.get(COOKIE, "")
        expiry = session.partition(".")[0]
        is_ours = hmac.compare_digest(session.encode(), self._session_until(expiry).encode())
        return is_ours and int(expiry) > time.time()

    def is_token(self, given: bytes) -> bool:
        return self.token is not None and hmac.compare_digest(given.strip(), self.token.encode())

    def new_session(self) -> str:
        """A cookie signed with the token, so nothing is stored and a new token ends them all."""
        return self._session_until(str(int(time.time()) + SESSION_SECONDS))

    def _session_until(self, expiry: str) -> str:
        assert self.token is not None
        return f"{expiry}.{hmac.new(self.token.encode(), expiry.encode(), 'sha256').hexdigest()}"

    def _knows_host(self, request: Request) -> bool:
        """Guards against DNS rebinding, which needs a name, so a bare address is safe."""
        name = _without_port(request.headers.get("host", ""))
        own = (request.scope.get("server") or [None])[0]
        is_known_address = not self.local_only and _address(name) is not None
        return (
            is_loopback(name) or is_known_address or name == own or bool({name, "*"} & self.hosts)
        )


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _without_port(host: str) -> str:
    name, _, port = host.lower().rpartition(":")
    return (name if name and port.isdecimal() else host.lower()).strip("[]")


def _is_from_another_origin(request: Request) -> bool:
    headers = request.headers
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if site == "same-origin":  # trust the browser, since a proxy may have changed Host
        return False
    if origin is not None:
        return origin.lower().partition("://")[2] != headers.get("host", "").lower()
    follows_a_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    return site not in (None, "none") and not follows_a_link


def _is_from_this_machine(request: Request) -> bool:
    if any(header in request.headers for header in _PROXY_HEADERS):
        return False
    peer = _address(request.client.host) if request.client else None  # none on a Unix socket
    return peer is None or peer.is_loopback
