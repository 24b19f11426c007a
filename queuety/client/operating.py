"""Queues, workers, schedules and metrics."""

from queuety.client import measuring
from queuety.client.results import Metrics, Overview, ScheduleInfo, WorkerInfo
from queuety.client.transactions import read_or
from queuety.errors import InvalidInput, NotFound, did_you_mean
from queuety.records.row_ids import label
from queuety.store.database import Database
from queuety.store.queries import catalog as queries
from queuety.store.queries import runs, workers
from queuety.store.queries.catalog import ScheduleRow
from queuety.store.transaction import Transaction
from queuety.times import iso
from queuety.turn.schedules import next_slot, schedule_of
from queuety.values import loads
from queuety.worker.metrics import KEPT_MINUTES
from queuety.worker.rules import PAUSED, change_rules

COUNT_CAP = 100_000


def overview(database: Database) -> Overview:
    def read(transaction: Transaction) -> Overview:
        counts = dict(transaction.all(runs.count_by_status, cap=COUNT_CAP))
        return Overview(measuring.queues(transaction), _workers(transaction), counts, COUNT_CAP)

    no_runs = dict.fromkeys((*runs.LIVE, *runs.ENDED), 0)
    return read_or(database, Overview([], [], no_runs, COUNT_CAP), read)


def metrics(database: Database, seconds: float | None) -> Metrics:
    if seconds is not None and seconds > KEPT_MINUTES * 60:
        raise InvalidInput("Metrics are kept by the minute for one day. Use a shorter window.")
    nothing = Metrics(seconds, [], [], [], {})
    return read_or(database, nothing, lambda tx: measuring.metrics(tx, seconds))


def schedules(database: Database) -> list[ScheduleInfo]:
    def read(transaction: Transaction) -> list[ScheduleInfo]:
        rows = transaction.all(queries.all_schedules)
        return [_schedule(transaction, row) for row in rows]

    return read_or(database, [], read)


def set_queue_paused(transaction: Transaction, queue: str, paused: bool) -> None:
    if not queue.strip():
        raise InvalidInput("A queue's name can't be empty.")
    change_rules(transaction, (PAUSED + label(queue), "yes" if paused else ""))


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


def set_schedules_paused(transaction: Transaction, name: str, paused: bool) -> None:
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
