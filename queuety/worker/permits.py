"""Limits and budgets across all workers: take one lock, count what runs, admit what fits."""

from collections import Counter
from collections.abc import Collection, Iterable
from math import inf
from typing import Any

from queuety.store.queries import lanes as queries
from queuety.store.queries import tasks
from queuety.store.transaction import Lock, Transaction
from queuety.turn.names import split_line
from queuety.turn.writing import TaskRow, lane_timer
from queuety.worker.gauge import Gauge
from queuety.worker.rules import Rules

Usage = dict[str, list[list[Any]]]  # by scope: counts, costs and lowest limits of what runs

_START_LAG = 0.05  # an attempt starts up to this long after its claim


class Permits:
    """For one turn. It takes the lock only when a limit is involved."""

    def __init__(self, transaction: Transaction, rules: Rules) -> None:
        self.transaction, self.rules = transaction, rules
        self.oversized: dict[str, str] = {}  # tasks that can never fit, and why
        self.parked = False
        self._gauges: dict[str, Gauge] = {}
        self._usage: Usage | None = None

    def room_in(self, queue: str) -> float:
        if queue not in self.rules.queues:
            return inf
        return self._load([f"queue:{queue}"])[0].room()

    def reopens_at(self) -> float:
        return min((g.reopens_at for g in self._gauges.values() if g.starts_left <= 0), default=inf)

    def admit(self, claimed: list[TaskRow]) -> list[TaskRow]:
        """Of tasks just claimed, put back those that a limit holds back, and return the others."""
        limited = {row.id: scopes for row in claimed if (scopes := self._scopes(row))}
        if not limited:
            return claimed
        self._load({scope for scopes in limited.values() for scope in scopes}, claimed)
        kept, returned, started = [], [], Counter[str]()
        for row in claimed:
            gauges = [self._gauges[scope] for scope in limited.get(row.id, ())]
            if small := next((gauge for gauge in gauges if row.cost > gauge.budget), None):
                self.oversized[row.id] = (
                    f"it costs {row.cost:g} units, "
                    f"and the cost_budget of {small.scope} is {small.budget:g}"
                )
            elif all(gauge.fits(row) for gauge in gauges):
                for gauge in gauges:
                    gauge.start(row)
                    started[gauge.scope] += 1
            else:
                returned.append(row)
                continue
            kept.append(row)
        self._count_starts(started)
        self._put_back(returned)
        return kept

    def unpark(self, lanes: Collection[str]) -> list[tuple[str, int, float]]:
        """Make ready as many limited tasks as may start. Returns their line, priority and time."""
        if not lanes:
            return []
        gauges = dict(zip(lanes, self._load([f"group:{lane}" for lane in lanes]), strict=True))
        heads: list[tuple[str, int, float]] = []
        to_visit = {"": list(lanes)}
        while to_visit:
            after, visited = to_visit.popitem()
            by_room: dict[tuple[str, int], list[str]] = {}
            waiting = self.transaction.all(queries.next_limited, lanes=visited, after=after)
            for lane, line, limit in waiting:
                if line is not None:
                    by_room.setdefault((line, gauges[lane].room(limit)), []).append(lane)
            for (line, room), some in by_room.items():
                if room > 0:
                    rows = self.transaction.all(
                        queries.unpark, lanes=some, in_line=line, limit=room
                    )
                    heads += [(line, priority, due) for priority, due in rows]
                    to_visit.setdefault(line, []).extend(some)
                else:
                    self._wake_when_open(some)
        return heads

    def _scopes(self, row: TaskRow) -> list[str]:
        scopes = []
        if row.lane is not None and (row.lane_limit is not None or self.rules.of_group(row.lane)):
            scopes.append(f"group:{row.lane}")
        if self.rules.queues and (queue := split_line(row.line)[0]) in self.rules.queues:
            scopes.append(f"queue:{queue}")
        return scopes

    def _load(self, scopes: Collection[str], unadmitted: Iterable[TaskRow] = ()) -> list[Gauge]:
        usage = self._read_usage(unadmitted)
        new = [self._gauge(scope, usage) for scope in scopes if scope not in self._gauges]
        self._gauges.update((gauge.scope, gauge) for gauge in new)
        windows = {g.window(rate): (g, rate[0]) for g in new for rate in g.rates}
        if windows:
            now = self.transaction.now()
            rows = self.transaction.all(queries.recent_starts, scopes=list(windows), now=now)
            recent = {scope: (int(count), until) for scope, count, until in rows}
            for window, (gauge, allowed) in windows.items():
                count, until = recent.get(window, (0, inf))
                gauge.starts_left = min(gauge.starts_left, allowed - count)
                gauge.reopens_at = min(gauge.reopens_at, until)
        return [self._gauges[scope] for scope in scopes]

    def _read_usage(self, unadmitted: Iterable[TaskRow]) -> Usage:
        if self._usage is None:
            self.transaction.lock(Lock.LIMITS)
            self._usage = {}
            rows = self.transaction.all(queries.usage, ids=[row.id for row in unadmitted])
            for line, lane, *totals in rows:
                for scope in (f"queue:{split_line(line)[0]}", lane is not None and f"group:{lane}"):
                    if scope:
                        self._usage.setdefault(scope, []).append(totals)
        return self._usage

    def _gauge(self, scope: str, usage: Usage) -> Gauge:
        kind, _, name = scope.partition(":")
        budgets = self.rules.of_group(name) if kind == "group" else self.rules.queues[name]
        gauge = Gauge(scope, budgets)
        for totals in usage.get(scope, ()):
            gauge.add(*totals)
        return gauge

    def _count_starts(self, started: Counter[str]) -> None:
        rows, now = [], self.transaction.now()
        for scope, count in started.items():
            gauge = self._gauges[scope]
            for rate in gauge.rates:
                until = now + rate[1] + min(_START_LAG, rate[1] / 20)
                gauge.reopens_at = min(gauge.reopens_at, until)
                rows.append((gauge.window(rate), until, count))
        if rows:
            self.transaction.run(queries.forget_starts, scopes=[row[0] for row in rows], now=now)
            self.transaction.write([(queries.count_starts, rows)])

    def _put_back(self, rows: list[TaskRow]) -> None:
        if not rows:
            return
        self.transaction.run(tasks.unclaim, ids=[row.id for row in rows])
        gauges = {
            row.lane: self._gauges.get(f"group:{row.lane}") for row in rows if row.lane is not None
        }
        if full := [lane for lane, gauge in gauges.items() if gauge and gauge.blocked]:
            self.transaction.run(queries.park, lanes=full)
            self._wake_when_open(full)
            self.parked = True

    def _wake_when_open(self, lanes: list[str]) -> None:
        """A task that ends moves its lane on. Where a rate holds it back, only a timer can."""
        gauges = ((lane, self._gauges[f"group:{lane}"]) for lane in lanes)
        timers = [lane_timer(lane, g.reopens_at) for lane, g in gauges if g.starts_left <= 0]
        self.transaction.write([(tasks.add_if_absent, timers)])
