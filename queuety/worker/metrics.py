"""Counts attempts by handler, outcome and length, for the metrics."""

from math import ceil, log2

from queuety.records.inputs import Attempt, Deferred, Succeeded
from queuety.store.queries import workers
from queuety.store.statements import Batch

SHORTEST = 0.0001
KEPT_MINUTES = 24 * 60


def bucket_bound(bucket: int) -> float:
    """Each bucket ends at √2 times the one before."""
    return float(SHORTEST * 2 ** (bucket / 2))


class AttemptMetrics:
    def __init__(self) -> None:
        self.cells: dict[tuple[str, str, int], list[float]] = {}

    def add(self, handler: str, attempt: Attempt, seconds: float) -> None:
        kind = type(attempt)
        outcome = "succeeded" if kind is Succeeded else "deferred" if kind is Deferred else "failed"
        bucket = ceil(2 * log2(seconds / SHORTEST)) if seconds > SHORTEST else 0
        if cell := self.cells.get((handler, outcome, bucket)):
            cell[0] += 1
            cell[1] += seconds
        else:
            self.cells[handler, outcome, bucket] = [1, seconds]

    def take(self, now: float) -> Batch:
        rows, self.cells = workers.metric_rows(self.cells, now), {}
        return [(workers.add_metrics, rows)] if rows else ()
