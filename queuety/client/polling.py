"""Waiting for the database to change."""

import time
from collections.abc import Iterator
from contextvars import ContextVar
from math import inf
from threading import Event

# Set by `q.aio`, so that a wait ends when the task that awaits it is cancelled.
given_up: ContextVar[Event | None] = ContextVar("queuety_given_up", default=None)


def is_given_up() -> bool:
    return (event := given_up.get()) is not None and event.is_set()


def ticks(timeout: float | None = None) -> Iterator[None]:
    """Yields at once, then ever more slowly, down to ten times a second, until `timeout`."""
    began = time.monotonic()
    while not is_given_up():
        yield
        waited = time.monotonic() - began
        if (left := (inf if timeout is None else timeout) - waited) <= 0:
            return
        time.sleep(min(max(waited / 10, 0.002), 0.1, left))
