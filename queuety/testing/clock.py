"""The virtual clock, and the times at which the database has something in store."""

from typing import NamedTuple

from queuety.store.database import Database
from queuety.store.queries import outlook


class Outlook(NamedTuple):
    has_work: bool  # some task awaits a retry or a rate limit
    next_due: float | None  # the next timer or retry, or the next opening of a rate limit


class Clock:
    """Stands in for a database's own."""

    def __init__(self, database: Database, now: float) -> None:
        self.now, self._database = now, database
        database.dialect.clock = lambda: self.now

    def outlook(self) -> Outlook:
        has_work, timer, opening = self._database.peek(
            lambda tx: tx.first(outlook.after, now=self.now)
        )
        times = (timer, opening if has_work else None)
        return Outlook(bool(has_work), min(filter(None, times), default=None))
