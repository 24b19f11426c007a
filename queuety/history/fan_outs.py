"""The part of the fold that counts the items of each fan-out by status."""

from collections import defaultdict
from collections.abc import Iterator

from queuety.history.executions import Execution, Status
from queuety.records import ids

_URGENCY = {status: rank for rank, status in enumerate(Status)}


class FanOuts:
    def __init__(self) -> None:
        # By the ticket of a `for_each` and by status, its items' strands. A dict keeps their order.
        self._items: dict[int, dict[Status, dict[str, None]]] = {}
        self._unfinished: dict[str, tuple[Execution, ...]] = {}  # by item, its open or failed steps
        self.errors: dict[str, int] = {}  # by item, the entry of its latest error
        self.with_errors: set[int] = set()  # the tickets of fan-outs in which an item had one

    def tickets(self) -> Iterator[int]:
        return iter(self._items)

    def by_status(self, ticket: int) -> dict[Status, dict[str, None]]:
        """The items that have begun, with the most urgent status first."""
        items = self._items[ticket]
        return {status: items[status] for status in Status if items.get(status)}

    def update(self, execution: Execution) -> None:
        """The status of a step inside an item has changed."""
        item, ticket = execution.item, ids.membership(execution.item).group
        steps = [each for each in self._unfinished.pop(item, ()) if each is not execution]
        if execution.is_open or execution.status is Status.FAILED:
            steps.append(execution)
        if execution.best_error:
            self.errors[item] = max(execution.best_error, self.errors.get(item, 0))
            self.with_errors.add(ticket)
        if steps:
            self._unfinished[item] = tuple(steps)
            status = min((each.status for each in steps), key=_URGENCY.__getitem__)
        elif execution.status is Status.CANCELLED:
            status = Status.CANCELLED
        else:
            status = Status.RECOVERED if item in self.errors else Status.COMPLETED
        by_status = self._items.setdefault(ticket, defaultdict(dict))
        for strands in by_status.values():
            strands.pop(item, None)
        by_status[status][item] = None
