"""Queues, workers, schedules, metrics and retention."""

from collections.abc import Callable
from datetime import timedelta

from queuety.client import measuring
from queuety.client.base import Base
from queuety.client.results import Metrics, Overview, Purged, ScheduleInfo, WorkerInfo
from queuety.errors import InvalidInput, NotFound, did_you_mean
from queuety.store.queries import catalog as queries
from queuety.store.queries import runs, workers
from queuety.store.queries.catalog import ScheduleRow
from queuety.store.transaction import Transaction
from queuety.times import iso, parse_duration
from queuety.turn.names import label
from queuety.turn.schedules import next_slot, schedule_of
from queuety.values import loads
from queuety.worker.metrics import KEPT_MINUTES
from queuety.worker.rules import PAUSED, change_rules

COUNT_CAP = 100_000


class Operating(Base):
    def overview(self) -> Overview:
        def read(transaction: Transaction) -> Overview:
            counts = dict(transaction.all(runs.count_by_status, cap=COUNT_CAP))
            return Overview(measuring.queues(transaction), _workers(transaction), counts, COUNT_CAP)

        return self._read_or(
            Overview([], [], dict.fromkeys((*runs.LIVE, *runs.ENDED), 0), COUNT_CAP), read
        )

    def metrics(self, window: float | str | timedelta | None = "1h") -> Metrics:
        """Over the last `window`, in whole minutes and up to a day; with None, over all time."""
        seconds = None if window is None else parse_duration(window)
        if seconds is not None and seconds > KEPT_MINUTES * 60:
            raise InvalidInput("Metrics are kept by the minute for one day. Use a shorter window.")
        return self._read_or(
            Metrics(seconds, [], [], [], {}), lambda tx: measuring.metrics(tx, seconds)
        )

    def pause_queue(self, queue: str) -> None:
        """No worker takes its tasks, until it is resumed."""
        self.database.write(lambda tx: change_rules(tx, (_paused_key(queue), "yes")))

    def resume_queue(self, queue: str) -> None:
        self.database.write(lambda tx: change_rules(tx, (_paused_key(queue), "")))

    def schedules(self) -> list[ScheduleInfo]:
        def read(transaction: Transaction) -> list[ScheduleInfo]:
            rows = transaction.all(queries.all_schedules)
            return [_schedule(transaction, row) for row in rows]

        return self._read_or([], read)

    def pause_schedule(self, name: str) -> None:
        """Pause all of a workflow's schedules. Applying it again leaves them paused."""
        self.database.write(lambda transaction: _set_paused(transaction, name, True))

    def resume_schedule(self, name: str) -> None:
        """The slots that passed during the pause are not made up for."""
        self.database.write(lambda transaction: _set_paused(transaction, name, False))

    def purge(
        self,
        older_than: float | str | timedelta,
        *,
        dry_run: bool = False,
        progress: Callable[[Purged], None] | None = None,
    ) -> Purged:
        """Delete runs that ended longer ago than that, unless a run that stays needs them."""
        from queuety.client.purging import purge

        return purge(self.database, parse_duration(older_than), dry_run, progress)


def _paused_key(queue: str) -> str:
    if not queue.strip():
        raise InvalidInput("A queue's name can't be empty.")
    return PAUSED + label(queue)


def _workers(transaction: Transaction) -> list[WorkerInfo]:
    now = transaction.now()
    live = (
        (id, loads(facts)) for id, facts, until in transaction.all(workers.everyone) if until > now
    )
    return [
        WorkerInfo(id, **{**facts, "started_at": iso(facts["started_at"])}) for id, facts in live
    ]


def _schedule(transaction: Transaction, row: ScheduleRow) -> ScheduleInfo:
    _, each = schedule_of(transaction, row)
    timing = (each.cron, each.every, each.timezone, each.overlap, each.catch_up)
    return ScheduleInfo(row.name, *timing, bool(row.paused), iso(row.slot), row.last_run)


def _set_paused(transaction: Transaction, name: str, paused: bool) -> None:
    rows = transaction.all(queries.lock_schedules)
    if not (own := [row for row in rows if row.name == name]):
        raise NotFound(f"{name!r} has no schedule.{did_you_mean(name, (row.name for row in rows))}")
    transaction.run(queries.pause_schedules, of=name, to=paused)
    now, moved = transaction.now(), []
    for row in own:
        if row.paused and not paused and row.slot < now:
            slot = next_slot(schedule_of(transaction, row)[1], now, row.slot)
            moved.append(row._replace(slot=slot, due=slot, paused=False))
    transaction.write([(queries.put_schedules, moved)], wake=True)
