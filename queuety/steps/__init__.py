"""The built-in handlers, so that a first pipeline needs no Python."""

from queuety.steps.command import shell
from queuety.steps.request import http

__all__ = ["http", "shell"]
