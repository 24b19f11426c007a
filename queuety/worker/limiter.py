"""The limits of one queue or concurrency group, and how much of them is in use."""

from math import ceil, inf

from queuety.definitions.model import ResourceLimits
from queuety.store.queries.tasks import TaskRow

MOST_AT_ONCE = 500  # the most that `room` returns


class Limiter:
    def __init__(self, scope: str, limits: list[ResourceLimits]) -> None:
        self.scope = scope  # `queue:NAME` or `group:GROUP`
        self.cost_budget = min((each.cost_budget or inf for each in limits), default=inf)
        self.limit = min((each.concurrency_limit or inf for each in limits), default=inf)
        self.rates = {each.rate_limit for each in limits if each.rate_limit}
        self.count, self.cost = 0, 0.0  # of the tasks that are running
        self.starts_left = inf  # how many more attempts its rate limits allow now
        self.reopens_at = inf  # when they next allow more
        self.blocked = False  # a task did not fit, and none behind it may pass it

    def add(self, count: int, cost: float, group_limit: int | None) -> None:
        """Count tasks that run. Where limits disagree, the lowest holds."""
        self.count, self.cost = self.count + count, self.cost + cost
        self.limit = self._limit_with(group_limit)

    def fits(self, task: TaskRow) -> bool:
        has_room = self.count < self._limit_with(task.group_limit) and self.starts_left > 0
        affordable = round(self.cost + task.cost, 9) <= self.cost_budget
        self.blocked = self.blocked or not (has_room and affordable)
        return not self.blocked

    def start(self, task: TaskRow) -> None:
        self.add(1, task.cost, task.group_limit)
        self.starts_left -= 1

    def room(self, group_limit: int | None = None) -> int:
        """About how many more tasks may start; exactly, unless costs differ."""
        free = self._limit_with(group_limit) - self.count
        spare = min(free, self.starts_left, self.cost_budget - self.cost, MOST_AT_ONCE)
        return 0 if self.blocked else max(0, ceil(spare))

    def window(self, allowed: int, seconds: float) -> str:
        """The key in `tables.starts` for one of its rate limits."""
        return f"{self.scope} {allowed}/{seconds}"

    def _limit_with(self, group_limit: int | None) -> float:
        applies = group_limit is not None and self.scope.startswith("group:")
        return min(self.limit, group_limit or inf) if applies else self.limit
