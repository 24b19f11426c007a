"""What a worker asks, in one statement, to learn if there is anything to do."""

from typing import Any, NamedTuple

from sqlalchemy import Double, Integer, Text, bindparam, cast, false, func, null, select, union_all

from queuety.store.queries.tasks import is_, of_run
from queuety.store.statements import Among, fixed, listed, returns
from queuety.store.tables import outbox, schedules, settings, tasks


class Finding(NamedTuple):
    """One row of a poll. A field that its kind doesn't use is null.

    | what          | key               | number           | time                       |
    | ready         | a partition       | its top priority | when that task became due  |
    | due           | a timer's task id |                  |                            |
    | next          |                   |                  | when the next timer is due |
    | message       | its run's id      |                  |                            |
    | schedule      |                   |                  | when the next one is due   |
    | revoked       | a claimed task    | its `Revocation` |                            |
    | rules_version | that version      |                  |                            |
    """

    what: str
    key: str
    number: int | None
    time: float | None


class PartitionName(NamedTuple):
    partition: str | None


def _row(what: str, key: Any = None, number: Any = None, time: Any = None) -> Any:
    columns = {"key": (key, Text), "number": (number, Integer), "time": (time, Double)}
    typed = [
        (cast(null(), kind) if value is None else value).label(name)
        for name, (value, kind) in columns.items()
    ]
    return select(fixed(what).label("what"), *typed)


def _first(statement: Any, limit: Any = None) -> Any:
    return select(statement.limit(bindparam("limit") if limit is None else limit).subquery())


def distinct(column: Any, *conditions: Any, name: str) -> Any:
    """A column's values, found by hopping through an index instead of reading all of it."""

    def first(*more: Any) -> Any:
        ordered = select(column).where(*conditions, *more).order_by(column)
        return ordered.limit(fixed(1)).scalar_subquery()

    hops = select(first(column >= fixed("")).label("value")).cte(name, recursive=True)
    return hops.union_all(select(first(column > hops.c.value)).where(hops.c.value.is_not(None)))


def _ready_partitions() -> Any:
    """The first ready task of each partition."""
    partitions, queued = (
        distinct(tasks.c.partition, is_("ready"), name="partitions"),
        tasks.alias("queued"),
    )

    def of_first(column: Any) -> Any:
        first = select(column).where(is_("ready", queued), queued.c.partition == partitions.c.value)
        return first.order_by(queued.c.priority, queued.c.due).limit(fixed(1)).scalar_subquery()

    waiting = _row("ready", partitions.c.value, of_first(queued.c.priority), of_first(queued.c.due))
    return waiting.where(partitions.c.value.is_not(None))


def _timers(status: str) -> list[Any]:
    now: Any = bindparam("now")
    due = _row("due", tasks.c.id).where(is_(status), tasks.c.due <= now).order_by(tasks.c.due)
    return [
        _first(due),
        _row("next", time=func.min(tasks.c.due)).where(is_(status), tasks.c.due > now),
    ]


def _for_this_worker() -> list[Any]:
    mine = tasks.c.worker == bindparam("worker")
    return [
        _row("revoked", tasks.c.id, tasks.c.revoked).where(mine, tasks.c.revoked.is_not(None)),
        _row("rules_version", settings.c.value).where(settings.c.key == fixed("rules_version")),
    ]


@returns(Finding)
def everything() -> Any:
    """The poll of a worker that serves all runs."""
    return union_all(
        _ready_partitions(),
        *_timers("timer"),
        *_timers("retry"),
        _first(_row("message", outbox.c.run_id).order_by(outbox.c.id)),
        _row("schedule", time=func.min(schedules.c.due)).where(schedules.c.paused == false()),
        *_for_this_worker(),
    )


@returns(Finding)
def of_runs() -> Any:
    """The poll of a worker that serves only the runs `runs`."""
    runs = listed("runs")
    status, now = tasks.c.status.concat(fixed("")), bindparam("now", type_=Double)
    timed = status.in_([fixed("timer"), fixed("retry")])

    def own(row: Any) -> Any:
        return row.select_from(runs).join(tasks, of_run(runs.c.value))

    waiting = own(_row("ready", tasks.c.partition, tasks.c.priority, tasks.c.due))
    return union_all(
        _first(waiting.where(status.in_([fixed("ready"), bindparam("extra_status")]))),
        _first(own(_row("due", tasks.c.id)).where(timed, tasks.c.due <= now)),
        own(_row("next", time=func.min(tasks.c.due))).where(timed, tasks.c.due > now),
        _first(_row("message", outbox.c.run_id).where(Among(outbox.c.run_id, "runs"))),
        *_for_this_worker(),
    )


@returns(PartitionName)
def partitions_with_work() -> Any:
    """Partitions with a task that is running, can run, or awaits a retry."""
    ready = distinct(tasks.c.partition, is_("ready"), name="partitions")
    not_placeholder = tasks.c.strand != fixed("")
    return select(ready.c.value).union(
        select(tasks.c.partition).where(is_("running"), not_placeholder),
        select(tasks.c.partition).where(is_("retry")),
        select(tasks.c.partition).where(tasks.c.concurrency_group.is_not(None), is_("limited")),
    )
