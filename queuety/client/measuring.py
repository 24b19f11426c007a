"""The depth of the queues, and the rates and durations of handlers."""

from collections import Counter
from math import ceil

from queuety.client.results import HandlerMetrics, Metrics, Minute, QueueInfo
from queuety.records.row_ids import split_partition
from queuety.store.queries import catalog, tasks, workers
from queuety.store.queries.workers import MetricSum
from queuety.store.transaction import Transaction
from queuety.times import iso
from queuety.worker.metrics import KEPT_MINUTES, bucket_bound
from queuety.worker.rules import PAUSED


def queues(transaction: Transaction) -> list[QueueInfo]:
    paused = (
        key
        for key, value in transaction.all(catalog.all_settings)
        if key.startswith(PAUSED) and value
    )
    found = {name: QueueInfo(name, True) for name in (key.removeprefix(PAUSED) for key in paused)}
    now = transaction.now()
    for partition, status, count, oldest in transaction.all(tasks.by_partition):
        name, restriction = split_partition(partition)
        queue, field = (
            found.setdefault(name, QueueInfo(name)),
            "retrying" if status == "retry" else status,
        )
        setattr(queue, field, getattr(queue, field) + count)
        if status in ("ready", "limited"):
            queue.oldest_seconds = round(max(queue.oldest_seconds, now - oldest), 3)
            if (handler := restriction.partition(" ")[2]) and handler not in queue.missing_handlers:
                queue.missing_handlers.append(handler)
    return [found[name] for name in sorted(found)]


def metrics(transaction: Transaction, window: float | None) -> Metrics:
    now = transaction.now()
    last = int(now // 60)
    first = last - min(ceil(window / 60), KEPT_MINUTES) if window is not None else 0
    by_handler: dict[str, list[MetricSum]] = {}
    refused: dict[str, int] = {}
    for row in transaction.all(workers.metrics_between, first=first, last=last if first else 0):
        if row.outcome == workers.EVENT_REFUSED:
            refused[row.handler] = int(row.attempts)
        else:
            by_handler.setdefault(row.handler, []).append(row)
    seconds = None if window is None else now - first * 60
    handlers = [_handler(name, rows, seconds) for name, rows in sorted(by_handler.items())]
    minutes = _minutes(transaction, first, last) if first else []
    return Metrics(window, queues(transaction), handlers, minutes, refused)


def _handler(name: str, rows: list[MetricSum], window: float | None) -> HandlerMetrics:
    outcomes, buckets = Counter[str](), Counter[int]()
    for row in rows:
        outcomes[row.outcome] += int(row.attempts)
        buckets[row.bucket] += int(row.attempts)
    total, counts = outcomes.total(), sorted(buckets.items())
    return HandlerMetrics(
        name,
        outcomes["succeeded"],
        outcomes["failed"],
        outcomes["deferred"],
        None if window is None else total / window,
        outcomes["failed"] / total,
        sum(row.seconds for row in rows),
        _percentile(counts, total * 0.5),
        _percentile(counts, total * 0.95),
        _percentile(counts, total * 0.99),
        [(bucket_bound(bucket), count) for bucket, count in counts],
    )


def _percentile(counts: list[tuple[int, int]], rank: float) -> float:
    """Interpolates within a bucket, as if its attempts were spread evenly over it."""
    for bucket, count in counts:
        if rank <= count:
            low = bucket_bound(bucket - 1) if bucket else 0.0
            return low + (bucket_bound(bucket) - low) * rank / count
        rank -= count
    return bucket_bound(counts[-1][0])


def _minutes(transaction: Transaction, first: int, last: int) -> list[Minute]:
    rows = transaction.all(workers.metrics_by_minute, first=first)
    counts = {(minute, outcome): int(count) for minute, outcome, count in rows}
    return [
        Minute(iso(each * 60), counts.get((each, "succeeded"), 0), counts.get((each, "failed"), 0))
        for each in range(first, last + 1)
    ]
