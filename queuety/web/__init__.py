"""The web debugger, the HTTP API and the Prometheus metrics. They need the `web` extra."""

from queuety.web.app import create_app
from queuety.web.server import serve

__all__ = ["create_app", "serve"]
