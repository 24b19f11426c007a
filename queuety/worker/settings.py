"""A worker's options, and the log that it writes."""

import logging
from dataclasses import dataclass

from queuety.errors import InvalidInput

log = logging.getLogger("queuety.worker")

MAX_CONCURRENCY = 10_000


@dataclass(frozen=True)
class Settings:
    queues: tuple[str, ...] = ()  # none means all
    concurrency: int = 16
    lease: float = 30.0
    grace: float = 25.0
    drain: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise InvalidInput(f"Concurrency must be from 1 to {MAX_CONCURRENCY:,}.")
        if self.lease < 0.5:
            raise InvalidInput("A lease must be at least 500ms.")


def log_event(event: str, message: str, level: int = logging.INFO, **fields: object) -> None:
    """Write to the worker's log. Only its JSON form shows `event` and `fields`."""
    log.log(level, "%s", message, extra={"event": event, "fields": fields})
