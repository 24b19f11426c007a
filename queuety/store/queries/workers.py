"""Workers' leases, and the metrics of their attempts."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, delete, func, select

from queuety.store.statements import Among, Drop, Put, Query, Row, fixed
from queuety.store.tables import leases, metrics

# The outcome under which refused events are counted. Their `handler` is the definition's name.
EVENT_REFUSED = "event_refused"

renew = Put(leases, ("id", "details", "expires_at"), replace=("expires_at",))
leave = Drop(leases)
add_metrics = Put(
    metrics,
    ("minute", "handler", "outcome", "bucket", "count", "seconds"),
    add=("count", "seconds"),
)


@Query
def everyone() -> Any:
    return select(leases.c.id, leases.c.details, leases.c.expires_at).order_by(leases.c.id)


@Query
def evict() -> Any:
    """End leases that are still expired."""
    return delete(leases).where(Among(leases.c.id, "ids"), leases.c.expires_at < bindparam("now"))


@Query
def metrics_between() -> Any:
    t = metrics.c
    key = (t.handler, t.outcome, t.bucket)
    within = t.minute.between(bindparam("first"), bindparam("last"))
    return select(*key, func.sum(t.count), func.sum(t.seconds)).where(within).group_by(*key)


@Query
def metrics_by_minute() -> Any:
    t = metrics.c
    recent = select(t.minute, t.outcome, func.sum(t.count)).where(t.minute >= bindparam("first"))
    return recent.group_by(t.minute, t.outcome)


@Query
def forget_metrics() -> Any:
    return delete(metrics).where(metrics.c.minute > fixed(0), metrics.c.minute < bindparam("first"))


def metric_rows(cells: Mapping[tuple[str, str, int], Sequence[float]], now: float) -> list[Row]:
    """For the totals and for this minute, in key order, so that two writers can't deadlock."""
    ordered = sorted(cells.items())
    return [(minute, *key, *cell) for minute in (0, int(now // 60)) for key, cell in ordered]
