"""`/metrics`. The figures come from the database, so one server speaks for every worker."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from queuety.client import Queuety
from queuety.client.results import HandlerMetrics, Overview, QueueInfo
from queuety.web.services import Client

# From 0.8 ms to 56 minutes. Each is also a bound of the workers' metrics, so the counts are exact.
_BOUNDS = [0.0001 * 2**power for power in range(3, 26)]

router = APIRouter(include_in_schema=False)


@router.get("/metrics")
def scrape(q: Client) -> Response:
    return Response(generate_latest(_Figures(q)), media_type="text/plain; version=0.0.4")


@dataclass
class _Figures(Collector):
    q: Queuety

    def collect(self) -> Iterator[Metric]:
        overview = self.q.overview()
        yield from _queues(overview.queues)
        yield from _runs_and_workers(overview)
        totals = self.q.metrics(None)
        yield from _handlers(totals.handlers)
        yield _refused_events(totals.refused_events)


def _queues(queues: list[QueueInfo]) -> list[Metric]:
    depth = GaugeMetricFamily(
        "queuety_queue_depth", "Unfinished tasks.", labels=["queue", "status"]
    )
    age = GaugeMetricFamily(
        "queuety_queue_oldest_age_seconds",
        "How long the oldest task that is due has waited.",
        labels=["queue"],
    )
    paused = GaugeMetricFamily("queuety_queue_paused", "1 while it is paused.", labels=["queue"])
    # An empty queue has no row, and a series that comes and goes is hard to alert on.
    for queue in ({"default": QueueInfo("default")} | {q.name: q for q in queues}).values():
        for status in ("ready", "limited", "running", "retrying"):
            depth.add_metric([queue.name, status], queue[status])
        age.add_metric([queue.name], queue.oldest_seconds)
        paused.add_metric([queue.name], queue.paused)
    return [depth, age, paused]


def _runs_and_workers(overview: Overview) -> list[Metric]:
    runs = GaugeMetricFamily(
        "queuety_runs", f"Runs, counted up to {overview.count_cap}.", labels=["status"]
    )
    for status, count in overview.counts.items():
        runs.add_metric([status], count)
    return [runs, GaugeMetricFamily("queuety_workers", "Live workers.", len(overview.workers))]


def _handlers(handlers: list[HandlerMetrics]) -> list[Metric]:
    attempts = CounterMetricFamily(
        "queuety_handler_attempts", "Attempts that have ended.", labels=["handler", "outcome"]
    )
    durations = HistogramMetricFamily(
        "queuety_handler_duration_seconds", "How long attempts took.", labels=["handler"]
    )
    for each in handlers:
        for outcome in ("succeeded", "failed", "deferred"):
            attempts.add_metric([each.handler, outcome], each[outcome])
        buckets = [(f"{bound:.10g}", _within(each, bound)) for bound in _BOUNDS]
        buckets.append(("+Inf", _within(each, float("inf"))))
        durations.add_metric([each.handler], buckets, each.seconds)
    return [attempts, durations]


def _refused_events(counts: dict[str, int]) -> Metric:
    refused = CounterMetricFamily(
        "queuety_refused_events", "Events refused after they were held.", labels=["definition"]
    )
    for name, count in counts.items():
        refused.add_metric([name], count)
    return refused


def _within(handler: HandlerMetrics, seconds: float) -> float:
    return sum(count for bound, count in handler.buckets if bound <= seconds)
