"""Durable workflows and state machines, written as YAML and run on SQLite or PostgreSQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from queuety.errors import (
    DatabaseError,
    EventRefused,
    InvalidDefinition,
    InvalidInput,
    NotFound,
    PermanentError,
    QueuetyError,
    Refused,
    RetryLater,
    WaitTimeout,
)

if TYPE_CHECKING:
    from queuety.client import Queuety
    from queuety.worker.context import Context

__all__ = [
    "Context",
    "DatabaseError",
    "EventRefused",
    "InvalidDefinition",
    "InvalidInput",
    "NotFound",
    "PermanentError",
    "Queuety",
    "QueuetyError",
    "Refused",
    "RetryLater",
    "WaitTimeout",
]

# Loaded on first use, so that `queuety --help` and a handler's module don't pay for SQLAlchemy.
_HOMES = {"Queuety": "queuety.client", "Context": "queuety.worker.context"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'queuety' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
