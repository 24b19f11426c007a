"""What `queuety serve` does."""

import socket
import sys
from collections.abc import Iterable
from contextlib import suppress

import uvicorn

from queuety.client import Queuety
from queuety.errors import InvalidInput, Refused
from queuety.web.access import is_loopback
from queuety.web.app import create_app
from queuety.web.bodies import MAX_BODY_BYTES

_GRACE = 2  # seconds; a stream would otherwise keep the server up until its run ends


def serve(
    q: Queuety,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    allowed_hosts: Iterable[str] = (),
    max_body_bytes: int = MAX_BODY_BYTES,
) -> None:
    """Serve the pages and the API until a signal comes. Port 0 takes any that is free."""
    if not (token or is_loopback(host)):
        raise InvalidInput(
            f"Other machines could reach {host or 'every address'}, so serving there needs a "
            "token. Give one with --token or QUEUETY_TOKEN, or serve on 127.0.0.1."
        )
    app = create_app(q, token, allowed_hosts=[host, *allowed_hosts], max_body_bytes=max_body_bytes)
    config = uvicorn.Config(
        app, log_level="warning", server_header=False, timeout_graceful_shutdown=_GRACE
    )
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        address = f"[{host}]" if ":" in host else host
        print(f"Serving on http://{address}:{listener.getsockname()[1]}", file=sys.stderr)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InvalidInput(f"{port} is not a port. Give one from 1 to 65535, or 0 for any.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise Refused(
            f"Can't listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from None
    # asyncio does this only for sockets of its own. Without it each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
