"""What is due next, for the tests' clock that jumps from one due time to another."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, exists, func, select

from queuety.store.statements import fixed, returns
from queuety.store.tables import starts, tasks


class NextDue(NamedTuple):
    has_work: bool  # some task is more than a timer
    task_due: float | None
    rate_limit_reopens: float | None


@returns(NextDue)
def after() -> Any:
    """The first times after `now` at which something can happen."""

    def first_after_now(time: Any) -> Any:
        return select(func.min(time)).where(time > bindparam("now")).scalar_subquery()

    has_work = exists().where(tasks.c.status != fixed("timer"))
    return select(has_work, first_after_now(tasks.c.due), first_after_now(starts.c.expires_at))
