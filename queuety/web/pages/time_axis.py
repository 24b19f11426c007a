"""The steps of a run and their attempts, as bars on one axis of time."""

import time
from dataclasses import dataclass, field

from queuety.client.entry_details import ListedEntry
from queuety.client.results import RunSummary
from queuety.history.executions import Execution, Status
from queuety.records import entries, inputs
from queuety.web.diagram.marks import shown_status

_MOST_ATTEMPTS = 50
_OUTCOMES = {inputs.Failed: "failed", inputs.Deferred: "waiting"}
_COMPENSATION = (
    *(entries.CompensationStarted, entries.CompensationResumed),
    *(entries.CompensationCompleted, entries.CompensationFailed),
)


@dataclass
class Bar:
    entry: int
    status: str
    began: float
    ended: float


@dataclass
class Row(Bar):
    label: str
    execution: Execution | None = None  # without one it is a visit to a state
    attempts: list[Bar] = field(default_factory=list)


@dataclass
class Axis:
    rows: list[Row]
    began: float
    length: float

    def place(self, bar: Bar) -> dict[str, str]:
        """The attributes of a bar's rectangle. The shortest bar is still wide enough to see."""
        width = max((bar.ended - bar.began) / self.length * 100, 0.6)
        left = min(max(bar.began - self.began, 0) / self.length * 100, 100 - width)
        return {"x": f"{left:.2f}%", "width": f"{width:.2f}%"}


def axis_of(run: RunSummary, page: list[ListedEntry], reaches_now: bool) -> Axis:
    """`page` is a page of the timeline, and `reaches_now` says that it is the last."""
    kept = [each for each in page if not each.is_undone]
    if not kept:
        return Axis([], 0, 1)
    end = time.time() if reaches_now and run.status == "running" else kept[-1].entry.at
    rows = sorted([*_visits(run, kept, end), *_steps(run, kept, end)], key=lambda row: row.entry)
    bars = [bar for row in rows for bar in (row, *row.attempts)]
    began = min((bar.began for bar in bars), default=end)
    return Axis(rows, began, max(end - began, 0.001))


def _visits(run: RunSummary, page: list[ListedEntry], end: float) -> list[Row]:
    rows: list[Row] = []
    for entry in (each.entry for each in page):
        if isinstance(entry, entries.StateEntered):
            if rows:
                rows[-1].status, rows[-1].ended = "completed", entry.at
            rows.append(Row(entry.id, run.status, entry.at, end, entry.state))
    return rows


def _steps(run: RunSummary, page: list[ListedEntry], end: float) -> list[Row]:
    rows: dict[int, Row] = {}
    for entry, execution in ((each.entry, each.execution) for each in page):
        if execution is None or execution.status is Status.SKIPPED:
            continue
        if (row := rows.get(id := execution.id)) is None:
            status = shown_status(execution.status, execution.step.kind, run)
            row = rows[id] = Row(id, status, entry.at, end, execution.step.name, execution)
        if not (execution.is_open or isinstance(entry, _COMPENSATION)):
            row.ended = entry.at
        if isinstance(entry, inputs.Attempt):
            outcome = _OUTCOMES.get(type(entry), "completed")
            attempt = Bar(entry.id, outcome, entry.started_at, entry.finished_at)
            row.attempts = [*row.attempts[1 - _MOST_ATTEMPTS :], attempt]
    return list(rows.values())
