"""The steps of a run and their attempts, as bars on one axis of time."""

import time
from dataclasses import dataclass, field

from queuety.client.debugging import Execution, Line
from queuety.client.results import RunSummary
from queuety.web.diagram.marks import shown_status

_MOST_ATTEMPTS = 50
_OUTCOMES = {"attempt_failed": "failed", "attempt_deferred": "waiting"}
_OPEN = ("active", "retrying", "waiting", "paused")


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


def axis_of(run: RunSummary, lines: list[Line], reaches_now: bool) -> Axis:
    """`lines` is a page of the timeline, and `reaches_now` says that it is the last."""
    lines = [line for line in lines if not line.undone]
    if not lines:
        return Axis([], 0, 1)
    end = time.time() if reaches_now and run.status == "running" else lines[-1].at
    rows = sorted([*_visits(run, lines, end), *_steps(run, lines, end)], key=lambda row: row.entry)
    bars = [bar for row in rows for bar in (row, *row.attempts)]
    began = min((bar.began for bar in bars), default=end)
    return Axis(rows, began, max(end - began, 0.001))


def _visits(run: RunSummary, lines: list[Line], end: float) -> list[Row]:
    rows: list[Row] = []
    for line in lines:
        if line.kind == "state_entered":
            if rows:
                rows[-1].status, rows[-1].ended = "completed", line.at
            rows.append(Row(line.id, run.status, line.at, end, line.note))
    return rows


def _steps(run: RunSummary, lines: list[Line], end: float) -> list[Row]:
    rows: dict[int, Row] = {}
    for line in lines:
        if (each := line.execution) is None or each.status == "skipped":
            continue
        if (row := rows.get(each.id)) is None:
            status = shown_status(each.status, each.step.kind, run)
            row = rows[each.id] = Row(each.id, status, line.at, end, each.step.name, each)
        if row.status not in (*_OPEN, "stopped") and not line.kind.startswith("compensation"):
            row.ended = line.at
        if line.span:
            attempt = Bar(line.id, _OUTCOMES.get(line.kind, "completed"), *line.span)
            row.attempts = [*row.attempts[1 - _MOST_ATTEMPTS :], attempt]
    return list(rows.values())
