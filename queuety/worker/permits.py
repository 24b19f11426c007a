"""Limits and budgets across all workers: take one lock, count what runs, admit what fits."""

from collections import Counter
from collections.abc import Collection, Iterable
from math import inf

from queuety.records.row_ids import split_partition
from queuety.store.queries import limits as queries
from queuety.store.queries import tasks
from queuety.store.queries.tasks import ReadyTask, TaskRow
from queuety.store.transaction import Lock, Transaction
from queuety.turn.writing import group_timer
from queuety.worker.limiter import Limiter
from queuety.worker.rules import Rules

UsageByScope = dict[str, list[queries.Usage]]

# A rate limit counts an attempt from its claim, but the handler may start up to this much later.
_START_LAG = 0.05


class Permits:
    """Decides, for one transaction, which tasks may start. Without limits it takes no lock.

    A scope is what a limit applies to: `queue:NAME` or `group:NAME`.
    """

    def __init__(self, transaction: Transaction, rules: Rules) -> None:
        self.transaction, self.rules = transaction, rules
        self.oversized: dict[str, str] = {}  # tasks that can never fit, and why
        self.held_back = False  # it has marked some ready tasks as `limited`
        self._limiters: dict[str, Limiter] = {}
        self._usage: UsageByScope | None = None

    def room_in(self, queue: str) -> float:
        if queue not in self.rules.queues:
            return inf
        return self._load([f"queue:{queue}"])[0].room()

    def reopens_at(self) -> float:
        """When the first rate limit that is used up will allow another attempt."""
        return min(
            (it.reopens_at for it in self._limiters.values() if it.starts_left <= 0), default=inf
        )

    def admit(self, claimed: list[TaskRow]) -> list[TaskRow]:
        """Of tasks just claimed, put back those that a limit holds back, and return the others."""
        scopes_by_task = {row.id: scopes for row in claimed if (scopes := self._scopes(row))}
        if not scopes_by_task:
            return claimed
        self._load({scope for scopes in scopes_by_task.values() for scope in scopes}, claimed)
        kept, returned, started = [], [], Counter[str]()
        for row in claimed:
            limiters = [self._limiters[scope] for scope in scopes_by_task.get(row.id, ())]
            if small := next((it for it in limiters if row.cost > it.cost_budget), None):
                self.oversized[row.id] = (
                    f"it costs {row.cost:g} units, "
                    f"and the cost_budget of {small.scope} is {small.cost_budget:g}"
                )
            elif all(limiter.fits(row) for limiter in limiters):
                for limiter in limiters:
                    limiter.start(row)
                    started[limiter.scope] += 1
            else:
                returned.append(row)
                continue
            kept.append(row)
        self._count_starts(started)
        self._put_back(returned)
        return kept

    def make_ready(self, groups: Collection[str]) -> list[ReadyTask]:
        """Make ready as many limited tasks as may start. Returns where each now waits."""
        if not groups:
            return []
        limiters = dict(
            zip(groups, self._load([f"group:{group}" for group in groups]), strict=True)
        )
        waiting: list[ReadyTask] = []
        # By partition, the groups whose limited tasks in later partitions are yet to be checked.
        to_visit = {"": list(groups)}
        while to_visit:
            after, visited = to_visit.popitem()
            by_room: dict[tuple[str, int], list[str]] = {}
            limited = self.transaction.all(queries.next_limited, groups=visited, after=after)
            for group, partition, limit in limited:
                if partition is not None:
                    by_room.setdefault((partition, limiters[group].room(limit)), []).append(group)
            for (partition, room), some in by_room.items():
                if room > 0:
                    waiting += self.transaction.all(
                        queries.make_ready, groups=some, in_partition=partition, limit=room
                    )
                    to_visit.setdefault(partition, []).extend(some)
                else:
                    self._wake_when_open(some)
        return waiting

    def _scopes(self, row: TaskRow) -> list[str]:
        scopes = []
        if row.group is not None and (
            row.group_limit is not None or self.rules.of_group(row.group)
        ):
            scopes.append(f"group:{row.group}")
        if (
            self.rules.queues
            and (queue := split_partition(row.partition).queue) in self.rules.queues
        ):
            scopes.append(f"queue:{queue}")
        return scopes

    def _load(self, scopes: Collection[str], unadmitted: Iterable[TaskRow] = ()) -> list[Limiter]:
        """The limiters of some scopes. `unadmitted` tasks don't count as running yet."""
        usage = self._read_usage(unadmitted)
        new = [self._limiter(scope, usage) for scope in scopes if scope not in self._limiters]
        self._limiters.update((limiter.scope, limiter) for limiter in new)
        windows = {
            limiter.window(allowed, seconds): (limiter, allowed)
            for limiter in new
            for allowed, seconds in limiter.rates
        }
        if windows:
            now = self.transaction.now()
            rows = self.transaction.all(queries.recent_starts, scopes=list(windows), now=now)
            recent = {window: (int(count), until) for window, count, until in rows}
            for window, (limiter, allowed) in windows.items():
                count, until = recent.get(window, (0, inf))
                limiter.starts_left = min(limiter.starts_left, allowed - count)
                limiter.reopens_at = min(limiter.reopens_at, until)
        return [self._limiters[scope] for scope in scopes]

    def _read_usage(self, unadmitted: Iterable[TaskRow]) -> UsageByScope:
        if self._usage is None:
            self.transaction.lock(Lock.LIMITS)
            self._usage = {}
            rows = self.transaction.all(queries.usage, ids=[row.id for row in unadmitted])
            for row in rows:
                queue = split_partition(row.partition).queue
                self._usage.setdefault(f"queue:{queue}", []).append(row)
                if row.group is not None:
                    self._usage.setdefault(f"group:{row.group}", []).append(row)
        return self._usage

    def _limiter(self, scope: str, usage: UsageByScope) -> Limiter:
        kind, _, name = scope.partition(":")
        limits = self.rules.of_group(name) if kind == "group" else self.rules.queues[name]
        limiter = Limiter(scope, limits)
        for row in usage.get(scope, ()):
            limiter.add(row.running, row.cost, row.lowest_limit)
        return limiter

    def _count_starts(self, started: Counter[str]) -> None:
        rows, now = [], self.transaction.now()
        for scope, count in started.items():
            limiter = self._limiters[scope]
            for allowed, seconds in limiter.rates:
                until = now + seconds + min(_START_LAG, seconds / 20)
                limiter.reopens_at = min(limiter.reopens_at, until)
                rows.append(queries.Starts(limiter.window(allowed, seconds), until, count))
        if rows:
            self.transaction.run(queries.forget_starts, scopes=[row.scope for row in rows], now=now)
            self.transaction.write([(queries.count_starts, rows)])

    def _put_back(self, rows: list[TaskRow]) -> None:
        if not rows:
            return
        self.transaction.run(tasks.unclaim, ids=[row.id for row in rows])
        limiters = {
            row.group: self._limiters.get(f"group:{row.group}")
            for row in rows
            if row.group is not None
        }
        if full := [group for group, limiter in limiters.items() if limiter and limiter.blocked]:
            self.transaction.run(queries.hold_back, groups=full)
            self._wake_when_open(full)
            self.held_back = True

    def _wake_when_open(self, groups: list[str]) -> None:
        """Set timers for groups at a rate limit. Other groups move on when a task ends."""
        limiters = ((group, self._limiters[f"group:{group}"]) for group in groups)
        timers = [
            group_timer(group, it.reopens_at) for group, it in limiters if it.starts_left <= 0
        ]
        self.transaction.write([(tasks.add_if_absent, timers)])
