"""Limits and budgets across all workers: take one lock, count what runs, admit what fits."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from math import ceil, inf

from queuety.definitions.model import Budget
from queuety.store.queries import lanes as queries
from queuety.store.queries import tasks
from queuety.store.transaction import Lock, Transaction
from queuety.turn.names import split_line
from queuety.turn.writing import TaskRow, lane_timer
from queuety.worker.rules import Rules

_MOST_UNPARKED = 500
_START_LAG = 0.05  # an attempt starts up to this long after its claim


@dataclass
class Gauge:
    """One queue or lane: what it may have running, and what it has."""

    scope: str
    budgets: list[Budget]
    count: int = 0
    cost: float = 0
    limit: float = inf
    starts_left: float = inf
    reopens_at: float = inf
    blocked: bool = False  # a task did not fit, and none behind it may pass it

    def __post_init__(self) -> None:
        self.budget = min(
            (b.cost_budget for b in self.budgets if b.cost_budget is not None), default=inf
        )
        self.rates = {b.rate_limit for b in self.budgets if b.rate_limit}
        for budget in self.budgets:
            self.lower(budget.concurrency_limit)

    def lower(self, limit: int | None) -> None:
        self.limit = min(self.limit, inf if limit is None else limit)

    def fits(self, cost: float, limit: int | None = None) -> bool:
        has_room = (
            self.count < min(self.limit, inf if limit is None else limit) and self.starts_left > 0
        )
        self.blocked = self.blocked or not (has_room and round(self.cost + cost, 9) <= self.budget)
        return not self.blocked

    def room(self) -> int:
        """About how many more tasks may start; exactly, unless costs differ."""
        spare = min(
            self.limit - self.count, self.starts_left, self.budget - self.cost, _MOST_UNPARKED
        )
        return 0 if self.blocked else max(0, ceil(spare))


class Permits:
    """For one turn. It takes the lock only when a limit is involved."""

    def __init__(self, transaction: Transaction, rules: Rules) -> None:
        self.transaction, self.rules = transaction, rules
        self.oversized: dict[str, str] = {}  # tasks that can never fit, and why
        self.parked = False
        self._gauges: dict[str, Gauge] = {}
        self._usage: dict[str, list[tuple[int, float, int | None]]] | None = None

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
            elif all(
                g.fits(row.cost, row.lane_limit if g.scope[0] == "g" else None) for g in gauges
            ):
                for gauge in gauges:
                    gauge.count, gauge.cost = gauge.count + 1, gauge.cost + row.cost
                    gauge.starts_left -= 1
                    gauge.lower(row.lane_limit if gauge.scope[0] == "g" else None)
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
            for lane, line, limit in self.transaction.all(
                queries.next_limited, lanes=visited, after=after
            ):
                if line is not None:
                    gauge = gauges[lane]
                    room = min(
                        gauge.room(), _MOST_UNPARKED if limit is None else limit - gauge.count
                    )
                    by_room.setdefault((line, room), []).append(lane)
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
        new = [
            self._gauge(scope, usage.get(scope, []))
            for scope in scopes
            if scope not in self._gauges
        ]
        self._gauges.update((gauge.scope, gauge) for gauge in new)
        windows = {_window(g, rate): (g, rate[0]) for g in new for rate in g.rates}
        if windows:
            now = self.transaction.now()
            rows = self.transaction.all(queries.recent_starts, scopes=list(windows), now=now)
            recent = {scope: (int(count), until) for scope, count, until in rows}
            for window, (gauge, allowed) in windows.items():
                count, until = recent.get(window, (0, inf))
                gauge.starts_left = min(gauge.starts_left, allowed - count)
                gauge.reopens_at = min(gauge.reopens_at, until)
        return [self._gauges[scope] for scope in scopes]

    def _read_usage(
        self, unadmitted: Iterable[TaskRow]
    ) -> dict[str, list[tuple[int, float, int | None]]]:
        if self._usage is None:
            self.transaction.lock(Lock.LIMITS)
            self._usage = {}
            rows = self.transaction.all(queries.usage, ids=[row.id for row in unadmitted])
            for line, lane, count, cost, limit in rows:
                self._usage.setdefault(f"queue:{split_line(line)[0]}", []).append(
                    (count, cost, None)
                )
                if lane is not None:
                    self._usage.setdefault(f"group:{lane}", []).append((count, cost, limit))
        return self._usage

    def _gauge(self, scope: str, running: list[tuple[int, float, int | None]]) -> Gauge:
        kind, _, name = scope.partition(":")
        gauge = Gauge(
            scope, self.rules.of_group(name) if kind == "group" else self.rules.queues[name]
        )
        for count, cost, limit in running:
            gauge.count, gauge.cost = gauge.count + count, gauge.cost + cost
            gauge.lower(limit)
        return gauge

    def _count_starts(self, started: Counter[str]) -> None:
        rows, now = [], self.transaction.now()
        for scope, count in started.items():
            gauge = self._gauges[scope]
            for rate in gauge.rates:
                until = now + rate[1] + min(_START_LAG, rate[1] / 20)
                gauge.reopens_at = min(gauge.reopens_at, until)
                rows.append((_window(gauge, rate), until, count))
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


def _window(gauge: Gauge, rate: tuple[int, float]) -> str:
    return f"{gauge.scope} {rate[0]}/{rate[1]}"
