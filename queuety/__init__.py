"""Durable workflows and state machines, written as YAML and run on SQLite or PostgreSQL."""

from queuety.errors import PermanentError, QueuetyError, RetryLater

__all__ = ["PermanentError", "QueuetyError", "RetryLater"]
