"""Counts attempts by handler, outcome and duration, for the metrics."""

from dataclasses import dataclass
from math import ceil, log2

from queuety.records.inputs import Attempt, Deferred, Succeeded
from queuety.store.queries import workers
from queuety.store.statements import Batch

SHORTEST = 0.0001
KEPT_MINUTES = 24 * 60


def bucket_bound(bucket: int) -> float:
    """The longest duration in a bucket of the histogram: √2 times that of the one before."""
    return float(SHORTEST * 2 ** (bucket / 2))


@dataclass(slots=True)
class Cell:
    attempts: int
    seconds: float


class AttemptMetrics:
    def __init__(self) -> None:
        self.cells: dict[tuple[str, str, int], Cell] = {}  # by handler, outcome and bucket

    def add(self, handler: str, attempt: Attempt, seconds: float) -> None:
        kind = type(attempt)
        outcome = "succeeded" if kind is Succeeded else "deferred" if kind is Deferred else "failed"
        bucket = ceil(2 * log2(seconds / SHORTEST)) if seconds > SHORTEST else 0
        if cell := self.cells.get((handler, outcome, bucket)):
            cell.attempts += 1
            cell.seconds += seconds
        else:
            self.cells[handler, outcome, bucket] = Cell(1, seconds)

    def take(self, now: float) -> Batch:
        """The writes that add these counts to the stored ones. Counting then starts afresh."""
        totals = {key: (cell.attempts, cell.seconds) for key, cell in self.cells.items()}
        rows, self.cells = workers.metric_rows(totals, now), {}
        return [(workers.add_metrics, rows)] if rows else ()
