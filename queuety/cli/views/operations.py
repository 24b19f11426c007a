"""Queues, workers, metrics and schedules."""

from collections.abc import Iterator, Sequence

from queuety.cli.layout import paint_status, sections, table, titled
from queuety.cli.views.advice import command
from queuety.cli.views.times import date_and_time, relative
from queuety.client.results import (
    HandlerMetrics,
    Metrics,
    Overview,
    Purged,
    QueueInfo,
    ScheduleInfo,
    WorkerInfo,
)
from queuety.text import count, escape
from queuety.times import format_duration


def overview_view(overview: Overview) -> Iterator[str]:
    counts = (
        f"{number:,}{'+' if number >= overview.count_cap else ''} {paint_status(status)}"
        for status, number in overview.counts.items()
    )
    workers = list(_workers(overview.workers)) or [f"None is up. Start one: {command('work')}"]
    return sections(
        titled("Runs", [", ".join(counts)]),
        titled("Queues", _queues(overview.queues)),
        titled("Workers", workers),
    )


def metrics_view(metrics: Metrics) -> Iterator[str]:
    span = "all time" if metrics.window is None else f"the last {format_duration(metrics.window)}"
    header = ("OK", "FAILED", "ERRORS", "PER MIN", "P50", "P95", "P99", "HANDLER")
    worst_first = sorted(metrics.handlers, key=lambda each: -each.error_rate)
    handlers = list(table(header, map(_handler_row, worst_first))) or ["None was called."]
    refused = (f"{escape(name)}: {total:,}" for name, total in metrics.refused_events.items())
    return sections(
        titled("Queues", _queues(metrics.queues)),
        titled(f"Handlers, over {span}", handlers),
        titled("Held events that were refused", refused),
    )


def schedules_view(schedules: Sequence[ScheduleInfo]) -> Iterator[str]:
    rows = (
        (
            each.name,
            f"every {format_duration(each.every)}"
            if each.every
            else f"{each.cron} {each.timezone}",
            "paused" if each.paused else date_and_time(each.next_at),
            each.last_run,
        )
        for each in schedules
    )
    return table(("NAME", "WHEN", "NEXT (UTC)", "LAST RUN"), rows, last="drop")


def purged_view(done: Purged) -> list[str]:
    verb = "Would purge" if done.dry_run else "Purged"
    kept = f" Kept {done.kept:,} that other runs still need." if done.kept else ""
    return [f"{verb} {count(done.purged, 'run')}.{kept}"]


def _queues(queues: Sequence[QueueInfo]) -> list[str]:
    rows = (
        (
            each.name,
            "paused" if each.paused else "open",
            *(f"{number:,}" for number in (each.ready, each.limited, each.running, each.retrying)),
            format_duration(each.oldest_seconds) if each.oldest_seconds else None,
        )
        for each in queues
    )
    header = ("QUEUE", "STATUS", "READY", "LIMITED", "RUNNING", "RETRYING", "OLDEST")
    missing = (
        escape(f"No worker on {each.name} has been able to import {handler}")
        for each in queues
        for handler in each.missing_handlers
    )
    return [*table(header, rows), *missing] or ["No task is queued."]


def _workers(workers: Sequence[WorkerInfo]) -> Iterator[str]:
    rows = (
        (
            each.id,
            each.pid,
            each.concurrency,
            relative(each.started_at),
            ",".join(each.queues) or "all",
        )
        for each in workers
    )
    return table(("WORKER", "PID", "SLOTS", "STARTED", "QUEUES"), rows)


def _handler_row(each: HandlerMetrics) -> tuple[str | None, ...]:
    return (
        f"{each.succeeded:,}",
        f"{each.failed:,}",
        f"{each.error_rate:.1%}",
        None if each.per_second is None else f"{each.per_second * 60:,.2f}",
        *map(format_duration, (each.p50, each.p95, each.p99)),
        each.handler,
    )
