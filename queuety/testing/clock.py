"""The virtual clock, and the next time at which something is due."""

from typing import NamedTuple

from queuety.store.database import Database
from queuety.store.queries import next_due


class Upcoming(NamedTuple):
    has_work: bool  # some task awaits a retry or a rate limit
    next_due: float | None  # the next timer or retry, or the next opening of a rate limit


class Clock:
    """Replaces the clock of a database."""

    def __init__(self, database: Database, now: float) -> None:
        self.now, self._database = now, database
        database.dialect.clock = lambda: self.now

    def upcoming(self) -> Upcoming:
        ((has_work, timer, opening),) = self._database.peek(
            lambda tx: tx.all(next_due.after, now=self.now)
        )
        times = (timer, opening if has_work else None)
        return Upcoming(bool(has_work), min(filter(None, times), default=None))
