"""Workers' leases, and the metrics of their attempts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, func, select

from queuety.store.statements import Among, Drop, Put, Query, fixed, returns
from queuety.store.tables import leases, metrics

# The outcome under which refused events are counted. Their `handler` is the definition's name.
EVENT_REFUSED = "event_refused"


class Lease(NamedTuple):
    worker: str
    details: str
    expires_at: float


class MetricRow(NamedTuple):
    minute: int  # since the epoch; 0 for the totals
    handler: str
    outcome: str
    bucket: int
    attempts: int
    seconds: float


class MetricSum(NamedTuple):
    handler: str
    outcome: str
    bucket: int
    attempts: int  # a Decimal on PostgreSQL
    seconds: float


class MinuteSum(NamedTuple):
    minute: int
    outcome: str
    attempts: int  # a Decimal on PostgreSQL


renew = Put(leases, ("id", "details", "expires_at"), replace=("expires_at",))
leave = Drop(leases)
add_metrics = Put(
    metrics,
    ("minute", "handler", "outcome", "bucket", "count", "seconds"),
    add=("count", "seconds"),
)


@returns(Lease)
def everyone() -> Any:
    """Every lease, expired or not."""
    return select(leases.c.id, leases.c.details, leases.c.expires_at).order_by(leases.c.id)


@Query
def evict() -> Any:
    """End leases that are still expired."""
    return delete(leases).where(Among(leases.c.id, "ids"), leases.c.expires_at < bindparam("now"))


@returns(MetricSum)
def metrics_between() -> Any:
    """The metrics, summed over a range of minutes."""
    t = metrics.c
    key = (t.handler, t.outcome, t.bucket)
    within = t.minute.between(bindparam("first"), bindparam("last"))
    return select(*key, func.sum(t.count), func.sum(t.seconds)).where(within).group_by(*key)


@returns(MinuteSum)
def metrics_by_minute() -> Any:
    """The attempts of each minute from `first` on, by outcome."""
    t = metrics.c
    recent = select(t.minute, t.outcome, func.sum(t.count)).where(t.minute >= bindparam("first"))
    return recent.group_by(t.minute, t.outcome)


@Query
def forget_metrics() -> Any:
    """Delete the minutes before `first`. The totals stay."""
    return delete(metrics).where(metrics.c.minute > fixed(0), metrics.c.minute < bindparam("first"))


def metric_rows(cells: Mapping[tuple[str, str, int], Sequence[Any]], now: float) -> list[MetricRow]:
    """Rows for the totals and for this minute, in key order so that no two writers deadlock.

    `cells` gives the attempts and their seconds, by handler, outcome and bucket.
    """
    ordered = sorted(cells.items())
    return [
        MetricRow(minute, *key, *cell) for minute in (0, int(now // 60)) for key, cell in ordered
    ]
